"""The ranges and layouts that images come in."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import once


def to_float(images: jax.Array, dtype: Any = jnp.float32) -> jax.Array:
    """Images in [0, 1], whether they came as uint8 or as floats."""
    return (images * (1 / 255) if images.dtype == jnp.uint8 else images).astype(dtype)


def like(original: jax.Array, images: jax.Array) -> jax.Array:
    """Float `images` in the dtype and range of `original`. Only uint8 is clipped."""
    if original.dtype == jnp.uint8:
        # From 2^23 on, floats are whole numbers, so the sum rounds into the low bits. XLA's own
        # rounding and conversion take five times as long on CPU.
        images = (jnp.clip(images.astype(jnp.float32), 0, 1) * 255 + 2**23).view(jnp.int32)
    return images.astype(original.dtype)


def frame_count(images: jax.Array) -> int:
    if images.shape[-1] % 3:
        raise JaxgapError(
            f"Colours need RGB frames on the last axis, not {images.shape}. For grey frames, "
            "choose augmentations that leave colours alone."
        )
    return images.shape[-1] // 3


def across_frames(layer: jax.Array, images: jax.Array) -> jax.Array:
    """An RGB `layer`, repeated for each frame of the stacks."""
    return once(jnp.concatenate([once(layer)] * frame_count(images), axis=-1))


def with_layer(mix: Callable[..., jax.Array], images: jax.Array, layer: jax.Array) -> jax.Array:
    """`mix(frame, layer)` in floats, for each frame of a stack and that stack's one RGB layer."""
    frames = to_float(images).reshape(-1, frame_count(images), 3)
    mixed = mix(frames, once(to_float(layer).reshape(-1, 1, 3)))
    return once(like(images, mixed)).reshape(images.shape)


def to_planes(images: jax.Array) -> jax.Array:
    """Floats (batch, frames, 3, H, W), in which arithmetic runs along rows of pixels."""
    batch, height, width, channels = images.shape
    planes = once(jnp.reshape(images, (batch, -1, channels)).swapaxes(1, 2))
    return to_float(planes).reshape(batch, frame_count(images), 3, height, width)


def from_planes(original: jax.Array, planes: jax.Array) -> jax.Array:
    flat = once(like(original, planes)).reshape(len(planes), original.shape[-1], -1)
    return flat.swapaxes(1, 2).reshape(original.shape)


def within(name: str, lo: float = 0.0, hi: float = 1.0, **arguments: float) -> None:
    """Refuses a parameter outside its range. A traced one is not checked."""
    for key, value in arguments.items():
        if not isinstance(value, jax.Array) and not lo <= value <= hi:
            raise JaxgapError(
                f"The {key} of {name} must be between {lo:g} and {hi:g}, not {value}."
            )
