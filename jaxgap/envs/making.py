"""From a task's name to its environment."""

import math
from typing import Any

from jaxgap.core import registry
from jaxgap.core.errors import JaxgapError
from jaxgap.core.settings import IMAGE_SIZES, MAX_EPISODE_FRAMES, MAX_LEVELS, Settings, check_range
from jaxgap.envs.env import Env
from jaxgap.envs.games.engine import GameTask, Rules
from jaxgap.envs.games.game import Game

AnyEnv = Env | Game


def make(
    task: str,
    image_size: int | None = None,
    action_repeat: int | None = None,
    physics: str = "native",
    *,
    episode_frames: int | None = None,
    actuator_noise: float = 0.0,
    train_levels: int | None = None,
    **options: Any,
) -> Any:
    """Builds a task's `Env`, or for a game its `Game`.

    Args:
      task: a name from `jaxgap list tasks`.
      image_size: the side of a frame in pixels; by default the task's own, or 84.
      action_repeat: frames per agent step; by default the task's own.
      physics: `native` for MuJoCo's C engine, or `mjx` to stay on the device.
      episode_frames: the time limit, by default the task's own; a multiple of the action repeat.
      actuator_noise: the standard deviation of Gaussian noise on each action.
      train_levels: how many of a game's levels count as clean; by default the task's own.
      **options: `camera` (an id) and `effects` (a `jaxgap.render.Effects`).
    """
    entry = registry.find("task", task)
    source = entry.load()

    def checked(name: str, given: int | None, default: int, lo: int, hi: int) -> int:
        value = source.defaults.get(name, default) if given is None else given
        check_range(name, value, lo, hi)
        return value

    size = checked("image_size", image_size, 84, *IMAGE_SIZES)
    frames = checked("episode_frames", episode_frames, 1000, 1, MAX_EPISODE_FRAMES)
    repeat = checked("action_repeat", action_repeat, 1, 1, frames)
    levels = checked("train_levels", train_levels, 0, 0, MAX_LEVELS)
    check_range("actuator_noise", actuator_noise, 0, math.inf)
    if bool(levels) != bool(source.defaults.get("train_levels")):
        raise JaxgapError(
            f"train_levels must be {'0' if levels else 'at least 1'} for {entry.name}."
        )
    if isinstance(source, GameTask):
        if physics != "native" or actuator_noise or options:
            raise JaxgapError(f"{entry.name} takes no physics, actuator noise, camera or effects.")
        return Game.create(entry.name, source, Rules(size, repeat, frames, range(levels)))
    world = source.world(
        image_size=size,
        action_repeat=action_repeat,
        physics=physics,
        actuator_noise=actuator_noise,
        **options,
    )
    if frames % world.action_repeat:
        raise JaxgapError(
            f"action_repeat ({world.action_repeat}) must divide episode_frames ({frames}), "
            "or returns would not be comparable. Change one of them."
        )
    return Env.of(world, frames // world.action_repeat, entry.name)


def arguments(settings: Settings) -> tuple[tuple[str, Any], ...]:
    """The settings that decide the environment."""
    names = "task image_size action_repeat episode_frames actuator_noise train_levels"
    return tuple((name, getattr(settings, name)) for name in names.split())


def from_settings(settings: Settings) -> Any:
    return make(**dict(arguments(settings)))
