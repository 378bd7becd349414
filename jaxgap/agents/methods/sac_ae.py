"""SAC-AE (Yarats et al., 2021): SAC whose code must also reconstruct the observation."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from jaxgap import augment
from jaxgap.agents.method import (
    CODE,
    Auxiliary,
    Batch,
    Context,
    Layer,
    Method,
    Views,
    split_views,
    weak_views,
)
from jaxgap.agents.methods.shared import sac_ae_networks
from jaxgap.agents.sac import Sac
from jaxgap.nets.pictures import Up, cells

_LEVELS, _CODE_DECAY, _WEIGHT_DECAY = 32, 1e-6, 1e-7


def decode(context: Context, codes: jax.Array) -> jax.Array:
    """Images in about [-0.5, 0.5]."""
    s, dtype = context.settings, context.networks.dtype
    side, channels = cells(s.input_size), s.decoder_channels
    flat = context.part("expand", nn.Dense(side * side * channels, dtype=dtype), codes)
    up = Up(channels, 3 * s.frame_stack, s.input_size, dtype)
    return context.part("decoder", up, nn.relu(flat).reshape(len(codes), side, side, channels))


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    """The target is the image cut to five bits, dithered and centred."""
    images = views.critic[0].images
    levels = jnp.floor(jnp.round(255 * augment.to_float(images)) / (256 / _LEVELS))
    dither = jax.random.bits(key, (images.size,), jnp.uint8).reshape(images.shape) / 256
    codes = context.code(images)
    error = (decode(context, codes) - ((levels + dither) / _LEVELS - 0.5)) ** 2
    decay = _WEIGHT_DECAY * optax.tree.norm(context.params.get("auxiliary"), squared=True)
    return error.mean() + (_CODE_DECAY * (codes**2).sum(1).mean() + decay) / 2


def redrawn(context: Context, key: jax.Array, images: jax.Array) -> jax.Array:
    """What the decoder makes of the codes, once they are interpolated and given noise."""
    s, keys = context.settings, jax.random.split(key)
    codes = augment.latent_interpolation(keys[0], context.code(images), s.latent_interpolation)
    return jnp.clip(
        decode(context, augment.latent_noise(keys[1], codes, s.latent_noise)) + 0.5, 0, 1
    )


def views(key: jax.Array, batch: Batch, context: Context) -> Views:
    if context.settings.latent_noise or context.settings.latent_interpolation:
        return split_views(key, batch, context, redrawn)
    return weak_views(key, batch, context)


def settings(preset: Layer) -> Layer:
    return sac_ae_networks(preset) | {"decoder_channels": min(preset["hidden_size"] // 8, 32)}


METHOD = Method(Sac, views, Auxiliary.of(loss, CODE), settings)
