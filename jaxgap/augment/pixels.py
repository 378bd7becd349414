"""The two ranges that images come in."""

from typing import Any

import jax
import jax.numpy as jnp


def to_float(images: jax.Array, dtype: Any = jnp.float32) -> jax.Array:
    """Images in [0, 1], whether they came as uint8 or as floats."""
    return (images * (1 / 255) if images.dtype == jnp.uint8 else images).astype(dtype)


def like(original: jax.Array, images: jax.Array) -> jax.Array:
    """Float `images` in [0, 1], in the dtype and range of `original`."""
    return (jnp.round(images * 255) if original.dtype == jnp.uint8 else images).astype(
        original.dtype
    )
