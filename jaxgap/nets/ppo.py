"""PPO's networks above the convolutions."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgap.nets.distributions import Categorical, Gaussian
from jaxgap.nets.heads import dense


class Hidden(nn.Module):
    """The layer that both heads share."""

    size: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        init = nn.initializers.orthogonal(math.sqrt(2))
        linear = nn.Dense(self.size, kernel_init=init, dtype=self.dtype, name="linear")
        return nn.relu(linear(x)).astype(jnp.float32)


class Chooser(nn.Module):
    """A softmax, or a Gaussian about a tanh whose deviation does not depend on the state."""

    action_size: int
    discrete: bool

    @nn.compact
    def __call__(self, features: jax.Array) -> Categorical | Gaussian:
        init = nn.initializers.orthogonal(0.01)
        x = nn.Dense(self.action_size, kernel_init=init, name="linear")(features)
        if self.discrete:
            return Categorical(nn.log_softmax(x))
        log_std = self.param("log_std", nn.initializers.constant(-0.5), (self.action_size,))
        return Gaussian(jnp.tanh(x), jnp.broadcast_to(jnp.exp(log_std), x.shape))


class Value(nn.Module):
    def project(self, features: jax.Array) -> jax.Array:
        return features

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        return dense(1, jnp.float32, "linear")(features)[..., 0]
