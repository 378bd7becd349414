"""The description of a MuJoCo task, and the pieces that tasks share."""

import dataclasses
import importlib.resources
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

if TYPE_CHECKING:
    from jaxgap.envs.mujoco_world import MujocoWorld

Start = tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]
_KINDS = {"xpos": "body", "xmat": "body", "sensordata": "sensor", "ctrl": "actuator"}


class Probe(NamedTuple):
    """One number that a reward reads: `Probe("xpos", "torso", 2)` is the torso's height."""

    field: str
    name: str
    component: int = 0

    def address(self, model: mujoco.MjModel) -> int:
        """The position of the number in the flattened `MjData` field."""
        if self.field in ("qpos", "qvel"):
            joint = model.joint(self.name)
            return (
                int((joint.qposadr if self.field == "qpos" else joint.dofadr)[0]) + self.component
            )
        owner = getattr(model, _KINDS.get(self.field, self.field.split("_")[0]))(self.name)
        if self.field == "sensordata":
            return int(owner.adr[0]) + self.component
        width = 9 if self.field.endswith("mat") else 3 if self.field.endswith("pos") else 1
        return owner.id * width + self.component


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """A model, a start distribution and a reward.

    Attributes:
      spec: builds the model, with whatever the task sets at every reset already set.
      start: `(model, numpy generator) -> (qpos, qvel, model fields)`. It runs on the host, once
        per episode, so it may reject or simulate.
      probes: what the reward reads after each frame.
      reward: from the probes' values to a reward in [0, 1], in `jax.numpy`.
      substeps: physics steps per frame.
      action_repeat: frames per agent step, unless the user chooses.
      slopes: for a continuous reward, a proven bound on its slope in each probe.
      saturation: the least and greatest value of each probe beyond which the reward is flat.
      clearance: for a reward that jumps, from NumPy rows of probe values to a number that is zero
        where it jumps, and changes by no more than the sum of the probes' changes.
      unsensed: joints whose position does not matter to the task, such as the distance walked.
      goals: geoms that `start` places, whose positions an agent without a camera is told.
    """

    spec: Callable[[], mujoco.MjSpec]
    start: Callable[[mujoco.MjModel, np.random.Generator], Start]
    probes: tuple[Probe, ...]
    reward: Callable[[jax.Array], jax.Array]
    substeps: int = 1
    action_repeat: int = 4
    slopes: tuple[float, ...] | None = None
    saturation: tuple[Any, Any] = (-np.inf, np.inf)
    clearance: Callable[[np.ndarray], np.ndarray] | None = None
    unsensed: tuple[str, ...] = ()
    goals: tuple[str, ...] = ()

    @property
    def defaults(self) -> Mapping[str, Any]:
        return {"action_repeat": self.action_repeat}

    def world(self, **options: Any) -> "MujocoWorld":
        from jaxgap.envs.mujoco_world import MujocoWorld

        return MujocoWorld.create(self, **options)


def suite_spec(domain: str) -> mujoco.MjSpec:
    """Reads a model of dm_control's suite without importing the suite, which loads OpenGL."""
    folder = Path(str(importlib.resources.files("dm_control"))) / "suite"
    return mujoco.MjSpec.from_file(str(folder / f"{domain}.xml"))


def random_joints(model: mujoco.MjModel, rng: np.random.Generator) -> np.ndarray:
    """`qpos` with limited joints uniform in their range, and free hinges in [-π, π]."""
    qpos = model.qpos0.copy()
    for joint, at in enumerate(model.jnt_qposadr):
        if model.jnt_limited[joint]:
            qpos[at] = rng.uniform(*model.jnt_range[joint])
        elif model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE:
            qpos[at] = rng.uniform(-np.pi, np.pi)
    return qpos


def without_contact(model: mujoco.MjModel, propose: Callable[[], np.ndarray]) -> np.ndarray:
    """The first proposed `qpos` at which nothing touches."""
    data = mujoco.MjData(model)
    for _ in range(1000):
        data.qpos = propose()
        mujoco.mj_fwdPosition(model, data)
        if not data.ncon:
            return data.qpos.copy()
    raise RuntimeError("No start without contact was found in 1,000 draws.")


def bell(x: jax.Array, margin: float) -> jax.Array:
    """1 at x = 0, falling as a Gaussian to 0.1 at |x| = margin."""
    return jnp.exp(np.log(0.1) * (x / margin) ** 2)


def bell_slope(margin: float) -> float:
    """The steepest slope of `bell`."""
    return float(np.sqrt(2 * np.log(10) / np.e) / margin)
