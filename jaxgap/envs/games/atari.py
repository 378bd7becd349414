"""Atari-100k, on the Arcade Learning Environment."""

import functools

import numpy as np

from jaxgap.core.benchmarks import ATARI
from jaxgap.core.errors import optional
from jaxgap.envs.games.engine import Engine, GameTask, Rules, Step

_SETTINGS = {
    "discrete": True,
    "channels": 1,
    "image_size": 84,
    "frame_stack": 4,
    "action_repeat": 4,
    "episode_frames": 108_000,
    "frames": 400_000,
    "clip_rewards": True,
    "life_ends_returns": True,
    "eval_every_steps": 0,
}


class Atari(Engine):
    """The minimal action set, up to 30 no-ops at the start, no sticky actions and no FIRE."""

    def __init__(self, game: str, seeds: np.ndarray, rules: Rules):
        self._seeds = seeds
        self._ale = optional("ale_py.vector_env", "atari").AtariVectorEnv(
            game,
            len(seeds),
            max_num_frames_per_episode=rules.episode_frames,
            repeat_action_probability=0.0,
            img_height=rules.image_size,
            img_width=rules.image_size,
            stack_num=1,
            frameskip=rules.action_repeat,
            noop_max=30,
            reward_clipping=False,
            use_fire_reset=False,
        )
        self.action_size = int(self._ale.single_action_space.n)

    def reset(self) -> np.ndarray:
        frames, info = self._ale.reset(seed=self._seeds)
        self._lives, self._ended = info["lives"], np.zeros(len(frames), bool)
        return frames[:, 0, ..., None]

    def step(self, actions: np.ndarray) -> Step:
        frames, reward, terminated, truncated, info = self._ale.step(actions)
        lost = (info["lives"] < self._lives) & ~self._ended
        self._lives, self._ended = info["lives"], terminated | truncated
        return Step(frames[:, 0, ..., None], reward, terminated, truncated, lost)

    def close(self) -> None:
        self._ale.close()


@functools.cache
def task(game: str) -> GameTask:
    smoke = {"frames": 480, "episode_frames": 200, "image_size": 24}
    return GameTask(functools.partial(Atari, game), _SETTINGS.copy, {"smoke": smoke}, ATARI[game])
