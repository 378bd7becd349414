"""Convolutional encoders: float images in [0, 1] to feature maps."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import once

_GAIN = math.sqrt(2)
_LAYOUT = "NHWC", "HWIO", "NHWC"


class Layer(NamedTuple):
    channels: int
    kernel: int
    stride: int


class Hook(NamedTuple):
    """A random `change` to the maps after `span` layers from `layer` on, counted from 1.

    Layer 0 is the encoder's output.
    """

    layer: int
    change: Callable[[jax.Array, jax.Array], jax.Array]
    key: jax.Array
    span: int = 1

    def __call__(self, layer: int, maps: jax.Array) -> jax.Array:
        if not 0 <= (later := layer - self.layer) < self.span:
            return maps
        return self.change(jax.random.fold_in(self.key, later) if later else self.key, maps)


def _centre_tap(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    middle = shape[0] // 2
    return (
        jnp.zeros(shape).at[middle, middle].set(nn.initializers.orthogonal(_GAIN)(key, shape[2:]))
    )


def _products_first(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """At stride 1, adds shifted products. With few outputs, it moves less data than patches do."""
    size, _, inputs, _ = kernel.shape
    rows, columns = (side - size + 1 for side in x.shape[1:3])
    flat = x.reshape(-1, inputs) @ jnp.moveaxis(kernel, 2, 0).reshape(inputs, -1)
    taps = jnp.split(flat.reshape(*x.shape[:3], -1), size * size, axis=-1)
    shifted = (
        tap[:, i : i + rows, j : j + columns]
        for tap, (i, j) in zip(taps, np.ndindex(size, size), strict=True)
    )
    return functools.reduce(jnp.add, shifted)


def _as_matmul(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """An unpadded convolution as patches times a matrix, which XLA runs much faster on CPU."""
    size, (batch, height, width, _) = len(kernel), x.shape
    rows, columns = ((side - size) // stride + 1 for side in (height, width))
    if stride > 1 and size % stride == 0:
        # With each tile of pixels as one, the stride is 1, and the gradient has few pieces to add.
        size, outputs = size // stride, kernel.shape[-1]
        x = x[:, : (rows + size - 1) * stride, : (columns + size - 1) * stride]
        lines = x.reshape(batch, rows + size - 1, stride, columns + size - 1, -1)
        kernel = kernel.reshape(size, stride, size, -1, outputs).swapaxes(1, 2)
        x, stride = jnp.concatenate(jnp.unstack(lines, axis=2), axis=-1), 1
        if size > 1 and x.shape[-1] > outputs:
            return _products_first(x, kernel.reshape(size, size, -1, outputs))
    reach = (rows - 1) * stride + 1, (columns - 1) * stride + 1
    taps = [
        jax.lax.slice(
            x, (0, i, j, 0), (batch, i + reach[0], j + reach[1], x.shape[3]), (1, stride, stride, 1)
        )
        for i in range(size)
        for j in range(size)
    ]
    patches = jnp.concatenate(taps, axis=-1)
    flat = patches.reshape(batch * rows * columns, -1) @ kernel.reshape(-1, kernel.shape[-1])
    return flat.reshape(batch, rows, columns, -1)


def convolve(x: jax.Array, kernel: jax.Array, stride: int, as_matmul: bool) -> jax.Array:
    if as_matmul:
        return _as_matmul(x, kernel, stride)
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, "VALID", None, None, _LAYOUT)


class Conv(nn.Module):
    """A 3x3 convolution that keeps the size, padding with zeros."""

    channels: int
    dtype: Any = jnp.float32
    as_matmul: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape, x = (3, 3, x.shape[-1], self.channels), x.astype(self.dtype)
        kernel = self.param("kernel", nn.initializers.glorot_uniform(), shape).astype(self.dtype)
        bias = self.param("bias", nn.initializers.zeros, (self.channels,)).astype(self.dtype)
        if self.as_matmul:
            return _as_matmul(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), kernel, 1) + bias
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, _LAYOUT) + bias


def rescaled(maps: jax.Array) -> jax.Array:
    """Each sample's maps, stretched to fill [0, 1]."""
    lo, hi = (extreme(maps, (-3, -2, -1), keepdims=True) for extreme in (jnp.min, jnp.max))
    return (maps - lo) / (hi - lo + 1e-5)


