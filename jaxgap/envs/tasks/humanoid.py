"""A humanoid of 21 motors that stands, walks or runs."""

import functools

import jax
import jax.numpy as jnp

from jaxgap.envs.probes import Probe, controls, each
from jaxgap.envs.task import Task, bell, bell_slope, clear_at_random, gentle, suite_spec

_HEIGHT, _MOTORS = 1.4, 21


def _reward(inputs: jax.Array, goal_speed: float) -> jax.Array:
    (height, cosine), velocity, effort = inputs[:2], inputs[2:4], inputs[4:]
    tall = bell(jnp.minimum(height - _HEIGHT, 0.0), _HEIGHT / 4)
    standing = tall * jnp.clip((1 + cosine) / 1.9, 0.0, 1.0) * gentle(effort)
    if not goal_speed:
        return standing * bell(velocity, 2.0).mean()
    speed = jnp.sqrt((velocity**2).sum() + 1e-24)
    return standing * (1 + 5 * jnp.minimum(speed / goal_speed, 1.0)) / 6


def _task(goal_speed: float) -> Task:
    in_speed = 5 / (6 * goal_speed) if goal_speed else bell_slope(2.0) / 2
    return Task(
        spec=functools.partial(suite_spec, "humanoid"),
        start=clear_at_random,
        probes=(
            Probe("xpos", "head", 2),
            Probe("xmat", "torso", 8),
            *each("sensordata", ("torso_subtreelinvel",), (0, 1)),
            *controls(_MOTORS),
        ),
        reward=functools.partial(_reward, goal_speed=goal_speed),
        substeps=5,
        slopes=(bell_slope(_HEIGHT / 4), 1 / 1.9, in_speed, in_speed, *[0.4 / _MOTORS] * _MOTORS),
    )


STAND, WALK, RUN = _task(0.0), _task(1.0), _task(10.0)
