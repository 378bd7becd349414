"""A planar runner."""

import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgap.envs.probes import Probe
from jaxgap.envs.task import Start, Task, suite_spec


def _start(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
    data, limited = mujoco.MjData(model), model.jnt_limited.astype(bool)
    data.qpos[limited] = rng.uniform(*model.jnt_range[limited].T)
    mujoco.mj_step(model, data, nstep=200)  # Let it settle.
    return data.qpos.copy(), data.qvel.copy(), {}


def _reward(inputs: jax.Array) -> jax.Array:
    return jnp.clip(inputs[0] / 10, 0.0, 1.0)


RUN = Task(
    functools.partial(suite_spec, "cheetah"),
    _start,
    (Probe("sensordata", "torso_subtreelinvel"),),
    _reward,
    slopes=(1 / 10,),
    saturation=(0, 10),
    unsensed=("rootx",),
)
