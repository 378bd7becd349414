"""Augmentations that change colours, or add noise."""

import math

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.augment.geometric import windows
from jaxgap.augment.pixels import (
    frame_count,
    from_planes,
    like,
    to_float,
    to_planes,
    with_layer,
    within,
)
from jaxgap.core.runtime import once

_LUMA = 0.299, 0.587, 0.114


def filtered(images: jax.Array, kernels: jax.Array) -> jax.Array:
    """K * x as planes, for each stack's own kernel (batch, 3, 3, in, out), replicating edges."""
    batch, height, width, _ = images.shape
    padded = windows(images, jnp.full((batch, 2), -1), height + 2, width + 2)
    planes, kernels = once((to_planes(padded), kernels))
    return sum(  # type: ignore[return-value]
        planes[:, :, c, None, y : y + height, x : x + width]
        * kernels[:, None, y, x, c, :, None, None]
        for y in range(3)
        for x in range(3)
        for c in range(3)
    )


def bells(centres: np.ndarray, side: int, std: float) -> np.ndarray:
    """(centres, side): a Gaussian bump of height 1 about each centre."""
    return np.exp(-0.5 * ((np.arange(side) - centres[:, None]) / std) ** 2).astype(np.float32)


def blurred(images: jax.Array, std: float) -> jax.Array:
    """Square float images under a Gaussian blur that reaches two deviations each way."""
    blur = bells(np.arange(images.shape[1]), images.shape[1], std)
    blur *= blur >= np.exp(-2) - 1e-6
    blur /= blur.sum(1, keepdims=True)
    return jnp.einsum("yi,xj,bijc->byxc", blur, blur, images)


def random_conv(key: jax.Array, images: jax.Array) -> jax.Array:
    """sigmoid(K * x), for a 3x3 RGB kernel K with standard normal entries (DMC-GB's form)."""
    chex.assert_rank(images, 4)
    kernels = jax.random.normal(key, (len(images), 3, 3, 3, 3))
    return from_planes(images, jax.nn.sigmoid(filtered(images, kernels)))


def linear_conv(key: jax.Array, images: jax.Array) -> jax.Array:
    """K * x, for a Glorot normal kernel (DrAC's form). Floats may leave [0, 1]."""
    chex.assert_rank(images, 4)
    kernels = jax.random.normal(key, (len(images), 3, 3, 3, 3)) / math.sqrt(27)
    return from_planes(images, filtered(images, kernels))


def _luma(planes: jax.Array) -> jax.Array:
    return sum(weight * planes[:, :, c, None] for c, weight in enumerate(_LUMA))  # type: ignore[return-value]


def grayscale(key: jax.Array, images: jax.Array) -> jax.Array:
    """Each frame's luma (ITU-R 601) in all three channels."""
    chex.assert_rank(images, 4)
    pixels = images.reshape(math.prod(images.shape[:3]) * frame_count(images), 1, 3)
    luma = once(like(images, _luma(to_float(pixels))))
    return jnp.broadcast_to(luma, pixels.shape).reshape(images.shape)


def _turn_hue(planes: jax.Array, turn: jax.Array) -> jax.Array:
    red, green, blue = (planes[:, :, c, None] for c in range(3))
    top = jnp.maximum(jnp.maximum(red, green), blue)
    chroma = top - jnp.minimum(jnp.minimum(red, green), blue)
    scaled = jnp.where(
        top == red,
        green - blue,
        jnp.where(top == green, blue - red + 2 * chroma, red - green + 4 * chroma),
    )
    top, chroma, sixths = once((top, chroma, scaled / jnp.maximum(chroma, 1e-12) + 6 * turn))
    k = sixths + jnp.array([5.0, 3.0, 1.0])[:, None, None]
    k -= 6 * jnp.floor(k / 6)
    return top - chroma * jnp.clip(jnp.minimum(k, 4 - k), 0, 1)


def color_jitter(
    key: jax.Array,
    images: jax.Array,
    strength: float = 1.0,
    brightness: float = 0.4,
    contrast: float = 0.4,
    saturation: float = 0.4,
    hue: float = 0.5,
) -> jax.Array:
    """Scales brightness, contrast and saturation by 1 ± their ranges, then turns the hue.

    `hue` is in turns, `strength` scales all four ranges, and contrast is about the stack's mean.
    """
    chex.assert_rank(images, 4)
    within("color_jitter", 0, 2.5, strength=strength)
    draws = strength * once(jax.random.uniform(key, (4, len(images), 1, 1, 1, 1), minval=-1))
    x = once(jnp.clip(to_planes(images) * (1 + brightness * draws[0]), 0, 1))
    mean = once(_luma(x).mean((1, 2, 3, 4), keepdims=True))
    x = jnp.clip(x + (x - mean) * contrast * draws[1], 0, 1)
    x = once(jnp.clip(x + (x - _luma(x)) * saturation * draws[2], 0, 1))
    return from_planes(images, _turn_hue(x, hue * draws[3]))


def intensity(key: jax.Array, images: jax.Array, scale: float = 0.05) -> jax.Array:
    """Multiplies by 1 + `scale` z, with z standard normal and clipped to ±2."""
    chex.assert_rank(images, 4)
    within("intensity", 0, 0.5, scale=scale)
    gain = 1 + scale * jnp.clip(jax.random.normal(key, (len(images), 1)), -2, 2)
    values = to_float(images).reshape(len(images), -1)
    return once(like(images, jnp.minimum(values * once(gain), 1))).reshape(images.shape)


def gaussian_noise(key: jax.Array, images: jax.Array, std: float = 0.05) -> jax.Array:
    """Adds noise to each value, the same in all frames of a stack, and clips."""
    chex.assert_rank(images, 4)
    within("gaussian_noise", std=std)
    batch, height, width, _ = images.shape
    count = batch * height * width * 3
    # Each draw of 32 bits gives two normal values, within 4.3 deviations, at half of the cost.
    halves = once(jax.random.bits(key, (-(-count // 2),)).view(jnp.uint16))[:count]
    noise = math.sqrt(2) * jax.lax.erf_inv((halves.astype(jnp.float32) + 0.5) / 2**15 - 1)
    return with_layer(lambda frame, z: jnp.clip(frame + std * z, 0, 1), images, noise)


def impulse_noise(key: jax.Array, images: jax.Array, rate: float = 0.05) -> jax.Array:
    """Forces this share of the pixels to black or to white, equally often."""
    chex.assert_rank(images, 4)
    within("impulse_noise", rate=rate)
    draw = once(jax.random.uniform(key, (math.prod(images.shape[:3]),)))
    draw = draw.reshape(*images.shape[:3], 1)
    return jnp.where(draw < rate, like(images, 1.0 * (draw < rate / 2)), images)
