"""The actor's and the critic's networks above the convolutions."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgap.nets.bins import Bins

NORM_EPSILON = 1e-5


def dense(size: int, dtype: Any, name: str) -> nn.Dense:
    return nn.Dense(size, kernel_init=nn.initializers.orthogonal(), dtype=dtype, name=name)


def layer_norm(x: jax.Array, name: str) -> jax.Array:
    """Always in float32."""
    norm = nn.LayerNorm(epsilon=NORM_EPSILON, use_fast_variance=False, name=name)
    return norm(x.astype(jnp.float32))


class Projection(nn.Module):
    """Linear, LayerNorm and, with `squash`, tanh."""

    size: int
    dtype: Any = jnp.float32
    squash: bool = True

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        x = layer_norm(dense(self.size, self.dtype, "linear")(features), "norm")
        return jnp.tanh(x) if self.squash else x


class Mlp(nn.Module):
    """Two hidden ReLU layers, if `normed` with LayerNorm, and a linear output in float32."""

    hidden_size: int
    outputs: int
    dtype: Any = jnp.float32
    activation: Callable[[jax.Array], jax.Array] = nn.relu
    normed: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for index in range(2):
            x = dense(self.hidden_size, self.dtype, f"hidden{index}")(x)
            x = self.activation(layer_norm(x, f"norm{index}") if self.normed else x)
        # In bfloat16, Q-values above 256 would lie on a grid of 2.
        return dense(self.outputs, jnp.float32, "output")(x)


class Actor(nn.Module):
    """Features to the mean before its tanh, and if `gaussian`, a log deviation in [-10, 2]."""

    feature_size: int
    hidden_size: int
    action_size: int
    gaussian: bool = True
    dtype: Any = jnp.float32
    normed: bool = False

    def setup(self) -> None:
        self.projection = Projection(self.feature_size, self.dtype)
        outputs = (1 + self.gaussian) * self.action_size
        self.mlp = Mlp(self.hidden_size, outputs, self.dtype, normed=self.normed)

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
    """Features and actions to two Q-values, (2, batch), above one shared projection.

    With `bins`, each head gives a distribution over them, and its Q-value is the mean.
    """

    feature_size: int
    hidden_size: int
    dtype: Any = jnp.float32
    activation: Callable[[jax.Array], jax.Array] = nn.relu
    normed: bool = False
    bins: Bins | None = None

    def setup(self) -> None:
        self.projection = Projection(self.feature_size, self.dtype)
        outputs = self.bins.size if self.bins else 1
        self.q1, self.q2 = (
            Mlp(self.hidden_size, outputs, self.dtype, self.activation, self.normed)
            for _ in range(2)
        )

    def project(self, features: jax.Array) -> jax.Array:
        return self.projection(features)

    def outputs(self, features: jax.Array, actions: jax.Array) -> jax.Array:
        """(2, batch, 1), or the logits (2, batch, bins)."""
        x = jnp.concatenate([self.project(features), actions], axis=-1)
        return jnp.stack([self.q1(x), self.q2(x)])

    @nn.nowrap
    def values(self, outputs: jax.Array) -> jax.Array:
        return self.bins.mean(outputs) if self.bins else outputs[..., 0]

    @nn.nowrap
    def errors(self, outputs: jax.Array, target: jax.Array) -> jax.Array:
        """Each head's loss (2, batch): the squared error, or the cross-entropy over the bins."""
        if self.bins:
            return self.bins.cross_entropy(outputs, target)
        return (self.values(outputs) - target) ** 2

    def __call__(self, features: jax.Array, actions: jax.Array) -> jax.Array:
        return self.values(self.outputs(features, actions))
