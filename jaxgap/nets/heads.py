"""The actor's and the critic's networks above the convolutions."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

NORM_EPSILON = 1e-5


def _dense(size: int, dtype: Any, name: str) -> nn.Dense:
    return nn.Dense(size, kernel_init=nn.initializers.orthogonal(), dtype=dtype, name=name)


class Projection(nn.Module):
    """Linear, LayerNorm, tanh."""

    size: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        x = _dense(self.size, self.dtype, "linear")(features).astype(jnp.float32)
        return jnp.tanh(nn.LayerNorm(epsilon=NORM_EPSILON, use_fast_variance=False, name="norm")(x))


class Mlp(nn.Module):
    """Two hidden ReLU layers and a linear output, returned as float32."""

    hidden_size: int
    outputs: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for name in ("hidden0", "hidden1"):
            x = nn.relu(_dense(self.hidden_size, self.dtype, name)(x))
        return _dense(self.outputs, self.dtype, "output")(x).astype(jnp.float32)


class GaussianActor(nn.Module):
    """Conv features to the mean and log standard deviation, in [-10, 2], before the tanh."""

    feature_size: int
    hidden_size: int
    action_size: int
    dtype: Any = jnp.float32

    def setup(self) -> None:
        self.projection = Projection(self.feature_size, self.dtype)
        self.mlp = Mlp(self.hidden_size, 2 * self.action_size, self.dtype)

    def project(self, features: jax.Array) -> jax.Array:
        return self.projection(features)

    def head(self, projected: jax.Array) -> tuple[jax.Array, jax.Array]:
        mean, raw = jnp.split(self.mlp(projected), 2, axis=-1)
        return mean, -10 + 6 * (jnp.tanh(raw) + 1)

    def __call__(self, features: jax.Array) -> tuple[jax.Array, jax.Array]:
        return self.head(self.project(features))


class TwinCritic(nn.Module):
    """Conv features and actions to two Q-values, (2, batch), above one shared projection."""

    feature_size: int
    hidden_size: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, features: jax.Array, actions: jax.Array) -> jax.Array:
        projected = Projection(self.feature_size, self.dtype, name="projection")(features)
        x = jnp.concatenate([projected, actions], axis=-1)
        heads = (Mlp(self.hidden_size, 1, self.dtype, name=name) for name in ("q1", "q2"))
        return jnp.stack([head(x)[..., 0] for head in heads])
