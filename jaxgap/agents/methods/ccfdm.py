"""CCFDM (Nguyen et al., 2021): CURL with a contrastive forward model, whose error is a bonus."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxgap.agents.method import CODE, Auxiliary, Batch, Context, Layer, Method, Reward, Views
from jaxgap.agents.methods.shared import NO_MAXIMA, head, sac_ae_networks, with_curiosity
from jaxgap.agents.sac import Sac
from jaxgap.core.settings import cropped
from jaxgap.nets.parts import Bilinear, info_nce


def predict(context: Context, codes: jax.Array, action: jax.Array) -> jax.Array:
    return head(context, "dynamics", codes, head(context, "action", action))


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    def contrast(queries: jax.Array, images: jax.Array) -> jax.Array:
        keys = context.averaged.code(images)
        return info_nce(context.part("similarity", Bilinear(), queries, keys))

    codes = context.code(views.critic[0].images)
    forward = contrast(predict(context, codes, batch.action), views.target[0].images)
    return 0.8 * forward + 0.2 * contrast(codes, context.weak(key, batch.obs))


def reward(key: jax.Array, batch: Batch, views: Views, context: Context) -> tuple[jax.Array, Any]:
    now, then = (context.averaged.code(view[0].images) for view in (views.critic, views.target))
    error = jnp.linalg.norm(predict(context, now, batch.action) - then, axis=-1)
    return with_curiosity(error, batch, context)


def settings(preset: Layer) -> Layer:
    return cropped(preset) | sac_ae_networks(preset) | {"target_encoder": True}


METHOD = Method(
    Sac,
    auxiliary=Auxiliary.of(loss, CODE),
    settings=settings,
    reward=Reward(reward, NO_MAXIMA),
    requires={"n_step": 1},
)
