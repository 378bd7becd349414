"""Augmentations that move pixels."""

import chex
import jax
import jax.numpy as jnp

from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import once


def identity(key: jax.Array, images: jax.Array) -> jax.Array:
    return images


def windows(images: jax.Array, corners: jax.Array, height: int, width: int) -> jax.Array:
    """A window of each image from its (row, column) corner. Outside, the edges are replicated."""
    batch, rows, columns, channels = images.shape
    y = (
        jnp.clip(corners[:, :1] + jnp.arange(height), 0, rows - 1)
        + rows * jnp.arange(batch)[:, None]
    )
    x = jnp.clip(corners[:, 1:] + jnp.arange(width), 0, columns - 1)
    pixels, index = once(
        (jnp.asarray(images).reshape(-1, channels), y[:, :, None] * columns + x[:, None])
    )
    return once(pixels.at[index].get(mode="promise_in_bounds"))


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
