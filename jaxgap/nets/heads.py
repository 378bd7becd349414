"""The actor's and the critic's networks above the convolutions."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

NORM_EPSILON = 1e-5


def dense(size: int, dtype: Any, name: str) -> nn.Dense:
    return nn.Dense(size, kernel_init=nn.initializers.orthogonal(), dtype=dtype, name=name)


class Projection(nn.Module):
    """Linear, LayerNorm and, with `squash`, tanh."""

    size: int
    dtype: Any = jnp.float32
    squash: bool = True

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        x = dense(self.size, self.dtype, "linear")(features).astype(jnp.float32)
        x = nn.LayerNorm(epsilon=NORM_EPSILON, use_fast_variance=False, name="norm")(x)
        return jnp.tanh(x) if self.squash else x


class Mlp(nn.Module):
    """Two hidden ReLU layers and a linear output, returned as float32."""

    hidden_size: int
    outputs: int
    dtype: Any = jnp.float32
    activation: Callable[[jax.Array], jax.Array] = nn.relu

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for name in ("hidden0", "hidden1"):
            x = self.activation(dense(self.hidden_size, self.dtype, name)(x))
        return dense(self.outputs, self.dtype, "output")(x).astype(jnp.float32)


class Actor(nn.Module):
    """Features to the mean before its tanh, and if `gaussian`, a log deviation in [-10, 2]."""

    feature_size: int
    hidden_size: int
    action_size: int
    gaussian: bool = True
    dtype: Any = jnp.float32

    def setup(self) -> None:
        self.projection = Projection(self.feature_size, self.dtype)
        self.mlp = Mlp(self.hidden_size, (1 + self.gaussian) * self.action_size, self.dtype)

    def project(self, features: jax.Array) -> jax.Array:
        return self.projection(features)

    def head(self, projected: jax.Array) -> tuple[jax.Array, jax.Array | None]:
        mean, raw = jnp.split(self.mlp(projected), [self.action_size], axis=-1)
        return mean, -10 + 6 * (jnp.tanh(raw) + 1) if self.gaussian else None

    def raw(self, features: jax.Array) -> jax.Array:
        """The outputs before any squashing."""
        return self.mlp(self.project(features))

    def __call__(self, features: jax.Array) -> tuple[jax.Array, jax.Array | None]:
        return self.head(self.project(features))


class TwinCritic(nn.Module):
    """Features and actions to two Q-values, (2, batch), above one shared projection."""

    feature_size: int
    hidden_size: int
    dtype: Any = jnp.float32
    activation: Callable[[jax.Array], jax.Array] = nn.relu

    def setup(self) -> None:
        self.projection = Projection(self.feature_size, self.dtype)
        self.q1, self.q2 = (Mlp(self.hidden_size, 1, self.dtype, self.activation) for _ in range(2))

    def project(self, features: jax.Array) -> jax.Array:
        return self.projection(features)

    def __call__(self, features: jax.Array, actions: jax.Array) -> jax.Array:
        x = jnp.concatenate([self.project(features), actions], axis=-1)
        return jnp.stack([head(x)[..., 0] for head in (self.q1, self.q2)])
