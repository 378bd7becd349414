"""A two-link arm that must touch a target placed anew in each episode."""

import functools
from typing import Any

import mujoco
import numpy as np

from jaxgap.envs.probes import Probe
from jaxgap.envs.task import Start, Task, apart, random_joints, suite_spec

_FINGER_RADIUS = 0.01


def _spec(radius: float) -> mujoco.MjSpec:
    spec = suite_spec("reacher")
    spec.geom("target").size[0] = radius
    return spec


def _start(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
    angle, distance = rng.uniform([0, 0.05], [2 * np.pi, 0.2])
    geom_pos = model.geom_pos.copy()
    geom_pos[model.geom("target").id, :2] = distance * np.sin(angle), distance * np.cos(angle)
    return random_joints(model, rng), np.zeros(model.nv), {"geom_pos": geom_pos}


def _overlap(inputs: Any, radius: float) -> Any:
    return radius + _FINGER_RADIUS - apart(inputs)


def _task(radius: float) -> Task:
    return Task(
        spec=functools.partial(_spec, radius),
        start=_start,
        probes=tuple(Probe("geom_xpos", g, axis) for g in ("target", "finger") for axis in (0, 1)),
        reward=lambda inputs: 1.0 * (_overlap(inputs, radius) >= 0),
        clearance=functools.partial(_overlap, radius=radius),
        goals=("target",),
    )


EASY, HARD = _task(0.05), _task(0.015)
