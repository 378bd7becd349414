"""Rays against MuJoCo's primitive shapes.

Each `hit` takes an origin relative to the shape's centre and a unit direction, and returns the
distance at which the ray enters the shape; on a miss, `MISS` or NaN. Each `normal` takes a surface
point relative to the centre. Each `bound` returns a capsule that holds the shape, as the offset of
one end and a radius. Sizes are MuJoCo's: radius and half-length, or three half-extents.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import mujoco

from jaxgap.render.vec import Axes, Scalar, Vec, clamp, larger, smaller, to_local, to_world, where

MISS = 1e9


class Shape(NamedTuple):
    hit: Callable[[Vec, Vec, Axes, Vec], Scalar]
    normal: Callable[[Vec, Axes, Vec], Vec]
    bound: Callable[[Axes, Vec], tuple[Vec, Scalar]]


def _root(x: Scalar) -> Scalar:
    return jnp.sqrt(larger(x, 0.0))


def _nonzero(x: Scalar) -> Scalar:
    return jnp.where(jnp.abs(x) < 1e-12, 1e-12, x)


def _entry(b: Scalar, c: Scalar) -> Scalar:
    """The smaller root of t^2 + 2bt + c; NaN if it has none."""
    return -b - jnp.sqrt(b * b - c)


def _sphere_hit(origin: Vec, direction: Vec, axes: Axes, size: Vec) -> Scalar:
    return _entry(direction.dot(origin), origin.dot(origin) - size.x * size.x)


def _capsule_hit(origin: Vec, direction: Vec, axes: Axes, size: Vec) -> Scalar:
    # The ray enters the capsule where it enters one of the spheres that sweep it: the one
    # nearest to where it enters the infinite cylinder.
    along, height = direction.dot(axes[2]), origin.dot(axes[2])
    b, c = direction.dot(origin), origin.dot(origin) - size.x * size.x
    flat_a, flat_b = larger(1.0 - along * along, 1e-9), b - height * along
    t = (-flat_b - jnp.sqrt(flat_b * flat_b - flat_a * (c - height * height))) / flat_a
    z = clamp(height + t * along, -size.y, size.y)
    return _entry(b - z * along, c + z * (z - 2 * height))


def _capsule_normal(point: Vec, axes: Axes, size: Vec) -> Vec:
    return point - axes[2] * clamp(point.dot(axes[2]), -size.y, size.y)


def _ellipsoid_hit(origin: Vec, direction: Vec, axes: Axes, size: Vec) -> Scalar:
    o, d = to_local(axes, origin) / size, to_local(axes, direction) / size
    scale = 1.0 / d.dot(d)
    return _entry(o.dot(d) * scale, (o.dot(o) - 1.0) * scale)


def _slab(origin: Scalar, direction: Scalar, half: Scalar) -> tuple[Scalar, Scalar]:
    """Where a ray enters and leaves |x| <= half."""
    inverse = 1.0 / _nonzero(direction)
    middle, reach = -origin * inverse, half * jnp.abs(inverse)
    return middle - reach, middle + reach


def _cylinder_hit(origin: Vec, direction: Vec, axes: Axes, size: Vec) -> Scalar:
    o, d = to_local(axes, origin), to_local(axes, direction)
    dx = _nonzero(d.x)
    a, b, moment = dx * dx + d.y * d.y, o.x * dx + o.y * d.y, o.x * d.y - o.y * dx
    discriminant = a * size.x * size.x - moment * moment
    near, far = _slab(o.z, d.z, size.y)
    enter = larger(near, (-b - _root(discriminant)) / a)
    leave = smaller(far, (-b + _root(discriminant)) / a)
    return jnp.where((discriminant > 0) & (enter < leave), enter, MISS)


def _cylinder_normal(point: Vec, axes: Axes, size: Vec) -> Vec:
    height = point.dot(axes[2])
    radial = point - axes[2] * height
    on_cap = jnp.abs(height) - size.y > _root(radial.dot(radial)) - size.x
    return where(on_cap, axes[2] * height, radial)


def _box_hit(origin: Vec, direction: Vec, axes: Axes, size: Vec) -> Scalar:
    x, y, z = map(_slab, to_local(axes, origin), to_local(axes, direction), size)
    enter = larger(larger(x[0], y[0]), z[0])
    return jnp.where(enter < smaller(smaller(x[1], y[1]), z[1]), enter, MISS)


def _box_normal(point: Vec, axes: Axes, size: Vec) -> Vec:
    local = to_local(axes, point)
    excess = local.map(jnp.abs) - size
    largest = larger(larger(excess.x, excess.y), excess.z)
    return to_world(axes, local.map(lambda p, e: jnp.where(e >= largest, p, 0.0), excess))


def _plane_hit(origin: Vec, direction: Vec, axes: Axes, size: Vec) -> Scalar:
    o, d = to_local(axes, origin), to_local(axes, direction)
    t = -o.z / d.z
    inside = (jnp.abs(o.x + t * d.x) <= size.x) & (jnp.abs(o.y + t * d.y) <= size.y)
    return jnp.where(inside & (d.z < 0), t, MISS)


def _round_bound(axes: Axes, size: Vec) -> tuple[Vec, Scalar]:
    return axes[2] * size.y, size.x


def _box_bound(axes: Axes, size: Vec) -> tuple[Vec, Scalar]:
    """Along the longest side."""
    x, y, z = size
    along = [
        (axes[0] * x, y * y + z * z),
        (axes[1] * y, x * x + z * z),
        (axes[2] * z, x * x + y * y),
    ]
    half, square = where(x > larger(y, z), along[0], where(y > z, along[1], along[2]))
    return half, jnp.sqrt(square)


_Geom = mujoco.mjtGeom
PLANE, CAPSULE = int(_Geom.mjGEOM_PLANE), int(_Geom.mjGEOM_CAPSULE)
ROUND = CAPSULE, int(_Geom.mjGEOM_SPHERE), int(_Geom.mjGEOM_CYLINDER)  # Those with a radius.
SHAPES = {
    PLANE: Shape(
        _plane_hit,
        lambda point, axes, size: axes[2],
        lambda axes, size: _box_bound(axes, Vec(size.x, size.y, 0.0)),
    ),
    CAPSULE: Shape(_capsule_hit, _capsule_normal, _round_bound),
    int(_Geom.mjGEOM_SPHERE): Shape(
        _sphere_hit, lambda point, axes, size: point, lambda axes, size: (axes[2] * 0.0, size.x)
    ),
    int(_Geom.mjGEOM_ELLIPSOID): Shape(
        _ellipsoid_hit,
        lambda point, axes, size: to_world(axes, to_local(axes, point) / (size * size)),
        _box_bound,
    ),
    int(_Geom.mjGEOM_CYLINDER): Shape(_cylinder_hit, _cylinder_normal, _round_bound),
    int(_Geom.mjGEOM_BOX): Shape(_box_hit, _box_normal, _box_bound),
}
