"""Small networks between frames and maps of a quarter of their side.

The layer next to the pixels exists once for each `domain`; the convolution is shared.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgap.core.runtime import on_cpu, once
from jaxgap.nets.encoders import convolve

CELL = 4
_LATENT_GAIN = (
    8  # Without it, unit noise drowns a fresh latent and the decoder learns to ignore it.
)


def cells(side: int) -> int:
    return -(-side // CELL)


class Conv(nn.Module):
    """A 3x3 convolution that keeps the size."""

    channels: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = 3, 3, x.shape[-1], self.channels
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape).astype(self.dtype)
        padded = jnp.pad(x.astype(self.dtype), ((0, 0), (1, 1), (1, 1), (0, 0)))
        bias = self.param("bias", nn.initializers.zeros, (self.channels,))
        return convolve(once(padded), kernel, 1, on_cpu()).astype(jnp.float32) + bias


class Down(nn.Module):
    """Images to maps: a linear map of each cell of 4x4 pixels, a ReLU and a convolution."""

    channels: int
    outputs: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, images: jax.Array, domain: Any = "") -> jax.Array:
        count, spare = cells(images.shape[1]), -images.shape[1] % CELL
        padded = jnp.pad(images - 0.5, ((0, 0), (0, spare), (0, spare), (0, 0)))
        tiles = padded.reshape(len(images), count, CELL, count, -1).swapaxes(2, 3)
        x = nn.Dense(self.channels, dtype=self.dtype, name=f"cell{domain}")(
            tiles.reshape(*tiles.shape[:3], -1)
        )
        return Conv(self.outputs, self.dtype, name="conv")(nn.relu(x))


class Up(nn.Module):
    """Maps to images: a convolution, a ReLU, and a transposed convolution of size and stride 4."""

    channels: int
    outputs: int
    side: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, maps: jax.Array, domain: Any = "") -> jax.Array:
        x = nn.relu(Conv(self.channels, self.dtype, name="conv")(maps))
        x = nn.Dense(CELL * CELL * self.outputs, dtype=self.dtype, name=f"cell{domain}")(x)
        side = CELL * maps.shape[1]
        images = x.reshape(*maps.shape[:3], CELL, -1).swapaxes(2, 3).reshape(len(x), side, side, -1)
        return once(images[:, : self.side, : self.side].astype(jnp.float32))


class Translator(nn.Module):
    """UNIT (Liu et al., 2017): two domains' autoencoders share a latent. Calling maps 1 to 0."""

    channels: int
    side: int
    dtype: Any = jnp.float32

    def setup(self) -> None:
        self.down = Down(self.channels, self.channels, self.dtype)
        self.up = Up(self.channels, 3, self.side, self.dtype)

    def encode(self, frames: jax.Array, domain: int) -> jax.Array:
        return _LATENT_GAIN * self.down(frames, domain)

    def decode(self, latent: jax.Array, domain: int) -> jax.Array:
        return self.up(latent / _LATENT_GAIN, domain) + 0.5

    def __call__(self, frames: jax.Array) -> jax.Array:
        if self.is_initializing():
            self.decode(self.encode(frames, 0), 1)
        return jnp.clip(self.decode(self.encode(frames, 1), 0), 0, 1)
