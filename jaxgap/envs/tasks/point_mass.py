"""A ball that must rest at the centre of its table."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgap.envs.probes import controls, each
from jaxgap.envs.task import (
    Start,
    Task,
    apart,
    at_random,
    bell,
    bell_slope,
    gentle,
    suite_spec,
    unit,
)

_RADIUS = 0.015


def _scrambled(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
    """Each motor pushes in a random direction, and the two are not nearly parallel."""
    first = second = unit(rng.normal(size=2))
    while abs(first @ second) > 0.9:
        second = unit(rng.normal(size=2))
    return *at_random(model, rng)[:2], {"wrap_prm": np.append(first, second)}


def _reward(inputs: jax.Array) -> jax.Array:
    return bell(jnp.maximum(apart(inputs[:6]) - _RADIUS, 0.0), _RADIUS) * gentle(inputs[6:])


EASY = Task(
    spec=functools.partial(suite_spec, "point_mass"),
    start=at_random,
    probes=(*each("geom_xpos", ("target", "pointmass"), range(3)), *controls(2)),
    reward=_reward,
    slopes=(*[bell_slope(_RADIUS)] * 6, 0.2, 0.2),
)
HARD = dataclasses.replace(EASY, start=_scrambled)
