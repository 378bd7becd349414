"""Augmentations that hide a part of the image."""

import chex
import jax
import jax.numpy as jnp

from jaxgap.augment.pixels import across_frames, like, within
from jaxgap.core.runtime import once


def boxes(key: jax.Array, images: jax.Array, least: float, most: float) -> jax.Array:
    """A mask (batch, H, W) of one rectangle, whose sides are these shares of the image's."""
    chex.assert_rank(images, 4)

    def span(key: jax.Array, side: int) -> jax.Array:
        size_key, place_key = jax.random.split(key)
        shape = len(images), 1
        size = jax.random.randint(size_key, shape, round(least * side), round(most * side) + 1)
        at = jnp.arange(side) - jax.random.randint(place_key, shape, 0, side - size + 1)
        return (at >= 0) & (at < size)

    rows, columns = once(list(map(span, jax.random.split(key), images.shape[1:3])))
    return rows[:, :, None] & columns[:, None]


def paste(mask: jax.Array, layer: jax.Array | int, images: jax.Array) -> jax.Array:
    return jnp.where(mask[..., None], layer, images)


def window(key: jax.Array, images: jax.Array, share: float = 0.75) -> jax.Array:
    """Keeps a random rectangle with this `share` of each side, and blackens the rest."""
    within("window", share=share)
    return paste(~boxes(key, images, share, share), 0, images)


def cutout(key: jax.Array, images: jax.Array, share: float = 0.345) -> jax.Array:
    """Blackens a box. Its sides lie between a third of `share` and `share`: 10 to 29 in 84."""
    within("cutout", share=share)
    return paste(boxes(key, images, share / 3, share), 0, images)


def cutout_color(key: jax.Array, images: jax.Array, share: float = 0.345) -> jax.Array:
    """`cutout` with a box of a random colour."""
    within("cutout_color", share=share)
    box_key, color_key = jax.random.split(key)
    color = like(images, jax.random.uniform(color_key, (len(images), 1, 1, 3)))
    return paste(boxes(box_key, images, share / 3, share), across_frames(color, images), images)
