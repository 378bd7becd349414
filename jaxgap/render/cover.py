"""Which blocks of pixels may show a solid, its mirror image or its shadow. None is ever missed."""

import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxgap.core.runtime import once
from jaxgap.render import rays, sparse
from jaxgap.render.layout import Layout
from jaxgap.render.lighting import Light
from jaxgap.render.scene import Scene
from jaxgap.render.shapes import SHAPES
from jaxgap.render.solids import Solid, Solids
from jaxgap.render.vec import Scalar, Vec


class Capsules(NamedTuple):
    """The points within `radius` (solids,) of a segment between `ends` (2, solids)."""

    ends: Vec
    radius: jax.Array


def _around(solids: Solids) -> Capsules:
    groups = [Capsules(Vec.of(jnp.zeros((3, 2, 0))), jnp.zeros(0))]
    for shape, alike in solids.by_shape():
        center, axes, size, _ = Solid.of(alike.table)
        half, radius = SHAPES[shape].bound(axes, size)
        groups.append(Capsules(center + half * jnp.array([[-1.0], [1.0]]), radius))
    return jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=-1), *groups)


def _mirrored(capsules: Capsules, plane: Solid) -> Capsules:
    up = plane.axes[2]
    return capsules._replace(ends=capsules.ends - up * (2 * (capsules.ends - plane.center).dot(up)))


def _shadows(capsules: Capsules, plane: Solid, light: Light) -> Capsules:
    """Capsules around the shadows on a plane; endless where those may be."""
    (ends, radius), up = capsules, plane.axes[2]
    height = (ends - plane.center).dot(up)
    if light.optics.cutoff is None:
        slope = light.direction.dot(up)
        return Capsules(ends - light.direction * (height / slope), radius / jnp.abs(slope))
    # A sphere's shadow is stretched by the light's slant, and magnified most at its nearest point.
    beam, lamp = ends - light.pos, (light.pos - plane.center).dot(up)
    drop = (lamp - height) * jnp.sign(lamp)
    growth = jnp.sqrt(beam.dot(beam)) / drop * jnp.abs(lamp) / (drop - radius)
    growth = jnp.where(drop > radius, growth, jnp.inf)
    return Capsules(light.pos + beam * (jnp.abs(lamp) / drop), radius * jnp.maximum(*growth))


def _touched(capsules: Capsules, ray: Vec, spread: float) -> jax.Array:
    """(capsules, rays): whether anything within `spread` radians of a unit ray may meet each."""
    start, end = (capsules.ends.map(lambda c, i=i: c[i]) for i in (0, 1))
    farthest = jnp.sqrt(jnp.maximum(start.dot(start), end.dot(end))) + capsules.radius
    reach = capsules.radius + spread * farthest
    # The last term covers rounding, here and in the hits.
    room = reach * reach + 1e-5 * farthest * farthest - start.dot(start)
    step = end - start
    numbers = once(jnp.stack([*start, *step, start.dot(step), step.dot(step), room]))
    *points, lean, length, room = jnp.unstack(numbers[..., None])
    at, along = ray.dot(Vec(*points[:3])), ray.dot(Vec(*points[3:]))
    # Seen along the ray, a fraction s of the segment is at a squared distance of as² + 2bs + c.
    a, b = length - along * along, lean - at * along
    s = jnp.clip(-b / jnp.maximum(a, 1e-12), 0.0, 1.0)
    return ~(s * (a * s + 2 * b) - at * at > room)  # Also where a number is not finite.


def covered(layout: Layout, scene: Scene, shown: dict[int, Scalar]) -> jax.Array:
    """A flag for each block. `shown` has, by its number, the blocks that show each ground."""
    row, column = sparse.block_corners(layout.size)
    bodies = scene.solids.those(lambda item: not item.is_ground)
    unmirroring = scene.solids.those(lambda item: not item.reflectance)
    views: list[tuple[Capsules, Scalar]] = [(capsules := _around(bodies), True)]
    for number, item, plane in scene.grounds:
        images = [_shadows(capsules, plane, light) for light in scene.casting]
        images += [_mirrored(_around(unmirroring), plane)] if item.reflectance else []
        views += [(image, shown[number]) for image in images]

    middle = (sparse.BLOCK - 1) / 2
    ray = once(rays.towards(layout, scene.axes, row + middle, column + middle).unit())
    spread = math.hypot(middle + 3 / 8, middle + 1 / 8) * layout.pitch  # To the farthest sample.
    every = jax.tree.map(lambda *parts: jnp.concatenate(parts, -1), *(view for view, _ in views))
    touched = iter(once(_touched(every, ray, spread).astype(jnp.int32)))
    flags = jnp.zeros(len(row), bool)
    for view, where in views:
        flags |= (sum(itertools.islice(touched, len(view.radius))) > 0) & where
    return once(flags.astype(jnp.int32)) > 0
