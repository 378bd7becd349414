"""The same episodes in dm_control itself, drawn by OpenGL."""

import atexit
import os
import warnings
from typing import Any

import jax
import mujoco
import numpy as np

from jaxgap.core import catalog
from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import first_stack, push_frame
from jaxgap.core.runtime import program
from jaxgap.envs import Env, Noise, State
from jaxgap.envs.mujoco_world import MujocoWorld
from jaxgap.measure.findings import Findings, Samples
from jaxgap.measure.pairs import Pair, Setup
from jaxgap.render import Appearance

_look, _finish = program(Env.look), program(Env.finish)
_step = program(lambda policy, carry, obs, noise: policy.step(carry, obs, noise))


class Simulator:
    """dm_control's own environment for a task. Creating it checks all that could be refused."""

    def __init__(self, env: Env, tests: list[Env]):
        world = env.world
        if (
            not isinstance(world, MujocoWorld)
            or world.actuator_noise
            or env.task.startswith("brax-")
            or env.task not in [row[0] for row in catalog.BUILT_IN["task"]]
        ):
            raise JaxgapError(
                "The dm_control backend runs dm_control's own tasks, without actuator noise."
            )
        start = env.init(env.sample_init(jax.random.key(0))).replace(
            t=np.int32(env.episode_steps - 1)
        )
        for test in tests:
            if _view(test.look(start)) != _view(env.appearance):
                raise JaxgapError(
                    "The dm_control backend cannot move the camera or lights, or replace the sky, "
                    f"as {test.shift.name} does."
                )
        self._world = world
        self._size = world.image_size
        self._camera = world.renderer.layout.camera
        os.environ.setdefault(
            "DISABLE_RENDER_THREAD_OFFLOADING", "1"
        )  # Its thread outlives Python's.
        try:
            with warnings.catch_warnings(action="ignore"):
                from dm_control import suite

                self._env = suite.load(*env.task.split("-"), task_kwargs={"time_limit": np.inf})
                self._env.physics.model.vis.global_.offheight = max(self._size, 480)
                self._env.physics.render(self._size, self._size, self._camera)
        except Exception as error:  # Each OpenGL backend fails in its own way.
            raise JaxgapError(
                f"The dm_control backend needs OpenGL ({type(error).__name__}: {error}). Install "
                "EGL or OSMesa, and set MUJOCO_GL=egl or MUJOCO_GL=osmesa."
            ) from None
        atexit.register(self._env.physics.free)
        self._painted = np.asarray(env.appearance.texture_rgb)

    def total_reward(self, env: Env, setup: Setup, noise: Noise) -> float:
        """Runs one episode from the start in `noise`, with the shift's colours and clips."""
        physics, policy, state = self._env.physics, setup.policy, env.init(noise.init)
        fields = env.shift.apply("model", state.shift, state.fields, env.world)
        original = {name: getattr(physics.model, name).copy() for name in fields}
        self._env.reset()
        self._set_fields(fields)
        physics.set_state(np.asarray(state.vector, np.float64))
        physics.forward()
        carry, stack, total = policy.init(jax.random.wrap_key_data(noise.policy_key)), None, 0.0
        for t in range(env.episode_steps):
            frame = (
                env.observe(state.with_vector(np.float32(physics.get_state())), policy.observes)  # type: ignore[arg-type]
                if policy.observes != "pixels"
                else self._frame(env, state.replace(t=np.int32(t)))
            )
            stack = (
                first_stack(frame, policy.frame_stack)
                if stack is None
                else push_frame(stack, frame)
            )
            carry, action = _step(policy, carry, stack, noise.steps.policy[t])
            for _ in range(env.action_repeat):
                reward = self._env.step(np.clip(action, -1, 1)).reward
                total += float(
                    env.shift.apply("reward", state.shift, reward)
                    if env.shift.overrides("reward")
                    else reward
                )
        self._set_fields(original)
        return total

    def _set_fields(self, fields: dict[str, Any]) -> None:
        physics = self._env.physics
        for name, value in fields.items():
            getattr(physics.model, name)[:] = value
        mujoco.mj_setConst(physics.model.ptr, physics.data.ptr)

    def _frame(self, env: Env, state: State) -> Any:
        physics, look = self._env.physics, jax.device_get(_look(env, state))
        physics.model.mat_rgba[:, :3] = look.material_rgb
        for part in ("ambient", "diffuse", "specular"):
            colors = getattr(look, f"light_{part}")
            getattr(physics.model.vis.headlight, part)[:] = colors[0]
            getattr(physics.model, f"light_{part}")[:] = colors[1:]
        if not np.array_equal(look.texture_rgb, self._painted):
            self._paint(look.texture_rgb)
        return _finish(
            env, state, np.ascontiguousarray(physics.render(self._size, self._size, self._camera))
        )

    def _paint(self, colors: np.ndarray) -> None:
        """Has MuJoCo compile the textures again with these colours, as DMC-GB does."""
        physics, spec = self._env.physics, self._world.task.spec()
        for texture, rows in zip(spec.textures, colors, strict=True):
            texture.rgb1, texture.rgb2, texture.markrgb = rows
        with warnings.catch_warnings(action="ignore"):
            physics.model.tex_data[:] = spec.compile().tex_data
        with physics.contexts.gl.make_current() as context:
            for index in range(physics.model.ntex):
                context.call(
                    mujoco.mjr_uploadTexture, physics.model.ptr, physics.contexts.mujoco.ptr, index
                )
        self._painted = colors


def _view(look: Appearance) -> tuple[Any, ...]:
    arrays = look.camera_offset, look.camera_rotation, look.light_tilt
    return look.sky_image is None, *(np.asarray(array).tobytes() for array in arrays)


class RealReturns:
    """Each episode's return in dm_control, and how far it is from jaxgap's."""

    def __init__(self, simulator: Simulator):
        self._simulator, self._samples = simulator, Samples()

    def add(self, pair: Pair) -> None:
        for episode in range(pair.count):
            noise = jax.tree.map(lambda x, row=episode: x[row], pair.noise)
            self._samples.add(
                "real", [self._simulator.total_reward(pair.test_env, pair.setup, noise)]
            )

    def finish(self, findings: Findings) -> None:
        real = findings.episodes["return_dm_control"] = self._samples.columns()["real"]
        findings.add_mean("return_dm_control", real)
        findings.add_mean("return_minus_dm_control", findings.episodes["return"] - real)
