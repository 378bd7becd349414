"""8-bit colours packed into one integer each, with room to add up four.

XLA's CPU kernels have one output, so a packed colour is one pass over the samples and not three.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jaxgap.render.vec import Vec

_SHIFTS = (0, 10, 20)
_ONES = sum(1 << shift for shift in _SHIFTS)


def pack(color: Vec, top: int = 255) -> jax.Array:
    """Clips a colour to [0, 1] and rounds it to levels up to `top`. Only 255 can be added."""
    # From 2**23 a float counts in ones, so its lowest bits are the level. A cast costs far more.
    rounded = color.clip(0.0, 1.0) * top + 2**23
    r, g, b = (c.astype(jnp.float32).view(jnp.int32) & top for c in rounded)
    return r | g << _SHIFTS[1] | b << _SHIFTS[2]


def unpack(packed: jax.Array, top: int = 255) -> Vec:
    return Vec(*((packed >> shift & top).astype(jnp.float32) * (1 / top) for shift in _SHIFTS))


def add(colors: Sequence[jax.Array]) -> jax.Array:
    """The sum, which saturates at white."""

    def saturating(a: jax.Array, b: jax.Array) -> jax.Array:
        over = (a + b) >> 8 & _ONES
        return (a + b | over * 255) & _ONES * 255

    return functools.reduce(saturating, colors)


def mean(samples: Sequence[jax.Array]) -> jax.Array:
    """Of one, two or four samples, rounded."""
    count = len(samples)
    return sum(samples, jnp.int32(count // 2 * _ONES)) >> count // 2 & _ONES * 255


def to_bytes(packed: jax.Array) -> jax.Array:
    """uint8, with a last axis for red, green and blue."""
    return jnp.stack([(packed >> shift).astype(jnp.uint8) for shift in _SHIFTS], axis=-1)
