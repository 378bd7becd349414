"""SIM (Wu et al., 2022): DrQ whose embeddings of a clean and a strong view must correlate."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxgap.agents.method import Auxiliary, Batch, Context, Method, Reward, Views
from jaxgap.agents.methods.shared import NO_MAXIMA, head, with_curiosity
from jaxgap.agents.sac import Sac

_OFF_DIAGONAL = 5e-3


def redundancy(first: jax.Array, second: jax.Array) -> jax.Array:
    """How far the cross-correlation of two standardised embeddings is from the identity."""
    eye = jnp.eye(first.shape[1])
    errors = (first.T @ second / len(first) - eye) ** 2
    return (errors * jnp.where(eye, 1, _OFF_DIAGONAL)).sum()


def embeddings(key: jax.Array, images: jax.Array, context: Context) -> list[jax.Array]:
    pair = (
        head(context, "projector", context.encode(x)) for x in (images, context.strong(key, images))
    )
    return [(x - x.mean(0)) / jnp.sqrt(x.var(0) + 1e-5) for x in pair]


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    return redundancy(*embeddings(key, views.critic[0].images, context))


def reward(key: jax.Array, batch: Batch, views: Views, context: Context) -> tuple[jax.Array, Any]:
    """The bonus is for reaching observations whose two embeddings still differ."""
    clean, strong = embeddings(key, views.target[0].images, context)
    return with_curiosity(((clean - strong) ** 2).mean(1), batch, context)


METHOD = Method(
    Sac,
    auxiliary=Auxiliary.of(loss),
    reward=Reward(reward, NO_MAXIMA),
    settings={
        "augmentation": "shift",
        "strong_augmentation": "overlay",
        "auxiliary_learning_rate": 1e-4,
    },
)
