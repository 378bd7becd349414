"""Any Gymnasium environment with image observations, as a task."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from jaxgap.core.errors import JaxgapError
from jaxgap.envs.games.engine import Engine, GameTask, Rules, Step


def resized(frame: Any, size: int) -> np.ndarray:
    """A grey or RGB image as (size, size, channels), by averaging over areas."""
    frame = np.atleast_3d(frame)
    if frame.shape[:2] == (size, size):
        return frame.copy()  # An environment may draw every frame into one buffer.
    picture = Image.fromarray(frame[..., 0] if frame.shape[2] == 1 else frame)
    return np.atleast_3d(np.asarray(picture.resize((size, size), Image.Resampling.BOX)))


class Several(Engine):
    """Single environments, stepped in turn, with the action repeat and the time limit added."""

    def __init__(self, make: Callable[[], Any], seeds: np.ndarray, rules: Rules):
        self._envs, self._seeds, self._rules = [make() for _ in seeds], seeds.tolist(), rules
        self._space = space = self._envs[0].action_space
        self.action_size = int(space.n if hasattr(space, "n") else space.low.size)
        self._frames, self._ended = [0] * len(seeds), [False] * len(seeds)
        self._draws = [np.random.default_rng(seed) for seed in self._seeds]
        self._levels = [0] * len(seeds)
        self.level = self._levels if rules.levels else None

    def reset(self) -> np.ndarray:
        return np.stack([self._begin(i, seed) for i, seed in enumerate(self._seeds)])

    def step(self, actions: np.ndarray) -> Step:
        steps = [self._step(i, action) for i, action in enumerate(actions)]
        return Step(*map(np.array, zip(*steps, strict=True)))

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _begin(self, i: int, seed: int | None = None) -> np.ndarray:
        if levels := self._rules.levels:
            seed = self._levels[i] = int(self._draws[i].integers(levels.start, levels.stop))
        self._frames[i], self._ended[i] = 0, False
        return resized(self._envs[i].reset(seed=seed)[0], self._rules.image_size)

    def _step(self, i: int, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool]:
        if self._ended[i]:
            return self._begin(i), 0.0, False, False
        rules, space, total = self._rules, self._space, 0.0
        if hasattr(space, "n"):
            own = int(space.start + action)
        else:
            share = (action.reshape(space.low.shape) + 1) / 2
            own = (space.low + share * (space.high - space.low)).astype(space.dtype)
        for _ in range(rules.action_repeat):
            frame, reward, terminated, truncated, _ = self._envs[i].step(own)
            total, self._frames[i] = total + float(reward), self._frames[i] + 1
            truncated = truncated or self._frames[i] >= rules.episode_frames
            if terminated or truncated:
                self._ended[i] = True
                break
        return resized(frame, rules.image_size), total, bool(terminated), bool(truncated)


def _described(make: Callable[[], Any]) -> dict[str, Any]:
    with contextlib.closing(make()) as env:
        seen, actions = env.observation_space, env.action_space
    shape = seen.shape or ()
    if seen.dtype != np.uint8 or len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise JaxgapError(
            f"The observations must be uint8 images (H, W), (H, W, 1) or (H, W, 3), not {seen}. "
            "gymnasium.wrappers.AddRenderObservation gives such."
        )
    discrete = type(actions).__name__ == "Discrete"
    if not (discrete or (hasattr(actions, "is_bounded") and actions.is_bounded())):
        raise JaxgapError(f"The actions must be Discrete or a bounded Box, not {actions}.")
    return {"discrete": discrete, "channels": (*shape, 1)[2], "episode_frames": 100_000}


def gymnasium_task(make: Callable[[], Any], **settings: Any) -> GameTask:
    """A task for `jaxgap.register`, from a function that returns a new Gymnasium environment.

    `settings` are the task's defaults, such as `frame_stack` or `action_repeat`. With
    `train_levels=N`, a level is a seed of `reset`, and training sees the first N.
    """
    described = functools.cache(lambda: _described(make) | settings)
    return GameTask(functools.partial(Several, make), described)
