"""Procgen's easy mode, on EnvPool."""

import functools
from typing import Any

import numpy as np

from jaxgap.core.errors import JaxgapError, optional
from jaxgap.envs.games.engine import Engine, GameTask, Rules, Step

_SETTINGS = {
    "discrete": True,
    "channels": 3,
    "image_size": 64,
    "frame_stack": 1,
    "episode_frames": 6000,  # The longest of the games' own limits.
    "frames": 25_000_000,
    "train_levels": 200,
    "eval_every_steps": 1_000_000,
}
_BY_PRESET = {"smoke": {"frames": 480, "episode_frames": 40}, "quick": {"frames": 1_000_000}}


class Procgen(Engine):
    _pool: Any
    _limit: int
    _cut: np.ndarray

    def __init__(self, game: str, seeds: np.ndarray, rules: Rules):
        if (rules.image_size, rules.action_repeat) != (64, 1):
            raise JaxgapError(
                "Procgen has image_size=64 and action_repeat=1. Leave both unset; to crop, also "
                "set image_size=64."
            )
        envpool, name = optional("envpool", "procgen"), f"{game.capitalize()}Easy-v0"
        self._limit, self._cut = rules.episode_frames, np.zeros(len(seeds), bool)
        self._pool = envpool.make_gymnasium(
            name,
            num_envs=len(seeds),
            env_seed=seeds.tolist(),
            start_level=rules.levels.start,
            num_levels=len(rules.levels),
            channel_first=False,
        )
        self.action_size = int(self._pool.action_space.n)

    def reset(self) -> np.ndarray:
        frames, info = self._pool.reset()
        self.level = info["level_seed"]
        return frames

    def step(self, actions: np.ndarray) -> Step:
        """EnvPool keeps only each game's own time limit, so a shorter one is applied here."""
        frames, reward, terminated, truncated, info = self._pool.step(actions)
        level, going = np.array(info["level_seed"]), ~self._cut
        if self._cut.any():
            fresh, begun = self._pool.reset(np.flatnonzero(self._cut).astype(np.int32))
            frames = frames.copy()
            frames[begun["env_id"]], level[begun["env_id"]] = fresh, begun["level_seed"]
        self._cut = going & (info["elapsed_step"] >= self._limit) & ~(terminated | truncated)
        self.level = level
        return Step(frames, going * reward, going & terminated, going & truncated | self._cut)

    def close(self) -> None:
        self._pool.close()


@functools.cache
def task(game: str) -> GameTask:
    return GameTask(functools.partial(Procgen, game), _SETTINGS.copy, _BY_PRESET)
