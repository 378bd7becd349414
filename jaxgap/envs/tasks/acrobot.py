"""A double pendulum that is driven at its elbow alone."""

import dataclasses
import functools

import jax.numpy as jnp

from jaxgap.envs.probes import each
from jaxgap.envs.task import Task, apart, at_random, bell, bell_slope, suite_spec

_RADIUS = 0.2

SWINGUP = Task(
    spec=functools.partial(suite_spec, "acrobot"),
    start=at_random,
    probes=each("site_xpos", ("target", "tip"), range(3)),
    reward=lambda inputs: bell(jnp.maximum(apart(inputs) - _RADIUS, 0.0), 1.0),
    slopes=(bell_slope(1.0),) * 6,
)
SWINGUP_SPARSE = dataclasses.replace(
    SWINGUP,
    reward=lambda inputs: 1.0 * (apart(inputs) <= _RADIUS),
    slopes=None,
    clearance=lambda inputs: _RADIUS - apart(inputs),
)
