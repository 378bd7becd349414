"""A finger that keeps a hinged body spinning."""

from typing import Any

import mujoco
import numpy as np

from jaxgap.envs.task import Probe, Start, Task, random_joints, suite_spec, without_contact


def _spec() -> mujoco.MjSpec:
    spec = suite_spec("finger")
    spec.joint("hinge").damping[0] = 0.03
    for marker in ("target", "tip"):
        spec.site(marker).rgba[3] = 0
    return spec


def _start(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
    return without_contact(model, lambda: random_joints(model, rng)), np.zeros(model.nv), {}


def _surplus(inputs: Any) -> Any:
    """How much faster than 15 rad/s the body spins."""
    return -inputs[..., 0] - 15.0


SPIN = Task(
    spec=_spec,
    start=_start,
    probes=(Probe("qvel", "hinge"),),
    reward=lambda inputs: 1.0 * (_surplus(inputs) >= 0),
    substeps=2,
    action_repeat=2,
    clearance=_surplus,
)
