"""The description of a MuJoCo task, and the pieces that tasks share."""

import contextlib
import dataclasses
import importlib.resources
import importlib.util
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgap.core.errors import JaxgapError
from jaxgap.envs.probes import Probe

if TYPE_CHECKING:
    from jaxgap.envs.mujoco_world import MujocoWorld

Start = tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """A model, a start distribution and a reward.

    Attributes:
      spec: builds the model, with whatever the task sets at every reset already set.
      start: `(model, numpy generator) -> (qpos, qvel, model fields)`. It runs on the host, once
        per episode, so it may reject or simulate.
      probes: what the reward reads after each frame.
      reward: from the probes' values to a reward within `reward_range`, in `jax.numpy`.
      substeps: physics steps per frame.
      action_repeat: frames per agent step, unless the user chooses.
      slopes: for a continuous reward, a proven bound on its slope in each probe.
      saturation: the least and greatest value of each probe beyond which the reward is flat.
      clearance: for a reward that jumps, from NumPy rows of probe values to a number that is zero
        where it jumps, and changes by no more than the sum of the probes' changes. With `slopes`,
        those bound the reward on either side.
      unsensed: joints whose position does not matter to the task, such as the distance walked.
      goals: geoms or sites that `start` places, whose positions an agent without a camera is told.
      ends: from the probes' values to whether the episode terminates with this frame.
      reward_range: of one frame's reward; infinite if there is none.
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
    ends: Callable[[jax.Array], jax.Array] | None = None
    reward_range: tuple[float, float] = (0.0, 1.0)

    @property
    def defaults(self) -> Mapping[str, Any]:
        bounded = self.ends is None and bool(np.isfinite(self.reward_range).all())
        return {"action_repeat": self.action_repeat} | ({} if bounded else {"bounds": False})

    def world(self, **options: Any) -> "MujocoWorld":
        from jaxgap.envs.mujoco_world import MujocoWorld

        return MujocoWorld.create(self, **options)


def suite_spec(domain: str) -> mujoco.MjSpec:
    """Reads a model of dm_control's suite without importing the suite, which loads OpenGL."""
    if importlib.util.find_spec("dm_control") is None:
        raise JaxgapError("This task needs dm_control. Run: pip install --no-deps dm_control")
    folder = Path(str(importlib.resources.files("dm_control"))) / "suite"
    return mujoco.MjSpec.from_file(str(folder / f"{domain}.xml"))


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Both cheetahs use an attribute of which MuJoCo warns at each compilation."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "compiler attribute 'settotalmass'")
        yield


def random_joints(model: mujoco.MjModel, rng: np.random.Generator) -> np.ndarray:
    """`qpos` with limited joints uniform in their range, other hinges in [-π, π], and free
    bodies turned as dm_control turns them.
    """
    qpos = model.qpos0.copy()
    for joint, at in enumerate(model.jnt_qposadr):
        if model.jnt_limited[joint]:
            qpos[at] = rng.uniform(*model.jnt_range[joint])
        elif model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE:
            qpos[at] = rng.uniform(-np.pi, np.pi)
        elif model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
            qpos[at + 3 : at + 7] = unit(rng.uniform(size=4))
    return qpos


def at_random(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
    """`random_joints`, at rest."""
    return random_joints(model, rng), np.zeros(model.nv), {}


def clear_at_random(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
    """The same, with nothing touching."""
    return without_contact(model, lambda: random_joints(model, rng)), np.zeros(model.nv), {}


def unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)


def without_contact(model: mujoco.MjModel, propose: Callable[[], np.ndarray]) -> np.ndarray:
    """The first proposed `qpos` at which nothing touches."""
    data = mujoco.MjData(model)
    for _ in range(1000):
        data.qpos = propose()
        mujoco.mj_fwdPosition(model, data)
        if not data.ncon:
            return data.qpos.copy()
    raise RuntimeError("No start without contact was found in 1,000 draws.")


def control_ranges(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    """The centres and half-widths that map actions in ±1 onto the actuators' ranges."""
    limited = model.actuator_ctrllimited.astype(bool)[:, None]
    lo, hi = np.where(limited, model.actuator_ctrlrange, (-1.0, 1.0)).T
    return (lo + hi) / 2, (hi - lo) / 2


def apart(inputs: Any) -> Any:
    """The distance between two points, which are the halves of the last axis."""
    half = inputs.shape[-1] // 2
    return (((inputs[..., :half] - inputs[..., half:]) ** 2).sum(-1) + 1e-24) ** 0.5


def gentle(controls: jax.Array) -> jax.Array:
    """1 without effort, and 0.8 at full effort. Its slope is at most 0.4 / len(controls)."""
    return 1 - jnp.minimum(controls**2, 1.0).mean() / 5


def bell(x: jax.Array, margin: float) -> jax.Array:
    """1 at x = 0, falling as a Gaussian to 0.1 at |x| = margin."""
    return jnp.exp(np.log(0.1) * (x / margin) ** 2)


def bell_slope(margin: float) -> float:
    """The steepest slope of `bell`."""
    return float(np.sqrt(2 * np.log(10) / np.e) / margin)
