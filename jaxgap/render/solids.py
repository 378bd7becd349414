"""Placed primitives as one table, so that all those of a shape are handled by one operation."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import struct

from jaxgap.render.layout import Item
from jaxgap.render.lighting import Material
from jaxgap.render.shapes import MISS, SHAPES
from jaxgap.render.vec import Axes, Scalar, Vec


class Solid(NamedTuple):
    """One primitive, or as many as its numbers have entries."""

    center: Vec
    axes: Axes
    size: Vec
    material: Material

    @classmethod
    def of(cls, table: jax.Array) -> "Solid":
        """Splits the first axis of a `Solids.table`."""
        rows = jnp.unstack(table)
        center, x, y, z, size, rgb, finish = (Vec(*rows[i : i + 3]) for i in range(0, 21, 3))
        return cls(center, (x, y, z), size, Material(rgb, *finish))

    def hit(self, shape: int, origin: Vec, direction: Vec, beyond: Scalar) -> jax.Array:
        """The distance at which a unit ray enters, or `MISS` if that is not past `beyond`."""
        t = SHAPES[shape].hit(origin - self.center, direction, self.axes, self.size)
        return jnp.where(t > beyond, t, MISS)


class Solids(struct.PyTreeNode):
    """Some of a scene's primitives. A tendon is several.

    Attributes:
      table: (21, solids). Three rows each for the centre, the three axes, the size and the colour;
        then emission, specular strength and shininess.
      items: what each is a part of.
      numbers: which of the scene's each is.
    """

    table: jax.Array
    items: tuple[Item, ...] = struct.field(pytree_node=False)
    numbers: tuple[int, ...] = struct.field(pytree_node=False)

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[tuple[int, Item, Solid]]:
        return ((number, *self.get(number)) for number in self.numbers)

    def get(self, number: int) -> tuple[Item, Solid]:
        column = self.numbers.index(number)
        return self.items[column], Solid.of(self.table[:, column])

    def those(self, wanted: Callable[[Item], object]) -> Self:
        """The solids whose item is `wanted`."""
        kept = [column for column, item in enumerate(self.items) if wanted(item)]
        runs = [list(run) for _, run in itertools.groupby(kept, lambda c: c - kept.index(c))]
        parts = [self.table[:, run[0] : run[-1] + 1] for run in runs] or [self.table[:, :0]]
        return self.replace(
            table=jnp.concatenate(parts, axis=1),
            items=tuple(self.items[column] for column in kept),
            numbers=tuple(self.numbers[column] for column in kept),
        )

    def by_shape(self) -> Iterator[tuple[int, Self]]:
        for shape in dict.fromkeys(item.shape for item in self.items):
            yield shape, self.those(functools.partial(lambda s, item: item.shape == s, shape))

    def pick(self, number: jax.Array) -> Solid:
        """For each sample, the solid of that `number`; the first, if it is none of these."""
        first, *others = jnp.unstack(jnp.expand_dims(self.table, range(2, 2 + number.ndim)), axis=1)
        for other, column in zip(self.numbers[1:], others, strict=True):
            first = jnp.where(number == other, column, first)
        return Solid.of(first)
