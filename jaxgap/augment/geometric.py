"""Augmentations that move pixels."""

import math

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.augment.pixels import like, to_float, within
from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import once


def identity(key: jax.Array, images: jax.Array) -> jax.Array:
    return images


def _gathered(
    images: jax.Array, y: jax.Array, x: jax.Array, which: jax.Array | None = None
) -> jax.Array:
    count, rows, columns, channels = images.shape
    first = rows * (jnp.arange(count) if which is None else which)[:, None, None]
    index = (first + jnp.clip(y, 0, rows - 1)) * columns + jnp.clip(x, 0, columns - 1)
    return jnp.asarray(images).reshape(-1, channels).at[once(index)].get(mode="promise_in_bounds")


def take(
    images: jax.Array, y: jax.Array, x: jax.Array, which: jax.Array | None = None
) -> jax.Array:
    """The pixels at rows `y` and columns `x`, which broadcast to (batch, H, W), of images `which`.

    Outside an image, its edges are replicated. It is fastest on `images` that are stored.
    """
    return once(_gathered(images, y, x, which))


def windows(images: jax.Array, corners: jax.Array, height: int, width: int) -> jax.Array:
    """A window of each image, from its (row, column) corner."""
    y, x = corners[:, :1] + jnp.arange(height), corners[:, 1:] + jnp.arange(width)
    return take(images, y[:, :, None], x[:, None])


def crop(key: jax.Array, images: jax.Array, size: int = 84, last_offset: bool = True) -> jax.Array:
    """A random square window. With `last_offset=False` it misses the last row, as DMC-GB's does."""
    chex.assert_rank(images, 4)
    spare = [side - size for side in images.shape[1:3]]
    within("crop", 1, math.inf, size=size)
    if min(spare) < 0:
        raise JaxgapError(
            f"Cannot crop {size} pixels from {images.shape[1:3]}. Give a smaller size."
        )
    limit = jnp.array([max(n + last_offset, 1) for n in spare])
    corners = once(jax.random.randint(key, (len(images), 2), 0, limit))
    shape = size, size, images.shape[-1]
    return once(jax.vmap(lambda x, at: jax.lax.dynamic_slice(x, (*at, 0), shape))(images, corners))


def center_crop(images: jax.Array, size: int) -> jax.Array:
    """The central window of one image or a batch."""
    top, left = ((side - size) // 2 for side in images.shape[-3:-1])
    return images[..., top : top + size, left : left + size, :]


def centered(images: jax.Array, height: int, width: int) -> jax.Array:
    """A batch cut, or padded with black, to this size about its centre."""
    if images.shape[1:3] == (height, width):
        return images
    spare = np.subtract((height, width), images.shape[1:3]).tolist()
    sides = [(int(n / 2), n - int(n / 2), 0) for n in spare]
    images = jnp.asarray(images)
    return jax.lax.pad(images, jnp.zeros((), images.dtype), [(0, 0, 0), *sides, (0, 0, 0)])


def shift(key: jax.Array, images: jax.Array, pad: int = 4) -> jax.Array:
    """Moves each image by up to `pad` pixels each way, replicating its edges."""
    chex.assert_rank(images, 4)
    within("shift", 0, 1024, pad=pad)
    corners = jax.random.randint(key, (len(images), 2), -pad, pad + 1)
    return windows(images, corners, *images.shape[1:3])


def translate(key: jax.Array, images: jax.Array, size: int = 0) -> jax.Array:
    """Places each image at random on a black square of `size` pixels; by default 8% larger."""
    chex.assert_rank(images, 4)
    count, height, width, _ = images.shape
    size = size or round(1.08 * max(height, width))
    within("translate", max(height, width), 4096, size=size)
    corners = jax.random.randint(key, (count, 2), 0, jnp.array([size - height, size - width]) + 1)
    return windows(once(centered(images, height + 2, width + 2)), 1 - corners, size, size)


def flip(
    key: jax.Array, images: jax.Array, probability: float = 0.5, vertical: bool = True
) -> jax.Array:
    """Mirrors an image top to bottom, or without `vertical` left to right."""
    chex.assert_rank(images, 4)
    within("flip", probability=probability)
    flipped = once(jax.random.uniform(key, (len(images), 1, 1, 1)) < probability)
    return jnp.where(flipped, jnp.flip(images, 1 if vertical else 2), images)


def rotate90(key: jax.Array, images: jax.Array) -> jax.Array:
    """Turns each square image by a random multiple of 90 degrees."""
    chex.assert_rank(images, 4)
    if images.shape[1] != images.shape[2]:
        raise JaxgapError(f"rotate90 needs square images, not {images.shape[1:3]}. Use rotate.")
    turns = once(jax.random.randint(key, (len(images), 1, 1), 0, 4))
    last, steps = images.shape[1] - 1, jnp.arange(images.shape[1])
    down, across = steps[:, None], steps[None]
    y, x = jnp.where(turns % 2, across, down), jnp.where(turns % 2, down, across)
    return take(images, jnp.where(turns >= 2, last - y, y), jnp.where(turns % 3, last - x, x))


def rotate(
    key: jax.Array, images: jax.Array, degrees: float = 180.0, shared: bool = False
) -> jax.Array:
    """Turns each image within ±`degrees`, replicating its edges; if `shared`, all by one angle."""
    chex.assert_rank(images, 4)
    within("rotate", 0, 180, degrees=degrees)
    shape = () if shared else (len(images), 1, 1)
    angle = jnp.radians(jax.random.uniform(key, shape, minval=-degrees, maxval=degrees))
    cos, sin = once((jnp.cos(angle), jnp.sin(angle)))
    middle = (np.array(images.shape[1:3]) - 1) / 2
    v, u = np.indices(images.shape[1:3]) - middle[:, None, None]
    y, x = once((middle[0] + cos * v + sin * u, middle[1] + cos * u - sin * v))
    top, left = jnp.floor(y).astype(jnp.int32), jnp.floor(x).astype(jnp.int32)
    result = sum(
        to_float(_gathered(images, top + i, left + j))
        * once((1 - abs(y - top - i)) * (1 - abs(x - left - j)))[..., None]
        for i in (0, 1)
        for j in (0, 1)
    )
    return like(images, jnp.asarray(result))
