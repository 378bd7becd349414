"""A chain of links that swims to a lit target."""

import functools
import math

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgap.envs.probes import each
from jaxgap.envs.task import Start, Task, apart, at_random, suite_spec

_RADIUS = 0.1
_FALL = 3 / (5 * _RADIUS)  # The reward is 0.1 at five radii beyond the target.


def _spec(links: int) -> mujoco.MjSpec:
    spec = suite_spec("swimmer")
    body, kind, limit = spec.body("head"), spec.find_default("swimmer"), 360 / links
    for n in range(links - 1):
        body = body.add_body(kind, name=f"segment_{n}", pos=(0, 0.1, 0))
        for part in ("visual", "inertial"):
            body.add_geom(spec.find_default(part), name=f"{part}_{n}")
        body.add_site(kind, name=f"site_{n}")
        joint = body.add_joint(kind, name=f"joint_{n}", range=(-limit, limit))
        spec.add_actuator(spec.default, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    for name in ("tracking1", "tracking2"):
        spec.camera(name).pos *= links / 6
    return spec


def _start(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
    place = rng.uniform(-1, 1, 2) * (0.3 if rng.random() < 0.2 else 2.0)
    fields = {"geom_pos": model.geom_pos.copy(), "light_pos": model.light_pos.copy()}
    fields["geom_pos"][model.geom("target").id, :2] = place
    fields["light_pos"][model.light("target_light").id, :2] = place
    return *at_random(model, rng)[:2], fields


def _reward(inputs: jax.Array) -> jax.Array:
    return 1 / (1 + (_FALL * jnp.maximum(apart(inputs) - _RADIUS, 0.0)) ** 2)


def _task(links: int) -> Task:
    return Task(
        spec=functools.partial(_spec, links),
        start=_start,
        probes=each("geom_xpos", ("target", "nose"), (0, 1)),
        reward=_reward,
        substeps=15,
        slopes=(3 * math.sqrt(3) / 8 * _FALL,) * 4,
        goals=("target",),
    )


SIX, FIFTEEN = _task(6), _task(15)
