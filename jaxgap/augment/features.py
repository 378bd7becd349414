"""Augmentations of feature maps (batch, h, w, channels) and of codes (batch, size)."""

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.augment.pixels import like, to_float, within
from jaxgap.core.runtime import once

_MOVES = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])


def mixstyle(key: jax.Array, maps: jax.Array, alpha: float = 0.3) -> jax.Array:
    """Gives each channel a blend of its own mean and deviation and a partner's (Zhou et al.)."""
    chex.assert_rank(maps, 4)
    within("mixstyle", 1e-3, 1e3, alpha=alpha)
    x, (weight_key, partner_key) = to_float(maps), jax.random.split(key)
    weight = jax.random.beta(weight_key, alpha, alpha, (len(x), 1, 1, 1))
    partner = jax.random.permutation(partner_key, len(x))
    mean, variance = x.mean((1, 2), keepdims=True), x.var((1, 2), keepdims=True)
    own = jax.lax.stop_gradient(jnp.stack([mean, jnp.sqrt(variance + 1e-6)]))
    own, mixed = once((own, weight * own + (1 - weight) * own[:, partner]))
    return like(maps, (x - own[0]) * (mixed[1] / own[1]) + mixed[0])


def clop(key: jax.Array, maps: jax.Array, probability: float = 0.6) -> jax.Array:
    """Visits the positions in random order, and may swap each with a neighbour (Bertoin et al.).

    One permutation serves the whole batch. A swap across the border is skipped.
    """
    chex.assert_rank(maps, 4)
    within("clop", probability=probability)
    (height, width), keys = maps.shape[1:3], jax.random.split(key, 3)
    visited = jax.random.permutation(keys[0], height * width)
    move = jax.random.choice(keys[1], _MOVES, visited.shape)
    move *= jax.random.uniform(keys[2], (len(visited), 1)) < probability
    row = jnp.clip(visited // width + move[:, 0], 0, height - 1)
    other = row * width + jnp.clip(visited % width + move[:, 1], 0, width - 1)
    order, _ = jax.lax.scan(
        lambda order, pair: (order.at[pair].set(order[pair[::-1]]), None),
        jnp.arange(height * width),
        jnp.stack([visited, other], axis=1),
    )
    return jnp.asarray(maps).reshape(len(maps), len(order), -1)[:, order].reshape(maps.shape)


def latent_noise(key: jax.Array, codes: jax.Array, std: float = 0.1) -> jax.Array:
    """Adds Gaussian noise to an autoencoder's codes, before they are decoded."""
    return codes + std * jax.random.normal(key, codes.shape, codes.dtype)


def latent_interpolation(key: jax.Array, codes: jax.Array, reach: float = 0.5) -> jax.Array:
    """Moves each code up to `reach` of the way to its nearest neighbour in the batch."""
    chex.assert_rank(codes, 2)
    apart = ((codes[:, None] - codes) ** 2).sum(-1)
    nearest = jnp.where(jnp.eye(len(codes), dtype=bool), jnp.inf, apart).argmin(1)
    share = reach * jax.random.uniform(key, (len(codes), 1), codes.dtype)
    return codes + share * (jnp.asarray(codes)[nearest] - codes)
