"""Augmentations that change the supervision together with the observations."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxgap.augment.pixels import to_float, within
from jaxgap.core.runtime import once


class Mixture(NamedTuple):
    """Each sample's `partner` in the batch, and the `weight` that it keeps for itself."""

    partner: jax.Array
    weight: jax.Array

    def blend(self, tree: Any) -> Any:
        """Interpolates observations, returns or targets. uint8 images become floats in [0, 1]."""

        def blended(x: jax.Array) -> jax.Array:
            x, weight = jnp.asarray(x), self.weight.reshape(-1, *[1] * (x.ndim - 1))
            return weight * to_float(x) + (1 - weight) * to_float(once(x[self.partner]))

        return jax.tree.map(blended, tree)

    def heavier(self, tree: Any) -> Any:
        """Takes what cannot be interpolated, such as actions, from the sample that weighs more."""
        source = jnp.where(self.weight >= 0.5, jnp.arange(len(self.partner)), self.partner)
        return jax.tree.map(lambda x: jnp.asarray(x)[source], tree)


def mixreg(key: jax.Array, batch_size: int, alpha: float = 0.2) -> Mixture:
    """MixReg's draw (Wang et al., 2020): shuffled partners, and weights from Beta(alpha, alpha)."""
    within("mixreg", 1e-3, 1e3, alpha=alpha)
    partner_key, weight_key = jax.random.split(key)
    weight = jax.random.beta(weight_key, alpha, alpha, (batch_size,))
    return Mixture(jax.random.permutation(partner_key, batch_size), weight)
