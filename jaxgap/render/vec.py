"""Three-vectors held as three arrays, so that per-sample arithmetic vectorises over samples."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp

from jaxgap.core.runtime import once

Scalar = Any  # A Python number, or an array with one entry per sample.


# `jnp.maximum` and `jnp.clip` pass NaN on, which takes a CPU several instructions in place of one.
def larger(a: Scalar, b: Scalar) -> jax.Array:
    return jnp.where(a > b, a, b)


def smaller(a: Scalar, b: Scalar) -> jax.Array:
    return jnp.where(a < b, a, b)


def clamp(x: Scalar, lo: Scalar, hi: Scalar) -> jax.Array:
    """NaN becomes `lo`."""
    return smaller(larger(x, lo), hi)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Vec:
    """A point, direction or RGB colour. Operators act per component and broadcast scalars."""

    x: Scalar
    y: Scalar
    z: Scalar

    @staticmethod
    def of(array: Any) -> Vec:
        """Splits an array whose first axis has length 3."""
        return Vec(*jnp.unstack(array[:3]))

    def __iter__(self) -> Iterator[Scalar]:
        return iter((self.x, self.y, self.z))

    def map(self, fn: Callable[..., Scalar], *others: Vec | Scalar) -> Vec:
        """Applies `fn` to each component, with the matching components of `others`."""
        columns = [other if isinstance(other, Vec) else (other,) * 3 for other in others]
        return Vec(*(fn(*parts) for parts in zip(self, *columns, strict=True)))

    def __add__(self, other: Vec | Scalar) -> Vec:
        return self.map(lambda a, b: a + b, other)

    def __sub__(self, other: Vec | Scalar) -> Vec:
        return self.map(lambda a, b: a - b, other)

    def __mul__(self, other: Vec | Scalar) -> Vec:
        return self.map(lambda a, b: a * b, other)

    def __truediv__(self, other: Vec | Scalar) -> Vec:
        return self.map(lambda a, b: a / b, other)

    def __neg__(self) -> Vec:
        return self.map(lambda a: -a)

    def dot(self, other: Vec) -> Scalar:
        return self.x * other.x + self.y * other.y + self.z * other.z

    def unit(self) -> Vec:
        return self * (1.0 / jnp.sqrt(self.dot(self) + 1e-30))

    def clip(self, lo: float, hi: float) -> Vec:
        return self.map(lambda a: clamp(a, lo, hi))


Axes = tuple[Vec, Vec, Vec]


def axes_of(rotation: Any) -> Axes:
    """The columns of a (3, 3) rotation: a frame's own axes in world coordinates."""
    x, y, z = map(Vec.of, jnp.unstack(rotation, axis=1))
    return x, y, z


def to_local(axes: Axes, v: Vec) -> Vec:
    return Vec(*(axis.dot(v) for axis in axes))


def to_world(axes: Axes, v: Vec) -> Vec:
    return axes[0] * v.x + axes[1] * v.y + axes[2] * v.z


def where(condition: Scalar, a: Any, b: Any) -> Any:
    """`jnp.where` over two trees of one structure, such as two `Vec`s."""
    return jax.tree.map(lambda p, q: jnp.where(condition, p, q), a, b)


def stored[Tree](tree: Tree) -> Tree:
    """`once`, in one kernel and not one for each leaf. The leaves are broadcast together."""
    leaves, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(
        structure, jnp.unstack(once(jnp.stack(jnp.broadcast_arrays(*leaves))))
    )


def stored_unit(v: Vec) -> Vec:
    """`stored(v.unit())`, with one square root and not one for each component."""
    return stored(v * once(jax.lax.rsqrt(v.dot(v) + 1e-30)))
