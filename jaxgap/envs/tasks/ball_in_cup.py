"""A cup that must catch the ball tied to it."""

import functools
from typing import Any

import mujoco
import numpy as np

from jaxgap.envs.probes import Probe
from jaxgap.envs.task import Start, Task, suite_spec, without_contact

_CLEARANCE = 0.05 - 0.025  # The target's half-width, less the ball's radius.


def _start(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
    qpos = without_contact(model, lambda: rng.uniform([0, 0, -0.2, 0.2], [0, 0, 0.2, 0.5]))
    return qpos, np.zeros(model.nv), {}


def _depth(inputs: Any) -> Any:
    """How far inside the target the ball is."""
    return _CLEARANCE - abs(inputs[..., :2] - inputs[..., 2:]).max(-1)


CATCH = Task(
    spec=functools.partial(suite_spec, "ball_in_cup"),
    start=_start,
    probes=(
        *(Probe("site_xpos", "target", axis) for axis in (0, 2)),
        *(Probe("xpos", "ball", axis) for axis in (0, 2)),
    ),
    reward=lambda inputs: 1.0 * (_depth(inputs) > 0),
    substeps=10,
    clearance=_depth,
)
