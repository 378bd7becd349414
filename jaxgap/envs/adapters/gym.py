"""Gymnasium's `Env` and `VectorEnv`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxgap.core.errors import optional
from jaxgap.core.settings import check_range
from jaxgap.envs import Env, batched
from jaxgap.envs.adapters.stepper import Stepper, View

if TYPE_CHECKING:
    import gymnasium
else:
    gymnasium = optional("gymnasium", "gymnasium", "This adapter")

_METADATA = {"render_modes": ["rgb_array"], "render_fps": 25}


def _spaces(view: View) -> tuple[Any, Any]:
    box: Any = gymnasium.spaces.Box
    seen = view.spec
    limits = (0, 255) if seen.dtype == np.uint8 else (-np.inf, np.inf)
    return box(*limits, seen.shape, seen.dtype), box(-1, 1, (view.env.action_size,), np.float32)


class _Both:
    """What the single and the vector environment do alike."""

    render_mode: str | None

    def __init__(self, view: View):
        self._view, self._running = view, list[Stepper]()
        self.render_mode = "rgb_array" if view.env.image_size else None

    @property
    def stepper(self) -> Stepper:
        if not self._running:
            raise gymnasium.error.ResetNeeded("Call reset first.")
        return self._running[0]

    def _frames(self) -> Any:
        return self.render_mode and np.array(batched.render(self._view.env, self.stepper.states))


class Single(_Both, gymnasium.Env):
    metadata = _METADATA

    def __init__(self, view: View):
        super().__init__(view)
        self.observation_space, self.action_space = _spaces(view)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        gymnasium.Env.reset(self, seed=seed)
        self._running = [Stepper(self._view, 1, self.np_random)]
        return self.stepper.obs[0].copy(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.stepper.ended[0]:
            raise gymnasium.error.ResetNeeded("The episode has ended. Call reset.")
        obs, reward, terminated, truncated = self.stepper.step_one(action)
        return obs[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), {}

    def render(self) -> Any:
        return self.render_mode and self._frames()[0]


class Vector(_Both, gymnasium.vector.VectorEnv):
    metadata = _METADATA | {"autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP}

    def __init__(self, view: View, count: int):
        super().__init__(view)
        self.num_envs, singles = count, _spaces(view)
        self.single_observation_space, self.single_action_space = singles
        self.observation_space, self.action_space = (
            gymnasium.vector.utils.batch_space(space, count) for space in singles
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if options:
            raise gymnasium.error.UnsupportedMode("All episodes are reset together. Drop options.")
        gymnasium.vector.VectorEnv.reset(self, seed=seed)
        self._running = [Stepper(self._view, self.num_envs, self.np_random)]
        return self.stepper.obs.copy(), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        return *self.stepper.step(actions), {}

    def render(self) -> Any:
        return self.render_mode and tuple(self._frames())


def to_gymnasium(
    env: Env | str, observes: str = "pixels", frame_stack: int | None = None
) -> Single:
    """A `gymnasium.Env`. Frames are joined on the last axis, oldest first; three by default."""
    return Single(View.of(env, observes, frame_stack))


def to_gymnasium_vector(
    env: Env | str, count: int, observes: str = "pixels", frame_stack: int | None = None
) -> Vector:
    """A `VectorEnv` of `count` episodes. The step after one ends only starts the next."""
    check_range("count", count, 1, 16_384)
    return Vector(View.of(env, observes, frame_stack), count)
