"""Pixels in full: solids, their mirror images and their shadows, over the backdrop.

Solids are shaded at each sample. Each sample is rounded to 8 bits, then they are averaged.
"""

import functools
from collections.abc import Mapping

import jax
import jax.numpy as jnp

from jaxgap.core.runtime import once
from jaxgap.render import ground, levels, lighting, rays, surface, visibility
from jaxgap.render.backdrop import Backdrop, Mipmaps
from jaxgap.render.scene import Scene
from jaxgap.render.shapes import MISS
from jaxgap.render.surface import Sight
from jaxgap.render.vec import Scalar, Vec, stored, stored_unit, where

_BLACK = Vec(0.0, 0.0, 0.0)


def _veiled(
    scene: Scene, color: Vec, sight: Sight, near: Scalar, planes: Mapping[int, list[Vec]]
) -> Vec:
    """Blends the transparent solids between `near` and the end of `sight` over `color`.

    MuJoCo draws each twice: nearest first, then farthest first. `planes` has the lighting passes of
    textured ones.
    """
    layers, distances = [], []
    for number, item, solid in scene.solids.those(lambda item: not item.opaque):
        t = solid.hit(item.shape, sight.origin, sight.ray, near)
        own = sight._replace(centre=sight.ray, depth=jnp.where(t < sight.depth, t, 1.0))
        lit = planes.get(number) or surface.shade(scene.lights, scene.solids.only(number), own)
        alpha = jnp.where(t < sight.depth, item.alpha, 0.0)
        layers.append(jnp.stack(jnp.broadcast_arrays(*sum(lit, _BLACK).clip(0.0, 1.0), alpha)))
        distances.append(solid.center.dot(solid.center))
    if layers:
        ordered = list(jnp.stack(layers)[jnp.argsort(jnp.stack(distances))])
        for layer in ordered + ordered[::-1]:
            color += (Vec.of(layer) - color) * layer[3]
    return color


def _in_light(
    scene: Scene, first: Sight, direct: jax.Array, behind: jax.Array, centre: Vec
) -> list[Scalar]:
    """Whether each lighting pass reaches the solid seen `direct`ly, or else the plane `behind`."""
    point = first.point
    for number, _, plane in scene.grounds:
        point = where((behind == number) & ~direct, centre * ground.depth(plane, centre), point)
    point = stored(point)
    blocked = functools.partial(visibility.blocked, scene.solids, first.number)
    hidden = (lighting.shadowed(light, point, blocked) for light in scene.casting)
    return [True, *(once(flag.astype(jnp.float32)) == 0 for flag in hidden)]


def paint(
    scene: Scene, mipmaps: Mipmaps, palettes: jax.Array, backdrop: Backdrop, pixels: jax.Array
) -> jax.Array:
    """The packed colours of `pixels`."""
    layout, bits = scene.layout, len(scene.solids).bit_length()
    # XLA would lift the scene's own arithmetic out of the loop over chunks, and compile a kernel
    # for each number. Tied to the pixels, it stays here.
    scene, palettes, pixels = once((scene, palettes, pixels))
    through = rays.through(layout, scene.axes, pixels)
    through = through._replace(centre=stored(through.centre))
    ray, backdrop = stored_unit(through.samples), backdrop.at(pixels)
    behind = backdrop.number(jnp.arange(layout.samples, dtype=jnp.int32)[:, None])

    opaque = scene.solids.those(lambda item: item.opaque)
    hit = visibility.nearest(opaque, rays.EYE, ray, layout.near, bits)
    sight = first = Sight(rays.EYE, ray, through.centre.unit(), *hit, 1.0)
    shown = direct = opaque.those(lambda item: not item.is_ground).among(hit.number)
    lit = _in_light(scene, first, direct, behind, through.centre)

    # A sample sees a solid directly or in the mirror, never both, so one shading serves the two.
    opaque, reflection = opaque.those(lambda item: not item.reflectance), None
    for number, item, plane in scene.solids.those(lambda item: item.reflectance):
        up, mirrored = plane.axes[2], (behind == number) & ~direct
        eye = up * (2 * plane.center.dot(up))
        bounced, centre = (stored(v - up * (2 * v.dot(up))) for v in (first.ray, first.centre))
        image = visibility.nearest(opaque, eye, bounced, first.depth, bits)
        depth = jnp.where(mirrored, image.depth, 0.0)
        reflection = Sight(eye, bounced, centre, depth, image.number, item.reflectance)
        sight = where(mirrored, reflection, first)
        shown |= mirrored & (image.depth < MISS / 4)

    color = _BLACK
    if opaque:
        depth, number = once((jnp.where(shown, sight.depth, 1.0), sight.number))
        sight = sight._replace(depth=depth, number=number)
        passes = surface.shade(scene.lights, opaque, sight)
        for part, reaches in zip(passes, lit, strict=True):
            color += where(shown & (reaches | ~direct), part, _BLACK)
    if reflection is not None:
        color = _veiled(scene, color, reflection, first.depth, {})
    scenery = zip(backdrop.colors(behind), lit, strict=False)
    color += levels.unpack(levels.add([jnp.where(on & ~direct, part, 0) for part, on in scenery]))
    sheer = {
        number: stored(ground.shade(scene, number, through, mipmaps, palettes))
        for number, item in zip(scene.solids.numbers, scene.solids.items, strict=True)
        if item.texture >= 0 and not item.opaque
    }
    color = _veiled(scene, color.clip(0.0, 1.0), first, layout.near, sheer)
    return levels.mean(list(once(levels.pack(color))))
