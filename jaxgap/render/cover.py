"""Which blocks of pixels may show a solid, its mirror image or its shadow. None is ever missed."""

import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.core.runtime import once
from jaxgap.render import rays, sparse
from jaxgap.render.layout import Layout
from jaxgap.render.lighting import Light
from jaxgap.render.scene import Scene
from jaxgap.render.shapes import SHAPES
from jaxgap.render.solids import Solid, Solids
from jaxgap.render.vec import Scalar, Vec, clamp, larger, stored, where


class Capsules(NamedTuple):
    """The points within `radius` of a segment. Each number has an entry for each solid."""

    start: Vec
    end: Vec
    radius: jax.Array


def _around(solids: Solids) -> Capsules:
    center, axes, size, _ = solids.shaped(len(solids))
    half, radius = center * 0.0, jnp.zeros(len(solids))
    for shape, alike in solids.by_shape():
        chosen = np.isin(solids.numbers, alike.numbers)
        half, radius = where(chosen, SHAPES[shape].bound(axes, size), (half, radius))
    return Capsules(center - half, center + half, radius)


def _mirrored(capsules: Capsules, plane: Solid) -> Capsules:
    up = plane.axes[2]
    start, end = (point - up * (2 * (point - plane.center).dot(up)) for point in capsules[:2])
    return Capsules(start, end, capsules.radius)


def _shadows(capsules: Capsules, plane: Solid, light: Light) -> Capsules:
    """Capsules around the shadows on a plane; endless where those may be."""
    radius, up = capsules.radius, plane.axes[2]

    def of_sphere(center: Vec) -> tuple[Vec, jax.Array]:
        height = (center - plane.center).dot(up)
        if light.optics.cutoff is None:
            slope = light.direction.dot(up)
            return center - light.direction * (height / slope), radius / jnp.abs(slope)
        # The shadow is stretched by the light's slant, and magnified most at the nearest point.
        beam, lamp = center - light.pos, (light.pos - plane.center).dot(up)
        drop = (lamp - height) * jnp.sign(lamp)
        scale = jnp.abs(lamp) / drop
        growth = jnp.where(
            drop > radius, scale * jnp.sqrt(beam.dot(beam)) / (drop - radius), jnp.inf
        )
        return light.pos + beam * scale, radius * growth

    (start, first), (end, second) = map(of_sphere, capsules[:2])
    return Capsules(start, end, jnp.maximum(first, second))


def _touched(capsules: Capsules, ray: Vec, spread: float) -> jax.Array:
    """(capsules, rays): whether anything within `spread` radians of a unit ray may meet each."""
    start, end, radius = jax.tree.map(lambda x: x[:, None], capsules)
    farthest = jnp.sqrt(jnp.maximum(start.dot(start), end.dot(end))) + radius
    reach = radius + spread * farthest
    # The last term covers rounding, here and in the hits.
    room = reach * reach + 1e-5 * farthest * farthest - start.dot(start)
    step = end - start
    at, along = ray.dot(start), ray.dot(step)
    # Seen along the ray, a fraction s of the segment is at a squared distance of as² + 2bs + c.
    a, b = step.dot(step) - along * along, start.dot(step) - at * along
    s = clamp(-b / larger(a, 1e-12), 0.0, 1.0)
    return ~(s * (a * s + 2 * b) - at * at > room)  # Also where a number is not finite.


def covered(layout: Layout, scene: Scene, shown: dict[int, jax.Array]) -> jax.Array:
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
    ray = stored(rays.towards(layout, scene.axes, row + middle, column + middle).unit())
    spread = math.hypot(middle + 3 / 8, middle + 1 / 8) * layout.pitch  # To the farthest sample.
    every = jax.tree.map(lambda *parts: jnp.concatenate(parts), *(view for view, _ in views))
    touched = iter(once(_touched(stored(every), ray, spread).astype(jnp.int32)))
    flags = jnp.zeros(len(row), bool)
    for view, within in views:
        flags |= (sum(itertools.islice(touched, len(view.radius))) > 0) & within
    return once(flags.astype(jnp.int32)) > 0
