"""Running means and variances, which put sensors of different units on one scale."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

_MEMORY = 1000  # Batches.
_VARIANCE_FLOOR = 1e-4
Moments = dict[str, jax.Array]


def no_moments(size: int) -> Moments:
    return {"count": jnp.zeros(()), "mean": jnp.zeros(size), "square": jnp.ones(size)}


def updated(moments: Moments, batch: jax.Array) -> Moments:
    """The plain average of the first batches (batch, size), and later a moving one."""
    count = jnp.minimum(moments["count"] + 1, _MEMORY)
    mean, square = moments["mean"], moments["square"]
    return {
        "count": count,
        "mean": mean + (batch.mean(0) - mean) / count,
        "square": square + ((batch**2).mean(0) - square) / count,
    }


def standardized(moments: Moments, vectors: jax.Array) -> jax.Array:
    variance = jnp.maximum(moments["square"] - moments["mean"] ** 2, 0.0)
    return (vectors - moments["mean"]) * jax.lax.rsqrt(variance + _VARIANCE_FLOOR)


class Standardize(nn.Module):
    """The encoder of an agent that observes a vector. It never uses a batch's own moments."""

    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, vectors: jax.Array) -> jax.Array:
        moments = self.variable("batch_stats", "moments", no_moments, vectors.shape[-1])
        result = standardized(moments.value, vectors)
        if not self.is_initializing():
            moments.value = updated(moments.value, vectors)
        return result
