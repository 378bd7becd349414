"""A value as a distribution over equal bins (HL-Gauss; Farebrother et al., 2024)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_SMOOTHING = 0.75  # The deviation of a target, in bins.
# Bins beyond each end of the range, so that a smoothed target at that end keeps its mean.
MARGIN = 2


class Bins(NamedTuple):
    """`size` bins whose centres cover the values from `lowest` to `highest`, and a margin."""

    size: int
    lowest: float
    highest: float

    @property
    def width(self) -> float:
        return (self.highest - self.lowest) / (self.size - 1 - 2 * MARGIN)

    @property
    def centres(self) -> np.ndarray:
        return (self.lowest + self.width * (np.arange(self.size) - MARGIN)).astype(np.float32)

    def mean(self, logits: jax.Array) -> jax.Array:
        """The expected value of logits (..., size)."""
        return jax.nn.softmax(logits) @ self.centres

    def smoothed(self, value: jax.Array) -> jax.Array:
        """Probabilities (..., size): a narrow Gaussian around each value."""
        centres = self.centres
        value = jnp.clip(value, centres[0], centres[-1])
        distance = (centres - value[..., None]) / (_SMOOTHING * self.width)
        density = jnp.exp(-0.5 * distance**2)
        return density / density.sum(-1, keepdims=True)

    def cross_entropy(self, logits: jax.Array, value: jax.Array) -> jax.Array:
        return -(self.smoothed(value) * jax.nn.log_softmax(logits)).sum(-1)
