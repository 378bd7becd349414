"""Tells the scenery from the body without a mask: it has the colours that the border usually has.

Colours here are three arrays, red, green and blue, of levels from 0 to 255.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.core.runtime import once

Colors = Sequence[jax.Array]
_BITS = 5  # Of each channel, in the table of colours.
_CELLS, _CELL_LEVELS = 2**_BITS, 2 ** (8 - _BITS)
_RING = 2  # The border's width in pixels.
_RAREST = 5e-4  # Share of the border.
_USUAL = 40  # How many levels a border pixel may lie from the batch's mean at its place.


def _cell(colors: Colors) -> jax.Array:
    red, green, blue = (c.astype(jnp.int32) >> 8 - _BITS for c in colors)
    return (red << _BITS | green) << _BITS | blue


def _border(frames: jax.Array) -> jax.Array:
    """(batch, pixels, 3)."""
    middle = frames[:, _RING:-_RING]
    sides = frames[:, :_RING], frames[:, -_RING:], middle[:, :, :_RING], middle[:, :, -_RING:]
    return jnp.concatenate([side.reshape(len(frames), -1, 3) for side in sides], axis=1)


def _squared_distances(occupied: jax.Array) -> jax.Array:
    """From each cell of a cube to the nearest `occupied` one, an axis at a time."""
    squares = jnp.where(occupied, 0.0, 3.0 * _CELLS**2)
    steps = np.arange(_CELLS, dtype=np.float32)[:, None, None]
    for _ in range(3):
        through = (squares[i] + (steps - i) ** 2 for i in range(_CELLS))
        squares = once(jnp.moveaxis(once(functools.reduce(jnp.minimum, through)), 0, -1))
    return squares


def distance_table(frames: jax.Array) -> jax.Array:
    """Each colour's distance in levels from the scenery of `frames`, (batch, H, W, 3) in levels.

    A body that reaches the border in some of the frames is unusual there, and does not count.
    """
    border = once(_border(frames).astype(jnp.float32))
    usual = (jnp.abs(border - border.mean(0)) <= _USUAL).all(-1)
    cells, usual = once((_cell(list(jnp.moveaxis(border, -1, 0))), usual.astype(jnp.float32)))
    counts = jnp.zeros(_CELLS**3).at[cells.ravel()].add(usual.ravel())
    occupied = (counts > _RAREST * usual.size).reshape(_CELLS, _CELLS, _CELLS)
    return once(_CELL_LEVELS * jnp.sqrt(_squared_distances(occupied)).ravel())


def distance(table: jax.Array, colors: Colors) -> jax.Array:
    """How far each pixel's colour is from the scenery's."""
    return once(table.at[once(_cell(colors))].get(mode="promise_in_bounds"))
