"""What rays meet first."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.core.runtime import once
from jaxgap.render.shapes import MISS, PLANE
from jaxgap.render.solids import Solid, Solids
from jaxgap.render.vec import Scalar, Vec, smaller


class Hit(NamedTuple):
    """A distance and a solid's number. A miss is beyond `MISS / 4`, with a number of no solid."""

    depth: jax.Array
    number: jax.Array


def _of_each(
    solids: Solids, value: Callable[[int, Solid, np.ndarray], jax.Array]
) -> list[jax.Array]:
    """`value(shape, solid, number)` for each solid, as (samples, pixels)."""
    groups = [
        value(
            shape,
            alike.shaped(-1, 1, 1),
            np.array(alike.numbers, np.int32)[:, None, None],
        )
        for shape, alike in solids.by_shape()
    ]
    return [row for group in once(groups) for row in jnp.unstack(group)]


def nearest(solids: Solids, origin: Vec, direction: Vec, beyond: Scalar, bits: int) -> Hit:
    """The first hit past `beyond` of unit rays (samples, pixels). A number takes `bits` bits.

    Positive floats sort as their bits do, so with the solid's number in the lowest bits of its
    distance, one minimum finds both.
    """
    low = (1 << bits) - 1

    def tagged(shape: int, solid: Solid, number: np.ndarray) -> jax.Array:
        t = solid.hit(shape, origin, direction, beyond).astype(jnp.float32)
        return t.view(jnp.int32) & ~low | number

    miss = jnp.full(direction.x.shape, np.float32(MISS / 2).view(np.int32) | low)
    best = once(functools.reduce(jnp.minimum, _of_each(solids, tagged), miss))
    return Hit(best.view(jnp.float32), best & low)


def blocked(
    solids: Solids, own: jax.Array, origin: Vec, direction: Vec, distance: Scalar
) -> Scalar:
    """Whether a solid other than number `own` shadows the end of the ray. Planes cast nothing."""

    def entry(shape: int, solid: Solid, number: np.ndarray) -> jax.Array:
        return jnp.where(own == number, MISS, solid.hit(shape, origin, direction, 0.0))

    entries = _of_each(solids.those(lambda item: item.shape != PLANE), entry)
    return functools.reduce(smaller, entries, jnp.full(own.shape, MISS)) < distance
