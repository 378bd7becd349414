"""What jaxgap needs from a game's engine."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

LAST_LEVEL = 2**30


class Step(NamedTuple):
    """One agent step of each environment.

    The step that ends an episode has its final frame. The next one only resets: it ignores the
    action, and gives a first frame and no reward.

    Attributes:
      frame: uint8 (environments, H, W, channels).
      reward: as the game counts it, unclipped.
      life_lost: the game goes on, with one life fewer.
    """

    frame: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    life_lost: Any = False


class Rules(NamedTuple):
    """How a game is to be played. `levels` is empty if it has none."""

    image_size: int
    action_repeat: int
    episode_frames: int
    levels: range


class Engine:
    """A batch of environments, each decided by its seed and its actions.

    Attributes:
      action_size: how many actions there are to choose from, or how many actuators.
      level: each environment's current one, if the game has levels.
    """

    action_size: int
    level: Any = None

    def reset(self) -> np.ndarray:
        """The first frames. It is called once."""
        raise NotImplementedError

    def step(self, actions: np.ndarray) -> Step:
        """`actions` are numbers (environments,), or if continuous, vectors in [-1, 1]."""
        raise NotImplementedError

    def close(self) -> None:
        pass


@dataclasses.dataclass(frozen=True, eq=False)
class GameTask:
    """A registered game.

    Attributes:
      engine: `(seeds, rules) -> Engine`.
      settings: its defaults, which always hold `discrete` and `channels`.
      by_preset: further defaults under some presets.
      references: the scores of a random player and of a human.
    """

    engine: Callable[[np.ndarray, Rules], Engine]
    settings: Callable[[], Mapping[str, Any]]
    by_preset: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    references: tuple[float, float] | None = None

    @property
    def defaults(self) -> Mapping[str, Any]:
        own = self.settings()
        shifts = ("unseen_levels",) * bool(own.get("train_levels")) + ("gaussian_noise:0.05",)
        return {"action_repeat": 1, "bounds": False, "shifts": shifts, **own}