def split_frames(images: jax.Array) -> jax.Array:
    """Stacks (batch, H, W, 3 * frames) as single frames (batch * frames, H, W, 3)."""
    frames = jnp.stack(jnp.split(images, images.shape[-1] // 3, axis=-1), axis=1)
    return once(frames.reshape(-1, *frames.shape[2:]))


def join_frames(frames: jax.Array, batch: int) -> jax.Array:
    """Undoes `split_frames`, for any number of channels."""
    stacks = frames.reshape(batch, -1, *frames.shape[1:])
    return jnp.concatenate(list(stacks.swapaxes(0, 1)), axis=-1)


class ConvEncoder(nn.Module):
    """Unpadded convolutions with ReLU between them: (batch, H, W, C) to (batch, h, w, channels).

    Attributes:
      offset: subtracted from the input.
      final_relu: whether the last layer has a ReLU too.
      centre_tap: start with an orthogonal centre tap and zeros around it, as DMC-GB does.
      as_matmul: compute each layer as a matrix product.
      per_frame: how many of the first layers see each frame alone, with shared weights.
    """

    layers: tuple[Layer, ...]
    offset: float = 0.5
    final_relu: bool = True
    centre_tap: bool = False
    as_matmul: bool = False
    per_frame: int = 0
    dtype: Any = jnp.float32
    activation: Callable[[jax.Array], jax.Array] = nn.relu

    @nn.compact
    def __call__(self, images: jax.Array, hook: Hook | None = None) -> jax.Array:
        # As a matrix product, a block-diagonal kernel costs less than splitting the stacks does.
        splits = self.per_frame and not self.as_matmul
        x = ((split_frames(images) if splits else images) - self.offset).astype(self.dtype)
        init = _centre_tap if self.centre_tap else nn.initializers.orthogonal(_GAIN)
        for index, (channels, size, stride) in enumerate(self.layers):
            if min(x.shape[1:3]) < size:
                raise JaxgapError(
                    f"Images of {images.shape[1]} pixels are too small for this encoder. "
                    "Raise image_size, or set encoder=small."
                )

            blocks = images.shape[-1] // 3 if index < self.per_frame and not splits else 1
            shape = size, size, x.shape[-1] // blocks, channels
            kernel = self.param(f"kernel{index}", init, shape)
            bias = self.param(f"bias{index}", nn.initializers.zeros, (channels,))
            if blocks > 1:
                kernel, bias = jnp.kron(jnp.eye(blocks), kernel), jnp.tile(bias, blocks)
            x = convolve(x, kernel.astype(self.dtype), stride, self.as_matmul) + bias.astype(
                self.dtype
            )
            if self.final_relu or index < len(self.layers) - 1:
                x = self.activation(x)
            if splits and index + 1 == self.per_frame:
                x = join_frames(x, len(images))
            x = x if hook is None else hook(index + 1, x)
        return x

    @property
    def depth(self) -> int:
        return len(self.layers)

    @nn.nowrap
    def split(self, depth: int) -> tuple["ConvEncoder", "ConvEncoder"]:
        """The first `depth` layers, which read the same parameters, and a copy of the rest."""
        head = self.clone(layers=self.layers[:depth], final_relu=True)
        return head, self.clone(layers=self.layers[depth:], offset=0.0, per_frame=0)


class Unchanged(nn.Module):
    """The encoder of an agent that observes a vector."""

    dtype: Any = jnp.float32

    def __call__(self, vectors: jax.Array) -> jax.Array:
        return vectors


def _stack(depth: int) -> tuple[Layer, ...]:
    return Layer(32, 3, 2), *[Layer(32, 3, 1)] * (depth - 1)


DMCGB = functools.partial(ConvEncoder, _stack(11), offset=0.0, final_relu=False, centre_tap=True)
DRQV2 = functools.partial(ConvEncoder, _stack(4))
SMALL = functools.partial(ConvEncoder, (Layer(32, 4, 4), Layer(32, 4, 2)), as_matmul=True)
NATURE = functools.partial(
    ConvEncoder, (Layer(32, 8, 4), Layer(64, 4, 2), Layer(64, 3, 1)), offset=0.0
)
DER = functools.partial(ConvEncoder, (Layer(32, 5, 5), Layer(64, 5, 5)), offset=0.0, as_matmul=True)
SIMGRL = functools.partial(
    ConvEncoder,
    (Layer(16, 3, 2), *[Layer(16, 3, 1)] * 2, *[Layer(32, 3, 1)] * 8),
    offset=0.0,
    final_relu=False,
    centre_tap=True,
    per_frame=3,
)
SIMGRL_SMALL = functools.partial(
    ConvEncoder, (Layer(16, 4, 4), Layer(32, 4, 2)), as_matmul=True, per_frame=1
)
STUDENT = functools.partial(ConvEncoder, (Layer(32, 4, 4), Layer(32, 2, 2)), as_matmul=True)
