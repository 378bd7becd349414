"""Frames of the clean task and of a test domain, for methods that adapt to one."""

import functools
from pathlib import Path

import jax
import numpy as np

from jaxgap import envs
from jaxgap.augment import center_crop
from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import raw_key, stream
from jaxgap.core.settings import Settings
from jaxgap.envs import Env, batched

_EPISODES, _STEPS = 64, 16


def _frames(env: Env, key: jax.Array) -> np.ndarray:
    """The first steps of random episodes, in which poses vary most."""
    keys = raw_key(jax.random.split(key, _EPISODES))
    noise = batched.sample_noise(env, keys, np.full(_EPISODES, -1, np.int32))
    env, state, frames = env.holding(noise), batched.init(env, noise.init), []
    for t in range(min(_STEPS, env.episode_steps)):
        frames.append(batched.render(env, state))
        draw = noise.steps[:, t]
        state = batched.step(env, state, jax.numpy.tanh(draw.policy), draw)[0]
    return np.concatenate(frames)


@functools.lru_cache(maxsize=2)
def unpaired_frames(settings: Settings, assets: str | Path | None) -> np.ndarray:
    """uint8 (2, count, H, W, 3): clean frames, and those of other episodes under `target_shift`."""
    env, key = envs.from_settings(settings), jax.random.key(settings.seed)
    if isinstance(env, envs.Game):
        raise env.refusal(f"{settings.agent} cannot draw its frames")
    shifted = env.with_shift(settings.target_shift or "clean", assets)
    if not shifted.shift.parts:
        raise JaxgapError(f"{settings.agent} needs a test domain. Set target_shift to a shift.")
    frames = [_frames(env, stream(key, "clean")), _frames(shifted, stream(key, "shifted"))]
    return np.asarray(center_crop(np.stack(frames), settings.input_size))  # type: ignore[arg-type]
