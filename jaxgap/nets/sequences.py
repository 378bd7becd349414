"""Networks over (windows, steps, features)."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.nets.distributions import Gaussian
from jaxgap.nets.heads import NORM_EPSILON, Projection, dense


def positions(length: int, size: int) -> np.ndarray:
    """Sinusoidal position codes (length, size)."""
    column = np.arange(size)
    angle = np.arange(length)[:, None] / 10_000 ** (column // 2 * 2 / size)
    return np.where(column % 2, np.cos(angle), np.sin(angle)).astype(np.float32)


class Transformer(nn.Module):
    """Bidirectional pre-norm blocks with one head. Only `valid` tokens are attended to."""

    depth: int

    @nn.compact
    def __call__(self, x: jax.Array, valid: jax.Array) -> jax.Array:
        size = x.shape[-1]
        for i in range(self.depth):
            normed = nn.LayerNorm(NORM_EPSILON, name=f"before_attention{i}")(x)
            q, k, v = jnp.split(nn.Dense(3 * size, name=f"qkv{i}")(normed), 3, axis=-1)
            weights = nn.softmax(q @ k.swapaxes(1, 2) / size**0.5, where=valid[:, None])
            x += nn.Dense(size, name=f"attended{i}")(weights @ v)
            normed = nn.LayerNorm(NORM_EPSILON, name=f"before_mlp{i}")(x)
            hidden = nn.relu(nn.Dense(2 * size, name=f"hidden{i}")(normed))
            x += nn.Dense(size, name=f"output{i}")(hidden)
        return x


class Gru(nn.Module):
    """Stacked GRUs from a zero state; the output at a step depends on no later one."""

    size: int
    depth: int = 2

    @nn.compact
    def __call__(self, x: jax.Array) -> Any:
        for i in range(self.depth):
            x = nn.RNN(nn.GRUCell(self.size, name=f"gru{i}"))(x)  # type: ignore[assignment]
        return x


class Beliefs(NamedTuple):
    """The deterministic and the stochastic state side by side, and the latter's distributions."""

    state: jax.Array
    posterior: Gaussian
    prior: Gaussian


class _Step(nn.Module):
    deterministic: int

    @nn.compact
    def __call__(self, state: jax.Array, inputs: Any) -> tuple[jax.Array, Beliefs]:
        (seen, action, noise, kept), size = inputs, self.deterministic
        state = jnp.where(kept[:, None], state, 0.0)

        def hidden(name: str, *parts: jax.Array) -> jax.Array:
            return nn.elu(dense(size, jnp.float32, name)(jnp.concatenate(parts, -1)))

        def gaussian(name: str, *parts: jax.Array) -> Gaussian:
            out = dense(2 * noise.shape[-1], jnp.float32, name)(hidden(f"{name}_hidden", *parts))
            mean, raw = jnp.split(out, 2, axis=-1)
            return Gaussian(mean, nn.softplus(raw) + 0.1)

        moved = hidden("input", state[:, size:], action)
        memory, _ = nn.GRUCell(size, name="gru")(state[:, :size], moved)
        posterior = gaussian("posterior", memory, seen)
        state = jnp.concatenate([memory, posterior.mean + posterior.std * noise], -1)
        return state, Beliefs(state, posterior, gaussian("prior", memory))


class StateSpace(nn.Module):
    """A recurrent state-space model (Hafner et al., 2019), fed features and the actions before.

    It forgets all that came before a step that is not `kept`.
    """

    deterministic: int
    embedding: int
    stochastic: int = 30
    dtype: Any = jnp.float32

    @property
    def size(self) -> int:
        return self.deterministic + self.stochastic

    @nn.compact
    def __call__(
        self,
        features: jax.Array,
        actions: jax.Array,
        start: Any = None,
        key: Any = None,
        kept: Any = None,
    ) -> Beliefs:
        seen = Projection(self.embedding, self.dtype, squash=False, name="embedding")(features)
        shape = *features.shape[:2], self.stochastic
        noise = jnp.zeros(shape) if key is None else jax.random.normal(key, shape)
        start = jnp.zeros((len(features), self.size)) if start is None else start
        kept = jnp.ones(shape[:2], bool) if kept is None else kept
        scanned = nn.scan(
            _Step, variable_broadcast="params", split_rngs={"params": False}, in_axes=1, out_axes=1
        )
        return scanned(self.deterministic, name="step")(start, (seen, actions, noise, kept))[1]
