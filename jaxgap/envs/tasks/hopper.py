"""A planar leg that stands or hops."""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxgap.envs.probes import Probe, controls, each
from jaxgap.envs.task import Task, at_random, gentle, suite_spec

_HEIGHTS = each("xipos", ("torso", "foot"), (2,))


def _margin(inputs: Any) -> Any:
    """How far inside 0.6 to 2 m the torso's height above the foot is."""
    return 0.7 - abs(inputs[..., 0] - inputs[..., 1] - 1.3)


STAND = Task(
    spec=functools.partial(suite_spec, "hopper"),
    start=at_random,
    probes=(*_HEIGHTS, *controls(4)),
    reward=lambda inputs: (_margin(inputs) >= 0) * gentle(inputs[2:]),
    substeps=4,
    slopes=(0, 0, *[0.1] * 4),
    clearance=_margin,
    unsensed=("rootx",),
)
HOP = dataclasses.replace(
    STAND,
    probes=(*_HEIGHTS, Probe("sensordata", "torso_subtreelinvel")),
    reward=lambda inputs: (_margin(inputs) >= 0) * jnp.clip(inputs[2] / 2, 0.0, 1.0),
    slopes=(0, 0, 0.5),
    saturation=((-np.inf, -np.inf, 0), (np.inf, np.inf, 2)),
)
