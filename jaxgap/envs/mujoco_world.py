"""A MuJoCo task as a `World`: an engine for the dynamics and the ray caster for the frames."""

import contextlib
import functools
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct

from jaxgap.core.errors import JaxgapError, unknown
from jaxgap.core.runtime import raw_key
from jaxgap.envs.native import NativeEngine
from jaxgap.envs.state import Fields, State
from jaxgap.envs.task import Start, Task, quietly
from jaxgap.envs.world import Motion, World
from jaxgap.render import Appearance, Effects, Renderer

# What `from_dm_control` carries over when a live model differs from the task's own.
_COPIED_FIELDS = (
    "actuator_gear",
    "body_inertia",
    "body_mass",
    "dof_damping",
    "geom_friction",
    "geom_pos",
    "geom_size",
    "site_pos",
    "site_size",
)


@functools.lru_cache(maxsize=16)
def _renderer(task: Task, size: int, camera: int, effects: Effects) -> Renderer:
    with quietly(), jax.ensure_compile_time_eval():
        return Renderer.create(task.spec(), size, camera, effects)


@functools.lru_cache(maxsize=16)
def _engine(renderer_layout: Any, task: Task, action_repeat: int, physics: str) -> Any:
    model = renderer_layout.model
    if model.na:
        raise JaxgapError("Actuators with internal state are not supported. Use plain motors.")
    if physics == "mjx":
        with contextlib.redirect_stdout(None):  # MJX prints that its optional Warp is absent.
            from jaxgap.envs.mjx import MjxEngine

        return MjxEngine(model, task, action_repeat)
    return NativeEngine(model, task, action_repeat)


