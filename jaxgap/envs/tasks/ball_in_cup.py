"""A cup that must catch the ball tied to it."""

import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgap.envs.task import Probe, Start, Task, suite_spec, without_contact

_CLEARANCE = 0.05 - 0.025  # The target's half-width, less the ball's radius.


def _start(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
    qpos = without_contact(model, lambda: rng.uniform([0, 0, -0.2, 0.2], [0, 0, 0.2, 0.5]))
    return qpos, np.zeros(model.nv), {}


def _reward(inputs: jax.Array) -> jax.Array:
    return (jnp.abs(inputs[:2] - inputs[2:]) < _CLEARANCE).all().astype(inputs.dtype)


CATCH = Task(
    spec=functools.partial(suite_spec, "ball_in_cup"),
    start=_start,
    probes=(
        *(Probe("site_xpos", "target", axis) for axis in (0, 2)),
        *(Probe("xpos", "ball", axis) for axis in (0, 2)),
    ),
    reward=_reward,
    substeps=10,
    sparse=True,
)
