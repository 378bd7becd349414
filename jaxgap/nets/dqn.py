"""DQN's network above the convolutions."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgap.core.runtime import once
from jaxgap.nets.encoders import Conv, rescaled
from jaxgap.nets.heads import Projection


class Noisy(nn.Module):
    """A linear layer with factorised noise of initial size `scale` (Fortunato et al., 2018)."""

    size: int
    scale: float
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, key: jax.Array | None = None) -> jax.Array:
        """Without a `key`, the mean weights. One draw serves the whole batch."""
        inputs = x.shape[-1]

        def affine(name: str, init: Any, x: jax.Array) -> jax.Array:
            layer = nn.Dense(
                self.size, True, self.dtype, kernel_init=init, bias_init=init, name=name
            )
            return layer(x).astype(jnp.float32)

        def uniform(key: jax.Array, shape: Any, dtype: Any) -> jax.Array:
            return jax.random.uniform(key, shape, dtype, -1, 1) / math.sqrt(inputs)

        y, spread = affine("mean", uniform, x), self.scale / math.sqrt(inputs)
        if not self.scale or (key is None and not self.is_initializing()):
            return y
        z = jax.random.normal(jax.random.key(0) if key is None else key, (inputs + self.size,))
        before, after = jnp.split(once(jnp.sign(z) * jnp.sqrt(abs(z))), [inputs])
        return y + after * affine("spread", nn.initializers.constant(spread), x * before)


class QNetwork(nn.Module):
    """Features to (..., actions, atoms): logits of a distribution, or with one atom, values.

    With `dueling`, half of the hidden layer gives the state's value and half the advantages. A
    `code_size` adds a projection that only auxiliary losses read.
    """

    action_size: int
    hidden_size: int
    atoms: int
    limit: float
    dueling: bool
    noise: float
    code_size: int
    dtype: Any = jnp.float32

    def setup(self) -> None:
        self.first = Noisy(self.hidden_size * (1 + self.dueling), self.noise, self.dtype)
        self.advantage = Noisy(self.action_size * self.atoms, self.noise, jnp.float32)
        self.value = Noisy(self.atoms, self.noise, jnp.float32)
        self.projection = Projection(self.code_size, self.dtype)

    @property
    def support(self) -> jax.Array:
        return jnp.linspace(-self.limit, self.limit, self.atoms)

    def project(self, features: jax.Array) -> jax.Array:
        return self.projection(features)

    def hidden(self, features: jax.Array) -> jax.Array:
        """The first layer without noise, before its ReLU."""
        return self.first(features)

    def head(self, hidden: jax.Array, keys: Any = (None, None)) -> jax.Array:
        own, shared = jnp.split(nn.relu(hidden), [self.hidden_size], axis=-1)
        x = self.advantage(own, keys[0]).reshape(*own.shape[:-1], self.action_size, self.atoms)
        if not self.dueling:
            return x
        return self.value(shared, keys[1])[..., None, :] + x - x.mean(-2, keepdims=True)

    @nn.nowrap
    def expected(self, outputs: jax.Array) -> jax.Array:
        """Q-values (..., actions)."""
        return outputs[..., 0] if self.atoms == 1 else (nn.softmax(outputs) * self.support).sum(-1)

    def __call__(self, features: jax.Array, key: jax.Array | None = None) -> jax.Array:
        if self.is_initializing() and self.code_size:
            self.project(features)
        first, *keys = (None,) * 3 if key is None else jax.random.split(key, 3)
        return self.head(self.first(features, first), keys)


class MapDynamics(nn.Module):
    """Maps (batch, h, w, channels) and one-hot actions to the next maps, rescaled to [0, 1]."""

    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, maps: jax.Array, actions: jax.Array) -> jax.Array:
        planes = jnp.broadcast_to(actions[:, None, None], (*maps.shape[:3], actions.shape[-1]))
        x = jnp.concatenate([maps, planes.astype(maps.dtype)], axis=-1)
        for name in ("first", "second"):
            x = nn.relu(Conv(maps.shape[-1], self.dtype, False, name=name)(x))
        return rescaled(x)
