"""Distributions over the last axis. Samples are functions of standard normal noise."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp


class Gaussian(NamedTuple):
    mean: jax.Array
    std: jax.Array

    def sample(self, noise: jax.Array) -> jax.Array:
        return self.mean + self.std * noise

    def log_prob(self, x: jax.Array) -> jax.Array:
        return jax.scipy.stats.norm.logpdf(x, self.mean, self.std).sum(-1)

    def entropy(self) -> jax.Array:
        return (jnp.log(self.std) + 0.5 * math.log(2 * math.pi * math.e)).sum(-1)

    def kl(self, other: "Gaussian") -> jax.Array:
        """KL(self || other)."""
        spread = (self.std**2 + (self.mean - other.mean) ** 2) / (2 * other.std**2)
        return (jnp.log(other.std / self.std) + spread - 0.5).sum(-1)


class Categorical(NamedTuple):
    """Over one-hot vectors, from normalised log-probabilities."""

    log_p: jax.Array

    @property
    def mean(self) -> jax.Array:
        return jnp.exp(self.log_p)

    def sample(self, noise: jax.Array | None) -> jax.Array:
        """By the Gumbel-max trick. Without noise, the likeliest."""
        gumbel = 0.0 if noise is None else -jnp.log(-jax.scipy.special.log_ndtr(noise))
        return greedy(self.log_p + gumbel)

    def log_prob(self, x: jax.Array) -> jax.Array:
        return (x * self.log_p).sum(-1)

    def entropy(self) -> jax.Array:
        return -self.log_prob(self.mean)

    def kl(self, other: "Categorical") -> jax.Array:
        """KL(self || other)."""
        return (self.mean * (self.log_p - other.log_p)).sum(-1)


def greedy(scores: jax.Array) -> jax.Array:
    """The one-hot vector of the largest score; NaN if any is."""
    chosen = jax.nn.one_hot(scores.argmax(-1), scores.shape[-1])
    return jnp.where(jnp.isnan(scores).any(-1, keepdims=True), jnp.nan, chosen)
