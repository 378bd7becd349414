"""IMPALA's encoder (Espeholt et al., 2018), as Procgen's agents have it."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgap.core.runtime import once
from jaxgap.nets.encoders import Conv, Hook


def pooled(x: jax.Array) -> jax.Array:
    """A padded 3x3 max pool of stride 2. XLA's own has a gradient that is slow on CPU."""
    for axis in (1, 2):
        count, sides = -(-x.shape[axis] // 2), [(int(i == axis),) * 2 for i in range(4)]
        x = jnp.pad(x, sides, constant_values=-jnp.inf)
        a, b, c = (jax.lax.slice_in_dim(x, i, i + 2 * count - 1, 2, axis) for i in range(3))
        x = once(jnp.maximum(jnp.maximum(a, b), c))
    return x


class Impala(nn.Module):
    """Stacks of a convolution, a max pool and two residual blocks. A hook's layer is a stack."""

    channels: tuple[int, ...] = (16, 32, 32)
    dtype: Any = jnp.float32

    @property
    def depth(self) -> int:
        return len(self.channels)

    @nn.compact
    def __call__(self, x: jax.Array, hook: Hook | None = None) -> jax.Array:
        for stack, width in enumerate(self.channels, start=1):
            x = Conv(width, self.dtype, name=f"stack{stack}")(x)
            x = pooled(x)
            for block in "ab":
                inner = Conv(width, self.dtype, name=f"stack{stack}{block}1")(nn.relu(x))
                x += Conv(width, self.dtype, name=f"stack{stack}{block}2")(nn.relu(inner))
            x = x if hook is None else hook(stack, x)
        return nn.relu(x)
