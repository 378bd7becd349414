"""SGQN (Bertoin et al., 2022): DrQ whose critic must rely on its salient pixels, and name them."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from jaxgap.agents.method import (
    CODE,
    Auxiliary,
    Batch,
    Context,
    Layer,
    Method,
    View,
    Views,
    published,
    weak_views,
)
from jaxgap.agents.networks import Params
from jaxgap.agents.sac import Sac
from jaxgap.augment import to_float
from jaxgap.nets.parts import Decoder, top_share


def saliency(images: jax.Array, action: jax.Array, context: Context) -> jax.Array:
    """Per frame, the pixels with the largest guided gradient of Q1; a mask shaped like `images`."""
    nets, params = context.networks.guided(), jax.lax.stop_gradient(context.params)
    gradient = jax.grad(lambda x: nets.q(params, nets.encode(params, x), action)[0].sum())(
        to_float(images)
    )
    scores = jnp.abs(gradient).reshape(len(images), -1, images.shape[-1] // 3, 3).max(-1)
    kept = top_share(scores.swapaxes(1, 2), context.settings.saliency_quantile).swapaxes(1, 2)
    return kept.repeat(3, axis=-1).reshape(images.shape)


def views(key: jax.Array, batch: Batch, context: Context) -> Views:
    """Q of the masked view is fitted to Q of the whole one. One grey fills all masked pixels."""
    weak_key, fill_key = jax.random.split(key)
    weak = weak_views(weak_key, batch, context)
    seen = to_float(weak.critic[0].images)
    fill = jax.random.uniform(fill_key, minval=seen.min(), maxval=seen.max())
    masked = jnp.where(saliency(seen, batch.action, context), seen, fill)
    return weak._replace(critic=(*weak.critic, View(masked, 0.5, anchor=0)))


def _decoder(context: Context) -> Decoder:
    settings = context.settings
    return Decoder(
        settings.input_size,
        3 * settings.frame_stack,
        settings.decoder_channels,
        context.networks.dtype,
    )


def init(key: jax.Array, context: Context) -> Params:
    size = context.settings.feature_size + context.networks.action_size
    return dict(_decoder(context).init(key, jnp.zeros((1, size)))["params"])


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    """Predicts the mask of an observation from the action and the code of its overlay."""
    seen = views.critic[0].images
    code = context.code(context.strong(key, seen))
    logits: Any = _decoder(context).apply(
        {"params": context.params["auxiliary"]}, jnp.concatenate([code, batch.action], -1)
    )
    return optax.sigmoid_binary_cross_entropy(logits, saliency(seen, batch.action, context)).mean()


def task_settings(preset: Layer, task: str) -> Layer:
    return {"saliency_quantile": 0.98} if published(preset) and task.startswith("cartpole") else {}


METHOD = Method(
    Sac,
    views,
    Auxiliary(init, loss, trains=CODE),
    settings={
        "augmentation": "shift",
        "strong_augmentation": "overlay",
        "auxiliary_learning_rate": 3e-4,
    },
    task_settings=task_settings,
)
