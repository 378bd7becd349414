"""IMPALA's encoder (Espeholt et al., 2018), as Procgen's agents have it."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgap.nets.encoders import Conv, Hook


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
            x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
            for block in "ab":
                inner = Conv(width, self.dtype, name=f"stack{stack}{block}1")(nn.relu(x))
                x += Conv(width, self.dtype, name=f"stack{stack}{block}2")(nn.relu(inner))
            x = x if hook is None else hook(stack, x)
        return nn.relu(x)
