"""`swap_background`: the body of each stack in front of other scenery."""

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.augment import scenery
from jaxgap.augment.outside import random_crops
from jaxgap.augment.pixels import frame_count, like, within
from jaxgap.augment.scenery import Colors
from jaxgap.core.runtime import once

# Distances from the scenery's colours, in levels.
_THRESHOLDS = 8.0, 48.0  # Between these, a pixel begins to count as body.
_RAMP = 24.0  # This much further on, it counts in full.
_SOLID = 100.0  # From here on, it is no mixture of body and scenery.

_DRIFT = 0.02  # The deviation of a background's motion per frame, in image widths.
_BARS = 4


def _levels(images: jax.Array) -> jax.Array:
    """From 0 to 255. Floats are lifted a little, so that k / 255 does not fall short of k."""
    return images if images.dtype == jnp.uint8 else jnp.clip(images, 0, 1) * 255 + 1e-4


def _body_color(frames: jax.Array, table: jax.Array) -> jax.Array:
    """The mean colour (3,) of the pixels that are far from the scenery's."""
    pixels = frames.reshape(-1, 3).astype(jnp.float32)
    solid = (scenery.distance(table, list(pixels.T)) > _SOLID).astype(jnp.float32)
    return (solid @ pixels + 128) / (solid.sum() + 1)


def _cluttered(key: jax.Array, picture: Colors, body: jax.Array) -> list[jax.Array]:
    """Pictures (batch, H, W), with patches of the `body`'s colour and with thin bars."""
    batch, height, width = picture[0].shape
    patch_key, tint_key, bar_key = jax.random.split(key, 3)
    darkest, span, gain, base = once(jax.random.uniform(patch_key, (4, batch, 1, 1)))
    tints = once(jnp.exp(0.12 * jax.random.normal(tint_key, (1 + _BARS, 3, batch, 1, 1))))
    brightness = (picture[0] + picture[1] + picture[2]) * (1 / 765)
    # A band of brightness, which is empty in about half of the pictures.
    patch = jnp.abs(brightness - darkest) < 0.6 * span - 0.25
    shade = 0.3 + 0.6 * base + 0.8 * gain * brightness
    colors = [jnp.where(patch, body[c] * tints[0, c] * shade, picture[c]) for c in range(3)]

    y, x = np.indices((height, width), np.float32) / width
    draws = jax.random.uniform(bar_key, (_BARS, 8, batch, 1, 1))
    turns = once((jnp.cos(jnp.pi * draws[:, 0]), jnp.sin(jnp.pi * draws[:, 0])))
    for own, cos, sin, tint in zip(once(draws), *turns, tints[1:], strict=True):
        _, middle_y, middle_x, length, thickness, shown, alike, lightness = own
        along = (x - middle_x) * cos + (y - middle_y) * sin
        across = (y - middle_y) * cos - (x - middle_x) * sin
        inside = jnp.clip(0.5 + width * (0.03 * thickness**2 + 0.004 - jnp.abs(across)), 0, 1)
        cover = jnp.where((jnp.abs(along) < 0.1 + 0.6 * length) & (shown < 0.5), inside, 0.0)
        for c in range(3):
            paint = jnp.where(alike < 0.4, body[c] * (0.5 + lightness), 255 * lightness) * tint[c]
            colors[c] += cover * (paint - colors[c])
    return colors


