"""Augmentations that mix in outside images, and a generator of such images.

`outside` is a pool of uint8 images (count, side, side, 3).
"""

import functools
from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.augment import erasing, geometric, photometric
from jaxgap.augment.pixels import across_frames, like, to_float, with_layer, within
from jaxgap.core.runtime import once

_CELLS = 24
_DRIFT = 6 / 84  # Of the frame's side, per frame.


@functools.lru_cache(maxsize=2)
def procedural_images(side: int, count: int = 1024, seed: int = 0) -> np.ndarray:
    """Mosaics of warped Voronoi cells under fractal noise, with a photograph's spectrum."""
    rng = np.random.RandomState(seed)
    frequency = side * np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    frequency[0, 0] = np.inf
    grid, images = np.indices((side, side)) / side, []
    for _ in range(count):
        phases = np.exp(2j * np.pi * rng.rand(6, *frequency.shape))
        noise = np.fft.irfft2(phases / frequency ** rng.uniform(1.0, 2.0), (side, side))
        noise /= noise.std()
        y, x = (grid + rng.uniform(0, 0.08) * noise[:2]).astype(np.float32)
        centres = rng.rand(2, rng.randint(2, _CELLS), 1, 1).astype(np.float32)
        cell = (np.abs(y - centres[0]) + np.abs(x - centres[1])).argmin(0)
        colors = rng.uniform(0.05, 0.95, (_CELLS, 1)) + rng.normal(
            0, rng.uniform(0.02, 0.25), (_CELLS, 3)
        )
        grain = rng.uniform(0, 0.15) * (noise[2] + 0.4 * noise[3:])
        images.append(np.uint8(255 * np.clip(colors[cell] + grain.transpose(1, 2, 0), 0, 1)))
    return np.stack(images)


def random_crops(
    key: jax.Array, outside: jax.Array, batch: int, shape: tuple[int, ...]
) -> jax.Array:
    """Random images of the pool, each cropped to 8 to 100% of its area, resized and flipped."""
    count, side = outside.shape[:2]
    area, ratio, top, left, flip, pick = jax.random.uniform(key, (6, batch, 1))
    scale, stretch = jnp.sqrt(0.08 + 0.92 * area), (4 / 3) ** (ratio - 0.5)

    def positions(extent: jax.Array, corner: jax.Array, size: int) -> jax.Array:
        extent = jnp.minimum(extent, 1.0)
        at = side * (corner * (1 - extent) + extent * (jnp.arange(size) + 0.5) / size)
        return jnp.minimum(at.astype(jnp.int32), side - 1)

    y, x = positions(scale / stretch, top, shape[0]), positions(scale * stretch, left, shape[1])
    which = jnp.minimum((pick[:, 0] * count).astype(jnp.int32), count - 1)
    return geometric.take(
        outside, y[:, :, None], jnp.where(flip < 0.5, x, x[:, ::-1])[:, None], which
    )


def overlay(
    key: jax.Array, images: jax.Array, outside: jax.Array, weight: float = 0.5
) -> jax.Array:
    """Blends each stack with one outside image, which gets this `weight`."""
    chex.assert_rank(images, 4)
    within("overlay", weight=weight)
    layer = random_crops(key, outside, len(images), images.shape[1:3])
    return with_layer(lambda frame, over: (1 - weight) * frame + weight * over, images, layer)


def cutmix(key: jax.Array, images: jax.Array, outside: jax.Array, share: float = 0.6) -> jax.Array:
    """Pastes a box of an outside image. Its sides lie between a third of `share` and `share`."""
    within("cutmix", share=share)
    box_key, crop_key = jax.random.split(key)
    box = erasing.boxes(box_key, images, share / 3, share)
    layer = across_frames(random_crops(crop_key, outside, len(images), images.shape[1:3]), images)
    return erasing.paste(
        box, to_float(layer, images.dtype) if images.dtype != jnp.uint8 else layer, images
    )


def moving_overlay(key: jax.Array, images: jax.Array, outside: jax.Array) -> jax.Array:
    """An overlay that slides from frame to frame, by up to 6 pixels in 84 (SimGRL's)."""
    batch, height, width, channels = images.shape
    frames, reach = channels // 3, max(round(_DRIFT * width), 1)
    crop_key, move_key = jax.random.split(key)
    margin = frames * reach
    large = random_crops(crop_key, outside, batch, (height + 2 * margin, width + 2 * margin))
    velocity = jax.random.randint(move_key, (batch, 2), -reach, reach + 1)
    layers = [geometric.windows(large, margin + i * velocity, height, width) for i in range(frames)]
    over = to_float(once(jnp.concatenate(layers, axis=-1)))
    return once(like(images, (to_float(images) + over) / 2))


def sada_mix(key: jax.Array, images: jax.Array, outside: jax.Array) -> jax.Array:
    """Per sample, one of SADA's six: conv, overlay, both; rotation, a shift of 16 in 84, both."""
    steps: tuple[tuple[Callable[..., jax.Array], tuple[int, int]], ...] = (
        (photometric.random_conv, (0, 2)),
        (functools.partial(overlay, outside=outside), (1, 2)),
        (functools.partial(geometric.rotate, shared=True), (3, 5)),
        (functools.partial(geometric.shift, pad=round(16 * images.shape[1] / 84)), (4, 5)),
    )
    pick_key, *keys = jax.random.split(key, 1 + len(steps))
    choice = jax.random.randint(pick_key, (len(images), 1, 1, 1), 0, 6)
    for step_key, (augment, (alone, combined)) in zip(keys, steps, strict=True):
        images = once(
            jnp.where(
                (choice == alone) | (choice == combined), once(augment(step_key, images)), images
            )
        )
    return images
