"""Brax's environments: its models, starts, rewards and terminations, in dm_control's scenery."""

import functools
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgap.envs import scenery
from jaxgap.envs.mjcf import described, jittered
from jaxgap.envs.task import Start, Task, apart, suite_spec

_FLOOR = 1000.0  # Half of a runner's floor, in metres.
# For models without a camera: where it looks, and from how far back and up.
_VIEWS = {
    "inverted_pendulum": ((0, 0, 0.25), (0, -2.8, 0.3)),
    "inverted_double_pendulum": ((0, 0, 0.5), (0, -3.4, 0.3)),
    "reacher": ((0, 0, 0), (0, -0.01, 0.75)),
    "pusher": ((0.4, -0.3, -0.2), (0, -1.2, 2.0)),
}
_MATERIALS = {"target": "target", "goal": "target", "object": "effector", "fingertip": "effector"}


def _spec(file: str) -> mujoco.MjSpec:
    """The renderer draws no texture on a body, so the model's own look is dropped whole."""
    package: Any = importlib.util.find_spec("brax")  # Importing it takes seconds.
    spec = mujoco.MjSpec.from_file(str(Path(package.origin).parent / f"envs/assets/{file}.xml"))
    for element in (*spec.lights, *spec.materials, *spec.textures):
        spec.delete(element)
    for geom in spec.geoms:
        own = _MATERIALS.get(geom.parent.name, "self")
        own = "decoration" if geom.parent.name == "world" else own
        if geom.type == mujoco.mjtGeom.mjGEOM_PLANE:
            own, geom.size = "grid", geom.size if file in _VIEWS else (_FLOOR, _FLOOR, 1)
        scenery.borrow(spec, "material", own)
        geom.material, geom.rgba = own, (0.5, 0.5, 0.5, 1)
    if file in _VIEWS:
        scenery.add_camera(spec.worldbody, *map(np.array, _VIEWS[file]))
    suite = suite_spec("walker")
    for part in ("ambient", "diffuse", "specular"):
        setattr(spec.visual.headlight, part, getattr(suite.visual.headlight, part))
    spec.stat.extent = 4.0
    spec.compiler.fusestatic = True  # As Brax does. It changes the softness of contacts.
    spec.bodies[1].add_light(
        pos=(0, 0, 3),
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
        mode=mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM,
        diffuse=(0.5, 0.5, 0.5),
    )
    for key in spec.keys:
        spec.delete(key)
    if (pose := spec.numeric("init_qpos")) is not None:
        spec.add_key(qpos=pose.data)
    return scenery.furnish(spec)


def _task(file: str, reads: dict[str, str], *functions: Any, **options: Any) -> Task:
    return described(functools.partial(_spec, file), reads | {"u": "ctrl"}, *functions, **options)


def _runner(
    file: str,
    substeps: int,
    effort: float,
    start: Any,
    healthy: Callable[..., Any] | None = None,
    alive: float = 1.0,
    place: str = "xpos:torso",
    weight: float = 1.0,
) -> Task:
    """Earns its forward speed, less its effort, and `alive` for as long as it is `healthy`."""
    seconds = substeps * _spec(file).option.timestep

    def reward(now: Any, before: Any, u: Any) -> Any:
        speed = (now[0] - before[0]) / seconds
        return weight * speed + (alive if healthy else 0.0) - effort * (u**2).sum()

    reads = {"now": place, "before": f"before:{place}"}
    reads |= {"torso": "xpos:torso", "q": "qpos", "qd": "qvel"} if healthy else {}
    ends = healthy and (lambda torso, q, qd: ~healthy(torso[2], q, qd))
    unsensed = ("rootx",) * (_spec(file).joint("rootx") is not None)
    return _task(file, reads, reward, ends, substeps=substeps, start=start, unsensed=unsensed)


def _hopping(z: Any, q: Any, qd: Any) -> Any:
    return (z > 0.7) & (abs(q[2]) < 0.2) & (abs(jnp.concatenate([q[2:], qd])) < 100).all()