def _backgrounds(
    key: jax.Array, outside: jax.Array, body: jax.Array, shape: tuple[int, int, int, int]
) -> list[jax.Array]:
    """Colours (batch, H, W * frames) of a picture that slides from frame to frame."""
    batch, height, width, frames = shape
    crop_key, clutter_key, move_key = jax.random.split(key, 3)
    reach = max(round(2 * _DRIFT * width), 1)
    margin = reach * (frames // 2)
    rows, columns = height + 2 * margin, width + 2 * margin
    crops = random_crops(crop_key, outside, batch, (rows, columns))
    picture = _cluttered(clutter_key, [crops[..., c].astype(jnp.float32) for c in range(3)], body)
    red, green, blue = (jnp.clip(c, 0, 255).astype(jnp.int32) for c in picture)
    packed = once(red | green << 8 | blue << 16)

    motion = _DRIFT * width * jax.random.normal(move_key, (2, batch, 1, 1))
    down, right = jnp.clip(jnp.round(motion), -reach, reach).astype(jnp.int32)
    column, frame = np.divmod(np.arange(width * frames, dtype=np.int32), frames)
    row = jnp.arange(batch)[:, None, None] * rows + jnp.arange(height)[:, None] + margin
    at = row * columns + margin + column + (frame - frames // 2) * once(down * columns + right)
    seen = once(packed.ravel().at[once(at)].get(mode="promise_in_bounds"))
    return [(seen >> bits & 255).astype(jnp.float32) for bits in (0, 8, 16)]


def swap_background(
    key: jax.Array, images: jax.Array, outside: jax.Array, share: float = 0.7, tint: float = 0.4
) -> jax.Array:
    """Replaces the scenery of this `share` of the stacks by cluttered, sliding outside images.

    The scenery is learned from the batch itself (`augment.scenery`). Scenery that stays, and the
    body, are sometimes recoloured; `tint` is the deviation of the logarithm of the body's factors.
    Its outline is worn away and recoloured at random, since it is mixed with the old scenery.
    """
    chex.assert_rank(images, 4)
    within("swap_background", share=share, tint=tint)
    batch, height, width, _ = images.shape
    frames, levels = frame_count(images), _levels(images)
    flat = levels.reshape(batch, height, width * frames, 3)
    colors = [flat[..., c].astype(jnp.float32) for c in range(3)]
    table = scenery.distance_table(levels[..., -3:])
    distance = scenery.distance(table, colors)
    body_color = _body_color(levels[:8, ..., -3:], table)

    background_key, choice_key, color_key = jax.random.split(key, 3)
    new = _backgrounds(background_key, outside, body_color, (batch, height, width, frames))
    swap, whole, horizon, threshold, *chances = jax.random.uniform(choice_key, (7, batch, 1, 1))
    tints_body, tints_edges, tints_scenery = chances
    normal = jax.random.normal(color_key, (5, 3, batch, 1, 1))
    above = jnp.arange(height)[:, None] < horizon * height
    swapped = (swap < share) & (above | (whole < 0.85))
    body_gain = jnp.exp(tint * normal[0] * (tints_body < jnp.where(swap < share, 0.2, 0.7)))
    scenery_gain = jnp.exp(0.5 * tint * normal[1] * (tints_scenery < 0.7))
    scenery_offset = 100 * tint * jnp.where(above, normal[2], normal[3]) * (tints_scenery < 0.7)
    edge_offset = 140 * tint * normal[4] * (tints_edges < 0.6) * (swap < share)
    lowest, highest = _THRESHOLDS
    threshold = lowest + (highest - lowest) * threshold
    swapped, threshold, body_gain, scenery_gain, scenery_offset, edge_offset = once(
        (swapped, threshold, body_gain, scenery_gain, scenery_offset, edge_offset)
    )

    is_body = jnp.clip((distance - threshold) * (1 / _RAMP), 0, 1)
    is_edge = jnp.clip(1 - distance * (1 / _SOLID), 0, 1)
    mixed = []
    for c, color in enumerate(colors):
        body = color * body_gain[c] + is_edge * edge_offset[c]
        behind = jnp.where(swapped, new[c], color * scenery_gain[c] + scenery_offset[c])
        mixed.append(jnp.clip(behind + is_body * (body - behind), 0, 255))
    if images.dtype != jnp.uint8:
        return once(like(images, jnp.stack(mixed, axis=-1).reshape(images.shape) * (1 / 255)))
    red, green, blue = ((color + 0.5).astype(jnp.int32) for color in mixed)
    packed = once(red | green << 8 | blue << 16)
    return once(jax.lax.bitcast_convert_type(packed, jnp.uint8)[..., :3].reshape(images.shape))
