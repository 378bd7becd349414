"""Placed primitives as one table, so that all those of a shape are handled by one operation."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import struct

from jaxgap.core.runtime import once
from jaxgap.render.layout import Item
from jaxgap.render.lighting import Material
from jaxgap.render.shapes import MISS, SHAPES
from jaxgap.render.vec import Axes, Scalar, Vec


class Solid(NamedTuple):
    """One primitive, or as many as its numbers have entries."""

    center: Vec
    axes: Axes
    size: Vec
    rgb: Vec

    @classmethod
    def of(cls, rows: Sequence[jax.Array]) -> "Solid":
        """From the rows of a `Solids.table`."""
        center, x, y, z, size, rgb = (Vec(*rows[i : i + 3]) for i in range(0, 18, 3))
        return cls(center, (x, y, z), size, rgb)

    def hit(self, shape: int, origin: Vec, direction: Vec, beyond: Scalar) -> jax.Array:
        """The distance at which a unit ray enters, or `MISS` if that is not past `beyond`."""
        t = SHAPES[shape].hit(origin - self.center, direction, self.axes, self.size)
        return jnp.where(t > beyond, t, MISS)


class Solids(struct.PyTreeNode):
    """Some of a scene's primitives. A tendon is several.

    Attributes:
      table: (18, solids). Three rows each for the centre, each axis, the size and the colour.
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
        only = self.only(number)
        return only.items[0], only.shaped()

    def shaped(self, *shape: int) -> Solid:
        """All at once, with each number an array of this `shape`."""
        return Solid.of([row.reshape(shape) for row in jnp.split(self.table, len(self.table))])

    def those(self, wanted: Callable[[Item], object]) -> Self:
        """The solids whose item is `wanted`."""
        kept = [column for column, item in enumerate(self.items) if wanted(item)]
        # Neighbours make one slice, which XLA reads in place.
        runs = [list(run) for _, run in itertools.groupby(kept, lambda c: c - kept.index(c))]
        parts = [self.table[:, run[0] : run[-1] + 1] for run in runs] or [self.table[:, :0]]
        return self.replace(
            table=jnp.concatenate(parts, axis=1),
            items=tuple(self.items[column] for column in kept),
            numbers=tuple(self.numbers[column] for column in kept),
        )

    def only(self, number: int) -> Self:
        at = self.numbers.index(number)
        return self.replace(
            table=self.table[:, at : at + 1], items=(self.items[at],), numbers=(number,)
        )

    def by_shape(self) -> Iterator[tuple[int, Self]]:
        for shape in dict.fromkeys(item.shape for item in self.items):
            yield shape, self.those(lambda item: item.shape == shape)  # noqa: B023

    def pick(self, number: jax.Array) -> Solid:
        """For each sample, the solid of that `number`; the first, if it is none of these."""

        def vector(table: jax.Array) -> jax.Array:
            first, *others = jnp.unstack(table[..., None, None], axis=1)
            for other, column in zip(self.numbers[1:], others, strict=True):
                first = jnp.where(number == other, column, first)
            return once(first)  # Each apart, so that those which no shape reads cost nothing.

        return Solid.of([row for table in jnp.split(self.table, 6) for row in vector(table)])

    def material(self, number: jax.Array) -> Material:
        """For each sample. What all these solids have in common is not looked up."""
        first, rgb = self.items[0], self.table[-3:, 0, None, None]
        finish = list[Scalar](first.finish)
        for column, (other, item) in enumerate(zip(self.numbers, self.items, strict=True)):
            tinted = "tendon" in (item.kind, first.kind)
            if tinted or (item.material, item.rgba) != (first.material, first.rgba):
                rgb = jnp.where(number == other, self.table[-3:, column, None, None], rgb)
            for i, value in enumerate(item.finish):
                if value != first.finish[i]:
                    finish[i] = jnp.where(number == other, value, finish[i])
        return Material(Vec.of(once(rgb)), *finish)

    def among(self, number: jax.Array) -> jax.Array:
        """Where `number` is that of one of these."""
        matches = (number == other for other in self.numbers)
        return functools.reduce(jnp.logical_or, matches, jnp.zeros(number.shape, bool))
