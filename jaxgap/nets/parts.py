"""Small networks and functions that auxiliary losses are built from."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from jaxgap.core.runtime import on_cpu, once
from jaxgap.nets.encoders import convolve
from jaxgap.nets.heads import NORM_EPSILON, dense


def masked_mean(x: jax.Array, valid: jax.Array) -> jax.Array:
    return jnp.where(valid, x, 0).sum() / jnp.maximum(jnp.broadcast_to(valid, x.shape).sum(), 1)


def surprise(logits: jax.Array, valid: jax.Array | None = None) -> jax.Array:
    """For logits (..., queries, keys), each query's cross-entropy with its own key as the label.

    Keys that are not `valid` take no part; their own queries must be left out by the caller.
    """
    others = logits if valid is None else jnp.where(valid[..., None, :], logits, -1e30)
    return jax.nn.logsumexp(others, axis=-1) - jnp.diagonal(logits, axis1=-2, axis2=-1)


def info_nce(logits: jax.Array, valid: jax.Array | None = None) -> jax.Array:
    """The mean `surprise` of the `valid` queries."""
    return surprise(logits).mean() if valid is None else masked_mean(surprise(logits, valid), valid)


class Bilinear(nn.Module):
    """The logits q_i^T W k_j, for queries and keys (..., count, size)."""

    @nn.compact
    def __call__(self, queries: jax.Array, keys: jax.Array) -> jax.Array:
        shape = queries.shape[-1], keys.shape[-1]
        W = self.param("W", nn.initializers.normal(1 / math.sqrt(math.prod(shape))), shape)
        return queries @ W @ keys.swapaxes(-1, -2)


def unit(x: jax.Array) -> jax.Array:
    return x / optax.safe_norm(x, 1e-12, axis=-1, keepdims=True)


def cosine_distance(a: jax.Array, b: jax.Array) -> jax.Array:
    """2 - 2 cos, along the last axis."""
    return ((unit(a) - unit(b)) ** 2).sum(-1)


class Head(nn.Module):
    """Its inputs side by side, through one hidden layer with LayerNorm and ReLU.

    It serves as projector, predictor and latent dynamics. No sample affects another.
    """

    hidden_size: int
    outputs: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, *inputs: jax.Array) -> jax.Array:
        x = dense(self.hidden_size, self.dtype, "first")(jnp.concatenate(inputs, axis=-1))
        x = nn.LayerNorm(NORM_EPSILON, use_fast_variance=False, name="norm")(x.astype(jnp.float32))
        return dense(self.outputs, self.dtype, "second")(nn.relu(x)).astype(jnp.float32)


class NormedMlp(nn.Module):
    """Linear, BatchNorm, ReLU, linear. BatchNorm always uses the batch's own statistics."""

    size: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = dense(self.size, self.dtype, "first")(x).astype(jnp.float32)
        norm = nn.LayerNorm(NORM_EPSILON, reduction_axes=0, use_fast_variance=False, name="norm")
        return dense(self.size, self.dtype, "second")(nn.relu(norm(x))).astype(jnp.float32)


class Decoder(nn.Module):
    """A vector to an image's logits, by a linear map and three convolutions."""

    side: int
    outputs: int
    channels: int = 32
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        small = -(-self.side // 4)
        x = nn.Dense(small * small * self.channels, dtype=self.dtype, name="linear")(x)
        x = x.reshape(len(x), small, small, -1)
        for index, channels in enumerate((4 * self.channels, 2 * self.channels, self.outputs)):
            kernel = self.param(
                f"kernel{index}", nn.initializers.lecun_normal(), (3, 3, x.shape[-1], channels)
            )
            bias = self.param(f"bias{index}", nn.initializers.zeros, (channels,))
            padded = jnp.pad(nn.relu(x), ((0, 0), (1, 1), (1, 1), (0, 0)))
            x = convolve(padded, kernel.astype(self.dtype), 1, on_cpu()) + bias.astype(self.dtype)
            x = x.repeat(2, 1).repeat(2, 2) if index < 2 else x
        return x[:, : self.side, : self.side].astype(jnp.float32)


@jax.custom_vjp
def guided_relu(x: jax.Array) -> jax.Array:
    """ReLU for guided backpropagation: only positive gradients pass."""
    return nn.relu(x)


guided_relu.defvjp(lambda x: (nn.relu(x), x), lambda x, g: (jnp.where((x > 0) & (g > 0), g, 0),))


def top_share(scores: jax.Array, quantile: float) -> jax.Array:
    """Marks the non-negative float32 scores at or above their `quantile` along the last axis."""
    size = scores.shape[-1]
    wanted = size - math.ceil(quantile * (size - 1) - 1e-9)
    bits = once(jnp.abs(scores).view(jnp.int32))

    # Such floats sort as their bits do, so the threshold is found a bit at a time, with no sort.
    def refine(index: int, threshold: jax.Array) -> jax.Array:
        trial = threshold | 1 << 30 - index
        return jnp.where((bits >= trial).sum(-1, keepdims=True) >= wanted, trial, threshold)

    return bits >= jax.lax.fori_loop(0, 31, refine, jnp.zeros((*scores.shape[:-1], 1), jnp.int32))
