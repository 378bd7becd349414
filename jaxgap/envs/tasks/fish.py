"""A fish that rights itself, or swims to a target."""

import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgap.envs.probes import Probe, each
from jaxgap.envs.task import Start, Task, apart, bell, bell_slope, suite_spec, unit

_REACH = 0.045  # The radii of the mouth and the target.
_COSINE = Probe("xmat", "torso", 8)


def _without_target() -> mujoco.MjSpec:
    spec = suite_spec("fish")
    spec.geom("target").rgba[3] = 0
    return spec


def _tumbled(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
    parts = model.qpos0[:3], unit(rng.normal(size=4)), rng.uniform(-0.2, 0.2, model.nq - 7)
    return np.concatenate(parts), np.zeros(model.nv), {}


def _with_target(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
    geom_pos = model.geom_pos.copy()
    geom_pos[model.geom("target").id] = rng.uniform([-0.4, -0.4, 0.1], [0.4, 0.4, 0.3])
    return *_tumbled(model, rng)[:2], {"geom_pos": geom_pos}


def _swimming(inputs: jax.Array) -> jax.Array:
    near = bell(jnp.maximum(apart(inputs[:6]) - _REACH, 0.0), 2 * _REACH)
    return (7 * near + (1 + inputs[6]) / 2) / 8


UPRIGHT = Task(
    spec=_without_target,
    start=_tumbled,
    probes=(_COSINE,),
    reward=lambda inputs: bell(1 - inputs[0], 1.0),
    substeps=10,
    slopes=(bell_slope(1.0),),
)
SWIM = Task(
    spec=functools.partial(suite_spec, "fish"),
    start=_with_target,
    probes=(*each("geom_xpos", ("target", "mouth"), range(3)), _COSINE),
    reward=_swimming,
    substeps=10,
    slopes=(*[7 / 8 * bell_slope(2 * _REACH)] * 6, 1 / 16),
    goals=("target",),
)
