"""Poles on a cart, started hanging or upright."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgap.envs.probes import Probe, each
from jaxgap.envs.task import Start, Task, bell, bell_slope, gentle, suite_spec


def _spec(poles: int) -> mujoco.MjSpec:
    spec = suite_spec("cartpole")
    body, kind = spec.body("pole_1"), spec.find_default("pole")
    for number in range(2, poles + 1):
        body = body.add_body(kind, name=f"pole_{number}", pos=(0, 0, 1))
        body.add_joint(kind, name=f"hinge_{number}")
        body.add_geom(kind, name=f"pole_{number}")
    if poles > 1:
        spec.geom("floor").pos[2] = 0.95 - poles
        spec.camera("fixed").pos[1], spec.camera("lookatcart").pos[1] = -1 - 2 * poles, -2 * poles
    return spec


def _hanging(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
    first, qvel = rng.normal([0.0, np.pi], 0.01), rng.normal(0.0, 0.01, model.nv)
    return np.append(first, rng.normal(0.0, 0.1, model.nv - 2)), qvel, {}


def _upright(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
    return rng.uniform(-1, 1, 2) * [0.1, 0.034], rng.normal(0.0, 0.01, 2), {}


def _reward(inputs: jax.Array) -> jax.Array:
    poles = len(inputs) // 2 - 1
    cosines, position, spins, control = jnp.split(inputs, [poles, poles + 1, 2 * poles + 1])
    centred, calm = (1 + bell(position[0], 2.0)) / 2, (1 + bell(spins, 5.0).min()) / 2
    return (1 + cosines.mean()) / 2 * centred * calm * gentle(control)


def _swingup(poles: int) -> Task:
    numbers = range(1, poles + 1)
    return Task(
        spec=functools.partial(_spec, poles),
        start=_hanging,
        probes=(
            *each("xmat", tuple(f"pole_{n}" for n in numbers), (8,)),
            Probe("qpos", "slider"),
            *each("qvel", tuple(f"hinge_{n}" for n in numbers), (0,)),
            Probe("ctrl", "slide"),
        ),
        reward=_reward,
        action_repeat=8,
        slopes=(*[0.5 / poles] * poles, bell_slope(2.0) / 2, *[bell_slope(5.0) / 2] * poles, 0.4),
    )


def _depth(inputs: Any) -> Any:
    """How far inside the ranges of the pole's cosine and of the cart it is."""
    upright, centred = inputs[..., 0] - 0.995, 0.25 - abs(inputs[..., 1])
    return (upright + centred - abs(upright - centred)) / 2


def _sparse(task: Task) -> Task:
    own: dict[str, Any] = {"probes": task.probes[:2], "slopes": None, "clearance": _depth}
    return dataclasses.replace(task, reward=lambda inputs: 1.0 * (_depth(inputs) >= 0), **own)


SWINGUP, TWO_POLES, THREE_POLES = map(_swingup, (1, 2, 3))
BALANCE = dataclasses.replace(SWINGUP, start=_upright)
SWINGUP_SPARSE, BALANCE_SPARSE = _sparse(SWINGUP), _sparse(BALANCE)
