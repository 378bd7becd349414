"""Harder synthetic clips, on which to choose settings without touching an official set."""

import jax.numpy as jnp
import numpy as np

from jaxgap.envs.shift import Request
from jaxgap.shifts.synthetic import SyntheticClips
from jaxgap.shifts.videos import Video, synth_video_hard

_CLIPS, _BARS = 100, 24
_BODY = np.array([0.7, 0.5, 0.3])  # The material of dm_control's bodies.


def _video(request: Request, clips: SyntheticClips) -> Video:
    return synth_video_hard(request).replace(source=clips)


def _like_the_body(rng: np.random.RandomState, *shape: int) -> np.ndarray:
    return _BODY * rng.uniform(0.5, 1.4, (*shape, 1)) + rng.normal(0, 0.04, (*shape, 3))


def synth_video_clutter(request: Request) -> Video:
    """Half of the objects, and of the backdrops, have about the body's colour."""
    clips = SyntheticClips.create(_CLIPS, request.expect_images(), seed=7005)
    rng, objects = np.random.RandomState(7105), clips.box_colors.shape[1]
    alike = rng.uniform(size=(_CLIPS, 1 + objects, 1)) < 0.5
    own = np.concatenate([clips.base[:, None], clips.box_colors], axis=1)
    colors = jnp.asarray(np.where(alike, _like_the_body(rng, _CLIPS, 1 + objects), own), "float32")
    return _video(request, clips.replace(base=colors[:, 0], box_colors=colors[:, 1:]))


def synth_video_bars(request: Request) -> Video:
    """Thin bars, upright or level, cross the objects. A third have about the body's colour."""
    clips = SyntheticClips.create(_CLIPS, request.expect_images(), seed=7006)
    rng = np.random.RandomState(7106)
    bars = rng.uniform([0, 0, 0.005, 0.1, 1.0, 0], [2, 2, 0.025, 0.6, 2.0, 0.5], (_CLIPS, _BARS, 6))
    level = rng.uniform(size=(_CLIPS, _BARS)) < 0.5
    bars[level, 2:4] = bars[level, 3:1:-1]
    grey = rng.uniform(size=(_CLIPS, _BARS, 1)) + rng.normal(0, 0.05, (_CLIPS, _BARS, 3))
    alike = rng.uniform(size=(_CLIPS, _BARS, 1)) < 1 / 3
    colors = np.where(alike, _like_the_body(rng, _CLIPS, _BARS), grey)
    crossed = clips.replace(
        boxes=jnp.concatenate([clips.boxes, bars], axis=1, dtype="float32"),
        box_colors=jnp.concatenate([clips.box_colors, colors], axis=1, dtype="float32"),
    )
    return _video(request, crossed)
