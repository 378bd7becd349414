"""A pole on a cart, started hanging or upright."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgap.envs.task import Probe, Start, Task, bell, bell_slope, suite_spec


def _hanging(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
    return rng.normal([0.0, np.pi], 0.01), rng.normal(0.0, 0.01, 2), {}


def _upright(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
    return rng.uniform(-1, 1, 2) * [0.1, 0.034], rng.normal(0.0, 0.01, 2), {}


def _reward(inputs: jax.Array) -> jax.Array:
    cosine, position, spin, control = inputs
    centred, calm = (1 + bell(position, 2.0)) / 2, (1 + bell(spin, 5.0)) / 2
    return (1 + cosine) / 2 * centred * calm * (1 - jnp.minimum(control**2, 1.0) / 5)


SWINGUP = Task(
    spec=functools.partial(suite_spec, "cartpole"),
    start=_hanging,
    probes=(
        Probe("xmat", "pole_1", 8),
        Probe("qpos", "slider"),
        Probe("qvel", "hinge_1"),
        Probe("ctrl", "slide"),
    ),
    reward=_reward,
    action_repeat=8,
    slopes=(1 / 2, bell_slope(2.0) / 2, bell_slope(5.0) / 2, 2 / 5),
)
BALANCE = dataclasses.replace(SWINGUP, start=_upright)
