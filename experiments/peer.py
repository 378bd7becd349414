"""dm_control itself, as the reference that jaxgap's physics and pixels are held to."""

import atexit
import colorsys
import ctypes.util
import functools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

HAS_OPENGL = ctypes.util.find_library("OSMesa") is not None
# Both must be set before dm_control is imported.
os.environ.setdefault("MUJOCO_GL", "osmesa" if HAS_OPENGL else "off")
os.environ.setdefault("DISABLE_RENDER_THREAD_OFFLOADING", "1")

DOMAINS = (
    "walker-walk",
    "cartpole-swingup",
    "ball_in_cup-catch",
    "finger-spin",
    "cheetah-run",
    "reacher-easy",
)
TASKS = (*DOMAINS, "walker-stand", "walker-run", "cartpole-balance", "reacher-hard")
# One task of each further scene, then the others.
MORE_SCENES = (
    "hopper-hop",
    "pendulum-swingup",
    "acrobot-swingup",
    "point_mass-easy",
    "finger-turn_easy",
    "cartpole-three_poles",
    "humanoid-walk",
    "fish-swim",
    "swimmer-swimmer6",
)
MORE_TASKS = (
    *MORE_SCENES,
    "hopper-stand",
    "acrobot-swingup_sparse",
    "point_mass-hard",
    "finger-turn_hard",
    "cartpole-balance_sparse",
    "cartpole-swingup_sparse",
    "cartpole-two_poles",
    "humanoid-stand",
    "humanoid-run",
    "fish-upright",
    "swimmer-swimmer15",
)


@functools.cache
def _loaded(task: str) -> Any:
    from dm_control import suite

    env = suite.load(*task.split("-"))
    env.physics.model.vis.global_.offwidth = env.physics.model.vis.global_.offheight = 1024
    atexit.register(env.physics.free)
    return env


def load(task: str, seed: int = 0) -> Any:
    """A freshly reset dm_control environment. There is one per task, so use it before the next."""
    env = _loaded(task)
    env.task.random.seed(seed)
    env.reset()
    return env


def _towards_reward(task: str, physics: Any, rng: np.random.Generator) -> None:
    """Random actions rarely earn a sparse reward, so put the state near one."""
    if task.startswith("ball_in_cup"):
        physics.data.qpos[2:] = physics.data.qpos[:2] + [0, 0.36] + rng.uniform(-0.01, 0.01, 2)
        physics.data.qvel[:] = 0
    elif task.startswith("finger-turn"):
        tip = physics.named.data.site_xpos["tip"]
        physics.named.model.site_pos["target"] = tip + rng.uniform(-0.02, 0.02, 3) * [1, 0, 1]
        physics.data.qvel[:] = 0
    elif task.endswith("sparse") or task.startswith(("pendulum", "hopper", "point_mass")):
        physics.data.qpos[:] = physics.model.qpos0 + rng.uniform(-0.02, 0.02, physics.model.nq)
        physics.data.qvel[:] = 0
        physics.data.qvel[0] = task.startswith("hopper") * rng.uniform(0, 3)
    elif task.startswith(("fish-swim", "swimmer")):
        front = physics.named.data.geom_xpos["mouth" if task == "fish-swim" else "nose"]
        physics.named.model.geom_pos["target", :2] = front[:2] + rng.uniform(-0.15, 0.15, 2)
    elif task.startswith("finger"):
        physics.data.qvel[2] = rng.uniform(-30, -10)
    elif task.startswith("reacher"):
        tip = physics.named.data.geom_xpos["finger", :2]
        physics.named.model.geom_pos["target", :2] = tip + rng.uniform(-0.02, 0.02, 2)


def visit(
    task: str, count: int, stride: int = 3, seed: int = 0
) -> Iterator[tuple[Any, np.ndarray]]:
    """Yields the environment at float32-rounded states of random rollouts, and an action."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        if index % 50 == 0:
            env = load(task, seed + index)
        physics = env.physics
        if index % 10 == 5:
            _towards_reward(task, physics, rng)
            physics.forward()
        action = np.clip(rng.normal(0, 0.8, physics.model.nu), -1, 1).astype(np.float32)
        for _ in range(stride):
            env.step(action)
        physics.set_state(physics.get_state().astype(np.float32))
        physics.forward()
        yield env, np.clip(rng.normal(0, 0.8, physics.model.nu), -1, 1).astype(np.float32)


def body_mask(physics: Any, size: int) -> np.ndarray:
    """The pixels that show anything but sky and planes."""
    number, kind = np.moveaxis(physics.render(size, size, 0, segmentation=True), -1, 0)
    is_geom = kind == 5
    return (number >= 0) & ~(is_geom & (physics.model.geom_type[np.where(is_geom, number, 0)] == 0))


def keyed(frame: np.ndarray) -> np.ndarray:
    """DMC-GB's chroma key, read from its description."""
    hsv = np.array([colorsys.rgb_to_hsv(*p) for p in frame.reshape(-1, 3) / 255]) * [360, 255, 255]
    inside = (hsv >= np.array([100, 80, 70]) - 1e-9) & (hsv <= np.array([185, 255, 255]) + 1e-9)
    return inside.all(axis=1).reshape(frame.shape[:-1])


def recolored(spec: Any, state: Any, size: int, **edits: dict[str, Any]) -> np.ndarray:
    """OpenGL's picture of a state, from a model that was edited and compiled again."""
    import mujoco

    for name, colors in edits.items():
        for field, rgb in colors.items():
            setattr(spec.material(name) if field == "rgba" else spec.texture(name), field, rgb)
    model = spec.compile()
    for name, value in state.fields.items():
        getattr(model, name)[:] = value
    data = mujoco.MjData(model)
    data.qpos[:] = state.qpos
    mujoco.mj_forward(model, data)
    with mujoco.Renderer(model, size, size) as renderer:
        renderer.update_scene(data, 0)
        return renderer.render()


def psnr(a: Any, b: Any) -> float:
    error = np.mean((np.asarray(a, np.float64) - b) ** 2)
    return float(10 * np.log10(255**2 / max(error, 1e-12)))