def _walking(z: Any, q: Any, qd: Any) -> Any:
    return (z > 0.8) & (z < 2.0) & (abs(q[2]) < 1.0)


def _between(lo: float, hi: float) -> Callable[..., Any]:
    return lambda z, q, qd: (z >= lo) & (z <= hi)


def _standup() -> Task:
    def reward(torso: Any, u: Any) -> Any:
        return torso[2] / 0.015 + 1 - 0.01 * (u**2).sum()  # A frame lasts 0.015 s.

    return _task("humanoidstandup", {"torso": "xpos:torso"}, reward, substeps=5)


def _pendulum() -> Task:
    return _task(
        "inverted_pendulum", {"q": "qpos"}, lambda: 1.0, lambda q: abs(q[1]) > 0.2, substeps=2
    )


def _double_pendulum() -> Task:
    def reward(tip: Any, qd: Any) -> Any:
        cost = 0.01 * tip[0] ** 2 + (tip[2] - 2) ** 2 + 1e-3 * qd[1] ** 2 + 5e-3 * qd[2] ** 2
        return 10 * (tip[2] > 1) - cost

    reads, file = {"tip": "site_xpos:tip", "qd": "qvel"}, "inverted_double_pendulum"
    start = jittered(0.01, normal_speeds=True)
    return _task(file, reads, reward, lambda tip: tip[2] <= 1, substeps=2, start=start)


def _reacher() -> Task:
    def start(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
        distance, angle = rng.uniform(0, [0.2, 2 * np.pi])
        qpos = *rng.uniform(-0.1, 0.1, 2), distance * np.cos(angle), distance * np.sin(angle)
        return np.array(qpos), np.append(rng.uniform(-0.005, 0.005, 2), (0, 0)), {}

    def reward(tip: Any, target: Any, u: Any) -> Any:
        return -apart(jnp.append(tip, target)) - (u**2).sum()

    reads = {"tip": "geom_xpos:fingertip", "target": "xpos:target"}
    return _task("reacher", reads, reward, substeps=2, start=start)


def _pusher() -> Task:
    def start(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
        qpos, place = model.qpos0.copy(), rng.uniform([-0.3, -0.2], [0, 0.2])
        qpos[-4:] = *place * max(0.17 / np.linalg.norm(place), 1), 0, 0
        return qpos, np.append(rng.uniform(-0.005, 0.005, model.nv - 4), np.zeros(4)), {}

    def reward(hand: Any, item: Any, goal: Any, u: Any) -> Any:
        near, left = apart(jnp.append(item, hand)), apart(jnp.append(item, goal))
        return -left - 0.5 * near - 0.1 * (u**2).sum()

    bodies = {"hand": "r_wrist_flex_link", "item": "object", "goal": "goal"}
    reads = {name: f"before:xipos:{body}" for name, body in bodies.items()}
    return _task("pusher", reads, reward, substeps=5, start=start)


_MAKERS: dict[str, Callable[[], Task]] = {
    "ant": lambda: _runner("ant", 5, 0.5, jittered(0.1, True), _between(0.2, 1.0)),
    "halfcheetah": lambda: _runner("half_cheetah", 5, 0.1, jittered(0.1, True)),
    "hopper": lambda: _runner("hopper", 4, 1e-3, jittered(0.005), _hopping),
    "humanoid": lambda: _runner(
        "humanoid", 5, 0.1, jittered(0.01), _between(1.0, 2.0), 5.0, "subtree_com:torso", 1.25
    ),
    "humanoidstandup": _standup,
    "inverted_double_pendulum": _double_pendulum,
    "inverted_pendulum": _pendulum,
    "pusher": _pusher,
    "reacher": _reacher,
    "swimmer": lambda: _runner("swimmer", 4, 1e-4, jittered(0.1), place="qpos:slider1"),
    "walker2d": lambda: _runner("walker2d", 4, 1e-3, jittered(0.005), _walking),
}


@functools.cache
def task(name: str) -> Task:
    return _MAKERS[name]()
