"""CCLF (Sun et al., 2022): CURL that learns most from views and transitions that surprise it."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxgap.agents.dqn import Dqn
from jaxgap.agents.method import CODE, Auxiliary, Batch, Context, Layer, Method, Reward, View, Views
from jaxgap.agents.methods.dqn import contrastive
from jaxgap.agents.methods.shared import NO_MAXIMA, sac_ae_networks, with_curiosity
from jaxgap.agents.sac import Sac
from jaxgap.core.settings import cropped
from jaxgap.nets.parts import Bilinear, surprise

_CROPS, _PRIORITY_RATE = 5, 0.01


def mismatch(context: Context, queries: jax.Array, images: jax.Array) -> jax.Array:
    """-log p, where p is the chance that each query is matched with its own image."""
    return surprise(context.part("similarity", Bilinear(), queries, context.averaged.code(images)))


def hardest_pair(key: jax.Array, obs: jax.Array, context: Context) -> tuple[View, View]:
    """The first crop, weighted p, and the one with the least p of matching it, weighted 1 - p."""
    first, *others = (context.weak(own, obs) for own in jax.random.split(key, _CROPS))
    queries = context.code(first)
    surprises = jnp.stack([mismatch(context, queries, crop) for crop in others])
    p, hardest = jnp.exp(-surprises.max(0)), surprises.argmax(0)
    return View(first, p), View(jnp.stack(others)[hardest, jnp.arange(len(obs))], 1 - p)


def views(key: jax.Array, batch: Batch, context: Context) -> Views:
    """The notes are the curiosity."""
    keys = jax.random.split(key)
    now, then = (
        hardest_pair(keys[0], batch.obs, context),
        hardest_pair(keys[1], batch.next_obs, context),
    )
    return Views(now, (View(now[0].images),), then, 1 - (now[0].weight + then[0].weight) / 2)


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    first, second = views.critic
    return (second.weight * mismatch(context, context.code(first.images), second.images)).mean()


def reward(key: jax.Array, batch: Batch, views: Views, context: Context) -> tuple[jax.Array, Any]:
    return with_curiosity(views.notes, batch, context)


def priority(batch: Batch, views: Views) -> jax.Array:
    before = 1.0 if batch.priority is None else batch.priority
    return before + _PRIORITY_RATE * (views.notes - before)


def settings(preset: Layer) -> Layer:
    return cropped(preset) | sac_ae_networks(preset, batch_size=512) | {"target_encoder": True}


def on_rainbow(preset: Layer) -> Layer:
    return contrastive(preset) | {"prioritized": False}


LOSS = Auxiliary.of(loss, CODE)
METHOD = Method(
    Sac,
    views,
    LOSS,
    settings,
    reward=Reward(reward, NO_MAXIMA),
    priority=priority,
).on(Dqn, on_rainbow, auxiliary=LOSS.with_average)