class MujocoWorld(World):
    renderer: Renderer
    task: Task = struct.field(pytree_node=False)
    engine: Any = struct.field(pytree_node=False)
    repeat: int = struct.field(pytree_node=False)
    actuator_noise: float = struct.field(pytree_node=False)

    @classmethod
    def create(
        cls,
        task: Task,
        image_size: int,
        action_repeat: int | None,
        physics: str,
        actuator_noise: float,
        camera: int = 0,
        effects: Effects | None = None,
    ) -> "MujocoWorld":
        """Equal arguments share one engine and one layout, and so share compiled programs."""
        if physics not in ("native", "mjx"):
            raise unknown("physics", physics, ("native", "mjx"))
        repeat = action_repeat or task.action_repeat
        renderer = _renderer(task, image_size, camera, effects or Effects())
        return cls(
            renderer, task, _engine(renderer.layout, task, repeat, physics), repeat, actuator_noise
        )

    @property
    def model(self) -> mujoco.MjModel:
        return self.engine.model

    @property
    def action_size(self) -> int:
        return self.model.nu

    @property
    def image_size(self) -> int:
        return self.renderer.layout.size

    @property
    def action_repeat(self) -> int:
        return self.repeat

    @property
    def appearance(self) -> Appearance:
        return self.renderer.appearance

    @property
    def sparse(self) -> bool:
        return self.task.clearance is not None

    @property
    def reward_range(self) -> tuple[float, float]:
        return self.task.reward_range

    @property
    def terminates(self) -> bool:
        return self.task.ends is not None

    def ends(self, inputs: jax.Array) -> jax.Array:
        assert self.task.ends is not None
        return self.task.ends(inputs)

    def model_fields(self, names: tuple[str, ...]) -> Fields:
        known = (name for name in names if hasattr(self.model, name))
        return {name: jnp.asarray(getattr(self.model, name), jnp.float32) for name in known}

    def reward_change(self, inputs: np.ndarray, others: np.ndarray) -> np.ndarray:
        moved = np.abs(
            np.clip(others, *self.task.saturation) - np.clip(inputs, *self.task.saturation)
        )
        task, whole = self.task, np.ptp(self.reward_range)
        if task.clearance is None and task.slopes is None:
            return super().reward_change(inputs, others)
        change = np.minimum(moved @ (task.slopes or np.zeros(moved.shape[-1])), whole)
        if task.clearance is None:
            return change
        # The sum bounds every norm that a clearance uses. The margin covers float32 rounding.
        reach = moved.sum(-1)
        return np.where((reach > 0) & (reach + 1e-6 >= abs(task.clearance(inputs))), whole, change)

    def pixel_steps(self, state: State) -> jax.Array:
        return self.renderer.pixel_steps(state.qpos, state.fields)

    def sensors(self, state: State) -> jax.Array:
        """Each hinge's sine and cosine, the other positions, the velocities, then the goals."""
        model = self.model
        hinges = model.jnt_qposadr[model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)]
        unsensed = [model.joint(name).qposadr[0] for name in self.task.unsensed]
        others = np.setdiff1d(np.arange(model.nq), [*hinges, *unsensed])
        angles = state.qpos[np.setdiff1d(hinges, unsensed)]
        kind = "site" if "site_pos" in state.fields else "geom"
        goals = [state.fields[f"{kind}_pos"][getattr(model, kind)(n).id] for n in self.task.goals]
        return jnp.concatenate(
            [jnp.sin(angles), jnp.cos(angles), state.qpos[others], state.qvel, *goals]
        )

    def sample_start(self, key: jax.Array) -> tuple[jax.Array, jax.Array, Fields]:
        def on_host(words: Any) -> Start:
            start = self.task.start(self.model, np.random.default_rng(np.asarray(words)))
            return jax.tree.map(lambda x: np.asarray(x, np.float32), start)

        example = on_host([0, 0])

        def for_each(keys: Any) -> Start:
            keys = np.asarray(keys)
            starts = [on_host(words) for words in keys.reshape(-1, keys.shape[-1])]
            return jax.tree.map(lambda *x: np.reshape(x, keys.shape[:-1] + x[0].shape), *starts)

        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), example)
        return jax.pure_callback(for_each, shapes, raw_key(key), vmap_method="broadcast_all")

    def sample_disturbance(self, key: jax.Array) -> jax.Array:
        return jax.random.normal(key, (self.action_size,), jnp.float32)

    def move(self, state: State, action: jax.Array, disturbance: jax.Array | None) -> Motion:
        if self.actuator_noise and disturbance is not None:
            action = action + self.actuator_noise * disturbance
        # Unlike `jnp.clip`, this keeps the whole derivative at a limit.
        action = jnp.where(jnp.abs(action) > 1, jnp.sign(action), action)
        outputs = self.engine.advance(jnp.concatenate([state.vector, action]), state.fields)
        qpos, qvel, readings = jnp.split(outputs, [self.model.nq, self.model.nq + self.model.nv])
        return Motion(qpos, qvel, readings.reshape(self.repeat, -1))

    def reward(self, inputs: jax.Array) -> jax.Array:
        return self.task.reward(inputs)

    def draw(self, state: State, appearance: Appearance) -> jax.Array:
        return self.renderer(state.qpos, state.fields, appearance)

    def read_dm_control(self, physics: Any) -> tuple[jax.Array, jax.Array, Fields, int]:
        """The `qpos`, `qvel`, model fields and elapsed frames of a live `dm_control` physics."""
        model, live = self.model, physics.model
        if any(getattr(live, n) != getattr(model, n) for n in ("nq", "nu", "ngeom", "nsite")):
            raise JaxgapError("This physics belongs to another domain than the environment's task.")
        per_episode = self.task.start(model, np.random.default_rng(0))[2]
        changed = [
            n for n in _COPIED_FIELDS if not np.allclose(getattr(live, n), getattr(model, n))
        ]
        fields = {name: getattr(live, name) for name in (*per_episode, *changed)}
        frames = round(physics.data.time / (model.opt.timestep * self.task.substeps))
        arrays = physics.data.qpos, physics.data.qvel, fields
        return *jax.tree.map(lambda x: jnp.asarray(np.array(x, np.float32)), arrays), frames
