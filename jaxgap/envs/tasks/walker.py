"""A planar biped that stands, walks or runs."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.envs.probes import Probe
from jaxgap.envs.task import Task, at_random, bell, bell_slope, suite_spec

_STAND_HEIGHT = 1.2


def _reward(inputs: jax.Array, goal_speed: float) -> jax.Array:
    height, upright, speed = inputs
    tall = bell(jnp.minimum(height - _STAND_HEIGHT, 0.0), _STAND_HEIGHT / 2)
    standing = (3 * tall + (1 + upright) / 2) / 4
    if not goal_speed:
        return standing
    return standing * (1 + 5 * jnp.clip(speed / goal_speed, 0.0, 1.0)) / 6


def _task(goal_speed: float) -> Task:
    return Task(
        spec=functools.partial(suite_spec, "walker"),
        start=at_random,
        probes=(
            Probe("xpos", "torso", 2),
            Probe("xmat", "torso", 8),
            Probe("sensordata", "torso_subtreelinvel"),
        ),
        reward=functools.partial(_reward, goal_speed=goal_speed),
        substeps=10,
        unsensed=("rootx",),
        saturation=((-np.inf, -1, 0), (_STAND_HEIGHT, 1, goal_speed)),
        slopes=(0.75 * bell_slope(_STAND_HEIGHT / 2), 1 / 8, goal_speed and 5 / (6 * goal_speed)),
    )


STAND, WALK, RUN = _task(0.0), _task(1.0), _task(8.0)
