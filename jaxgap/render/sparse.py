"""Work on only the pixels that need it, in chunks of a fixed size but of any number.

Off the CPU a batch of frames is drawn at once, so there all pixels are worked on.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.core.runtime import on_cpu, once

BLOCK = 2  # The side of the squares of pixels that are painted or left together.
_CHUNK = 256  # Pixels. A chunk's samples stay in the fastest caches.
_SPAN = 512  # The same for planes, which are shaded once in each pixel.
Paint = Callable[[jax.Array], jax.Array]


def block_corners(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of each block's first pixel."""
    starts = np.arange(0, size, BLOCK)
    return np.repeat(starts, len(starts)), np.tile(starts, len(starts))


def in_blocks(flags: jax.Array, size: int) -> jax.Array:
    """For each block, whether any of its pixels is flagged."""
    padded = jnp.pad(flags.reshape(size, size), (0, -size % BLOCK))
    parts = (padded[i::BLOCK, j::BLOCK] for i in range(BLOCK) for j in range(BLOCK))
    return functools.reduce(jnp.logical_or, parts).ravel()


def _queue(wanted: jax.Array, size: int, spare: int) -> tuple[jax.Array, jax.Array]:
    """The first pixel of each `wanted` block, then `spare` or more others; and their count."""
    side, (rows, columns) = -(-size // BLOCK), block_corners(size)
    # A running count by two products, as `cumsum` compiles to eight kernels.
    below = np.tri(side, dtype=np.float32)
    in_row = jnp.dot(wanted.reshape(side, side).astype(jnp.float32), below.T, precision="highest")
    above = jnp.dot(np.tril(below, -1), in_row[:, -1:], precision="highest")
    ends, room = (above + in_row).ravel().astype(jnp.int32), side * side + spare
    slots = jnp.zeros(room, jnp.int32).at[jnp.where(wanted, ends - 1, room - 1)]
    return slots.set((rows * size + columns).astype(np.int32), mode="promise_in_bounds"), ends[-1]


def paint_blocks(paint: Paint, wanted: jax.Array, frame: jax.Array, size: int) -> jax.Array:
    """Replaces the `wanted` blocks of a flat `frame`, and maybe others, by `paint(pixels)`."""
    if not on_cpu():
        return paint(jnp.arange(size * size))
    steps, count = np.arange(BLOCK, dtype=np.int32), _CHUNK // BLOCK**2
    within = (steps[:, None] * size + steps).reshape(-1, 1)
    corners, total = _queue(wanted, size, count)

    def paint_chunk(index: jax.Array, frame: jax.Array) -> jax.Array:
        chunk = jax.lax.dynamic_slice(corners, [index * count], [count])
        # A block that juts out of the frame paints some other pixels, which does no harm.
        pixels = jnp.minimum(chunk + within, size * size - 1).ravel()
        return frame.at[pixels].set(once(paint(pixels)), mode="promise_in_bounds")

    return jax.lax.fori_loop(0, (total + count - 1) // count, paint_chunk, frame)


def paint_span(paint: Paint, wanted: jax.Array, layers: int, size: int) -> jax.Array:
    """`paint(pixels)`, int32 (layers, pixels), in the rows that the `wanted` blocks span."""
    total = size * size
    if not on_cpu():
        return paint(jnp.arange(total))
    side, count = -(-size // BLOCK), min(_SPAN, total)
    rows = wanted.reshape(side, side).any(1)
    first, from_end = jnp.argmax(jnp.stack([rows, rows[::-1]]), axis=1) * BLOCK * size
    length = jnp.where(rows.any(), side * BLOCK * size - first - from_end, 0)

    def paint_chunk(index: jax.Array, painted: jax.Array) -> jax.Array:
        start = jnp.minimum(first + index * count, total - count)
        chunk = once(paint(start + jnp.arange(count)))
        return jax.lax.dynamic_update_slice(painted, chunk, [0, start])

    blank = jnp.zeros((layers, total), jnp.int32)
    return jax.lax.fori_loop(0, (length + count - 1) // count, paint_chunk, blank)
