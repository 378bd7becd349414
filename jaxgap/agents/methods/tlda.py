"""TLDA (Yuan et al., 2022): SVEA that keeps clean the pixels to which the actor is sensitive."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.agents.method import Context, Layer, Method, sized, split_views
from jaxgap.agents.sac import Sac
from jaxgap.augment import to_float
from jaxgap.augment.photometric import bells, blurred
from jaxgap.core.runtime import once

_BLUR, _SPOT = 3 / 7, 5 / 7  # Standard deviations, in strides.


def sensitivity(context: Context, images: jax.Array) -> jax.Array:
    """(batch, H, W): half the squared change of the actor's outputs when a spot is blurred."""
    side, stride = images.shape[1], context.settings.saliency_stride
    change = once(blurred(images, _BLUR * stride) - images)
    count = -(-side // stride)
    bumps = bells((np.arange(count) + 0.5) * side / count - 0.5, side, _SPOT * stride)
    spots = np.einsum("ay,bx->abyx", bumps, bumps).reshape(-1, side, side, 1)

    def outputs(x: jax.Array) -> jax.Array:
        return context.networks.act(context.params, context.encode(x), "raw")

    plain = outputs(images)
    moved = jax.lax.map(lambda spot: outputs(images + spot * change) - plain, spots)
    scores = 0.5 * (moved**2).sum(-1).T.reshape(-1, count, count)
    return jax.image.resize(scores, images.shape[:3], "bilinear")


def spared(context: Context, key: jax.Array, images: jax.Array) -> jax.Array:
    images = once(to_float(images))
    scores = sensitivity(context, images)
    needed = once(scores > scores.mean((1, 2), keepdims=True))
    return jnp.where(needed[..., None], images, context.strong(key, images))


def settings(preset: Layer) -> Layer:
    stride = sized(preset, {}, {"saliency_stride": preset["image_size"] // 4})
    return stride | {"augmentation": "shift", "strong_augmentation": "random_conv"}


METHOD = Method(Sac, functools.partial(split_views, strong=spared), settings=settings)
