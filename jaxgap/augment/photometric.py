"""Augmentations that change colours."""

import chex
import jax
import jax.numpy as jnp

from jaxgap.augment.geometric import windows
from jaxgap.augment.pixels import like, to_float
from jaxgap.core.runtime import once


def sigmoid_filter(images: jax.Array, kernels: jax.Array) -> jax.Array:
    """sigmoid(K * x) for each stack's own kernel (batch, 3, 3, in, out), replicating edges."""
    batch, height, width, _ = images.shape
    padded = windows(images, jnp.full((batch, 2), -1), height + 2, width + 2)
    # Channels go first, so that the sums run along rows of pixels.
    planes = once(to_float(padded).reshape(batch, -1, images.shape[-1]).swapaxes(1, 2))
    planes, kernels = planes.reshape(batch, -1, 3, height + 2, width + 2), once(kernels)
    filtered = sum(
        planes[:, :, c, None, y : y + height, x : x + width]
        * kernels[:, None, y, x, c, :, None, None]
        for y in range(3)
        for x in range(3)
        for c in range(3)
    )
    result = once(like(images, jax.nn.sigmoid(filtered)))
    return result.reshape(batch, -1, height * width).swapaxes(1, 2).reshape(images.shape)


def random_conv(key: jax.Array, images: jax.Array) -> jax.Array:
    """sigmoid(K * x), for a 3x3 RGB kernel K with standard normal entries (DMC-GB's form)."""
    chex.assert_rank(images, 4)
    return sigmoid_filter(images, jax.random.normal(key, (len(images), 3, 3, 3, 3)))
