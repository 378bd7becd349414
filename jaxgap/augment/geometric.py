"""Augmentations that move pixels."""

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.augment.pixels import like, to_float
from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import once


def identity(key: jax.Array, images: jax.Array) -> jax.Array:
    return images


def take(
    images: jax.Array, y: jax.Array, x: jax.Array, which: jax.Array | None = None
) -> jax.Array:
    """The pixels at rows `y` and columns `x`, which broadcast to (batch, H, W), of images `which`.

    Outside an image, its edges are replicated.
    """
    count, rows, columns, channels = images.shape
    first = rows * (jnp.arange(count) if which is None else which)[:, None, None]
    index = (first + jnp.clip(y, 0, rows - 1)) * columns + jnp.clip(x, 0, columns - 1)
    pixels = jnp.asarray(images).reshape(-1, channels)
    # A pool is read as it lies; a batch may still have to be computed, and only once.
    pixels, index = once((pixels, index)) if which is None else (pixels, once(index))
    return once(pixels.at[index].get(mode="promise_in_bounds"))


def windows(images: jax.Array, corners: jax.Array, height: int, width: int) -> jax.Array:
    """A window of each image, from its (row, column) corner."""
    y, x = corners[:, :1] + jnp.arange(height), corners[:, 1:] + jnp.arange(width)
    return take(images, y[:, :, None], x[:, None])


def crop(key: jax.Array, images: jax.Array, size: int = 84, last_offset: bool = True) -> jax.Array:
    """A random square window. With `last_offset=False` it misses the last row, as DMC-GB's does."""
    chex.assert_rank(images, 4)
    spare = [side - size for side in images.shape[1:3]]
    if min(spare) < 0:
        raise JaxgapError(
            f"Cannot crop {size} pixels from {images.shape[1:3]}. Give a smaller size."
        )
    limit = jnp.array([max(n + last_offset, 1) for n in spare])
    return windows(images, jax.random.randint(key, (len(images), 2), 0, limit), size, size)


def center_crop(images: jax.Array, size: int) -> jax.Array:
    """The central window of one image or a batch."""
    top, left = ((side - size) // 2 for side in images.shape[-3:-1])
    return images[..., top : top + size, left : left + size, :]


def shift(key: jax.Array, images: jax.Array, pad: int = 4) -> jax.Array:
    """Moves each image by up to `pad` pixels each way, replicating its edges."""
    chex.assert_rank(images, 4)
    corners = jax.random.randint(key, (len(images), 2), -pad, pad + 1)
    return windows(images, corners, *images.shape[1:3])


def rotate(key: jax.Array, images: jax.Array, degrees: float = 180.0) -> jax.Array:
    """Turns the whole batch by one angle within ±`degrees`, as SADA does, replicating the edges."""
    chex.assert_rank(images, 4)
    angle = jnp.radians(jax.random.uniform(key, minval=-degrees, maxval=degrees))
    middle = (np.array(images.shape[1:3]) - 1) / 2
    v, u = np.indices(images.shape[1:3]) - middle[:, None, None]
    y = middle[0] + jnp.cos(angle) * v + jnp.sin(angle) * u
    x = middle[1] + jnp.cos(angle) * u - jnp.sin(angle) * v
    top, left = jnp.floor(y).astype(jnp.int32), jnp.floor(x).astype(jnp.int32)
    result = sum(
        to_float(take(images, top + i, left + j))
        * ((1 - abs(y - top - i)) * (1 - abs(x - left - j)))[..., None]
        for i in (0, 1)
        for j in (0, 1)
    )
    return like(images, jnp.asarray(result))
