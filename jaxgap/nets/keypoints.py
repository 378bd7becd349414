"""Unsupervised keypoints, by the Transporter of Kulkarni et al. (2019)."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgap.core.runtime import once
from jaxgap.nets.pictures import Down, Up


def heat(logits: jax.Array, std: float) -> jax.Array:
    """(batch, h, w, 1): near one around each channel's expected position in [-1, 1]²."""
    count, side = logits.shape[:2]
    chance = nn.softmax(logits.reshape(count, side * side, -1), axis=1).reshape(logits.shape)
    at = jnp.linspace(-1, 1, side)[:, None]
    rows, columns = (
        jnp.exp(-0.5 * ((at - (chance.sum(axis) * at).sum(1, keepdims=True)) / std) ** 2)
        for axis in (2, 1)
    )
    return once((rows[:, :, None] * columns[:, None]).max(-1, keepdims=True))


class Transporter(nn.Module):
    """Rebuilds a target frame from a source frame's features, and its own only at its keypoints.

    It also returns the target's foreground: what its own features add to the picture.
    """

    channels: int
    keypoints: int = 24
    std: float = 0.1
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, source: jax.Array, target: jax.Array) -> tuple[jax.Array, jax.Array]:
        describe = Down(self.channels, self.channels, self.dtype, name="features")
        locate = Down(self.channels, self.keypoints, self.dtype, name="keypoints")
        up = Up(self.channels, 3, target.shape[1], self.dtype, name="up")
        here = heat(locate(target), self.std)
        own = here * describe(target)
        background = self.param("background", nn.initializers.zeros, own.shape[1:])
        rest = jax.lax.stop_gradient((1 - heat(locate(source), self.std)) * describe(source))
        without = background + (1 - here) * rest
        rebuilt = up(without + own)
        return rebuilt, rebuilt - up(without)
