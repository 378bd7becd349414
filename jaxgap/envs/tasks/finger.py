"""A finger that keeps a hinged body spinning, or turns it to a target."""

import functools
from typing import Any

import mujoco
import numpy as np

from jaxgap.envs.probes import Probe, each
from jaxgap.envs.task import Start, Task, apart, clear_at_random, suite_spec


def _spinning() -> mujoco.MjSpec:
    spec = suite_spec("finger")
    spec.joint("hinge").damping[0] = 0.03
    for marker in ("target", "tip"):
        spec.site(marker).rgba[3] = 0
    return spec


def _surplus(inputs: Any) -> Any:
    """How much faster than 15 rad/s the body spins."""
    return -inputs[..., 0] - 15.0


SPIN = Task(
    spec=_spinning,
    start=clear_at_random,
    probes=(Probe("qvel", "hinge"),),
    reward=lambda inputs: 1.0 * (_surplus(inputs) >= 0),
    substeps=2,
    action_repeat=2,
    clearance=_surplus,
)


def _with_target(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
    angle, reach = rng.uniform(-np.pi, np.pi), model.geom("cap1").size.sum()
    site_pos, hinge = model.site_pos.copy(), model.body("spinner").pos
    site_pos[model.site("target").id, ::2] = hinge[::2] + reach * np.sin([angle, angle + np.pi / 2])
    return *clear_at_random(model, rng)[:2], {"site_pos": site_pos}


def _turning(radius: float) -> mujoco.MjSpec:
    spec = suite_spec("finger")
    spec.site("target").size[0] = radius
    return spec


def _turn(radius: float) -> Task:
    return Task(
        spec=functools.partial(_turning, radius),
        start=_with_target,
        probes=each("site_xpos", ("target", "tip"), (0, 2)),
        reward=lambda inputs: 1.0 * (apart(inputs) <= radius),
        substeps=2,
        action_repeat=2,
        clearance=lambda inputs: radius - apart(inputs),
        goals=("target",),
    )


TURN_EASY, TURN_HARD = _turn(0.07), _turn(0.03)
