"""A scene to pixels, multisampled as OpenGL does it.

Visibility is decided at four samples in each pixel. Planes and the sky are shaded once per pixel,
at its centre; the other solids are shaded per sample.
"""

import functools
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.core.runtime import once
from jaxgap.render import ground, lighting, surface, textures
from jaxgap.render.layout import Layout
from jaxgap.render.scene import Scene, Solid
from jaxgap.render.shapes import MISS, PLANE
from jaxgap.render.vec import Scalar, Vec, to_world, where

# The standard four-sample pattern: offsets right and up from the pixel's centre.
_SAMPLES = np.array([[-1, -3], [3, -1], [-3, 1], [1, 3]]) / 8
_ORIGIN = Vec(0.0, 0.0, 0.0)
_BLACK = Vec(0.0, 0.0, 0.0)
Textures = Mapping[int, tuple[textures.Mipmap, jax.Array]]


def _rays(layout: Layout, scene: Scene) -> tuple[tuple[Vec, Vec, Vec], Vec]:
    """Rays through pixel centres with their change per pixel, and unit rays (samples, pixels)."""
    size, model, pitch = layout.size, layout.model, layout.pitch
    row, column = np.divmod(np.arange(size * size), size)
    x, y = (column + 0.5 - size / 2) * pitch, (size / 2 - row - 0.5) * pitch
    multisampled = layout.effects.multisampling and model.vis.quality.offsamples > 1
    offsets = _SAMPLES * pitch if multisampled else np.zeros((1, 2))
    samples = np.stack(np.broadcast_arrays(x + offsets[:, :1], y + offsets[:, 1:], -1.0))
    samples /= np.linalg.norm(samples, axis=0)
    centres = to_world(scene.camera, Vec(jnp.asarray(x), jnp.asarray(y), -1.0))
    right, down = scene.camera[0] * pitch, scene.camera[1] * -pitch
    return (centres, right, down), to_world(scene.camera, Vec.of(jnp.asarray(samples)))


def _nearest(
    solids: Mapping[int, Solid], origin: Vec, direction: Vec, beyond: Scalar, bits: int
) -> jax.Array:
    """The nearest hit's distance as float32 bits, with the solid's number in the lowest `bits`.

    Positive floats sort as their bits do, so one running minimum finds both.
    """
    low = (1 << bits) - 1
    best = jnp.full(direction.x.shape, np.float32(MISS / 2).view(np.int32) | low)
    for number, solid in solids.items():
        t = solid.hit(origin, direction, beyond).astype(jnp.float32)
        best = jnp.minimum(best, t.view(jnp.int32) & ~low | number)
    return once(best.view(jnp.float32))


def _split(hit: jax.Array, bits: int) -> tuple[jax.Array, jax.Array]:
    """The distance and the solid's number. A miss has a number that no solid has."""
    return hit, hit.view(jnp.int32) & (1 << bits) - 1


def _blocked(
    solids: Sequence[Solid], own: Scalar, origin: Vec, direction: Vec, distance: Scalar
) -> Scalar:
    """Whether a solid other than number `own` shadows the end of the ray. Planes cast nothing."""
    hidden = jnp.zeros(jnp.shape(distance), bool)
    for number, solid in enumerate(solids):
        if solid.item.shape != PLANE:
            hidden |= (solid.hit(origin, direction, 0.0) < distance) & (own != number)
    return once(hidden.astype(jnp.float32)) > 0


def _veiled(
    scene: Scene,
    color: Vec,
    origin: Vec,
    ray: Vec,
    near: Scalar,
    far: Scalar,
    dim: float,
    planes: Mapping[int, list[Vec]],
) -> Vec:
    """Blends the transparent solids between `near` and `far` over `color`.

    MuJoCo draws each twice: nearest first, then farthest first. `planes` has the lighting passes of
    textured ones.
    """
    layers, distances = [], []
    for number, solid in enumerate(scene.solids):
        if not solid.item.opaque:
            t = solid.hit(origin, ray, near)
            sight = surface.Sight(origin, ray, ray, jnp.where(t < far, t, 1.0), 0, dim)
            lit = planes.get(number) or surface.shade(scene.lights, {0: solid}, sight)
            alpha = jnp.where(t < far, solid.item.alpha, 0.0)
            layers.append(jnp.stack(jnp.broadcast_arrays(*sum(lit, _BLACK).clip(0.0, 1.0), alpha)))
            distances.append(solid.center.dot(solid.center))
    if layers:
        ordered = list(jnp.stack(layers)[jnp.argsort(jnp.stack(distances))])
        for layer in ordered + ordered[::-1]:
            color += (Vec.of(layer) - color) * layer[3]
    return color


def _backdrop(
    layout: Layout, scene: Scene, maps: Textures, centres: tuple[Vec, Vec, Vec], number: jax.Array
) -> Vec:
    """Each sample's colour if it sees the sky or an opaque plane."""
    color = _BLACK
    if layout.sky is not None:
        turned = (Vec(v.x, v.z, -v.y) for v in centres)
        color = once(textures.sample_cube(*maps[layout.sky], *turned))
    for n, plane in enumerate(scene.solids):
        if plane.item.is_ground:
            texture = maps.get(plane.item.texture)
            point, colors = ground.shade(layout.model, plane, scene.lights, centres, texture)
            blocked = functools.partial(_blocked, scene.solids, n)
            lit = once(lighting.combine(scene.lights, colors, point, blocked))
            color = where(number == n, lit, color)
    return color


def rasterize(layout: Layout, scene: Scene, maps: Textures) -> jax.Array:
    """Returns the uint8 image (size, size, 3)."""
    model, bits = layout.model, len(scene.solids).bit_length()
    near = float(model.vis.map.znear * model.stat.extent)
    centres, ray = _rays(layout, scene)
    opaque = {n: solid for n, solid in enumerate(scene.solids) if solid.item.opaque}
    depth, number = _split(_nearest(opaque, _ORIGIN, ray, near, bits), bits)
    backdrop = _backdrop(layout, scene, maps, centres, number)
    direct = jnp.zeros(number.shape, bool)
    for n, solid in opaque.items():
        direct |= (number == n) & (not solid.item.is_ground)

    # A sample sees a solid directly or in the mirror, never both, so one shading serves the two.
    sight, shown = surface.Sight(_ORIGIN, ray, centres[0].unit(), depth, number, 1.0), direct
    mirror = next((n for n, solid in opaque.items() if solid.item.reflectance), None)
    if mirror is not None:
        plane = opaque.pop(mirror)
        up, mirrored = plane.axes[2], number == mirror
        eye = up * (2 * plane.center.dot(up))
        bounced, centre = (v - up * (2 * v.dot(up)) for v in (ray, sight.centre))
        image_depth, image = _split(_nearest(opaque, eye, bounced, depth, bits), bits)
        reflection = surface.Sight(eye, bounced, centre, image_depth, image, plane.item.reflectance)
        sight = where(mirrored, reflection, sight)
        shown |= mirrored & (image_depth < MISS / 4)

    color = _BLACK
    if opaque:
        sight = sight._replace(depth=once(jnp.where(shown, sight.depth, 1.0)), ray=once(sight.ray))
        color = lighting.combine(
            scene.lights,
            surface.shade(scene.lights, opaque, sight),
            sight.point,
            lambda *light_ray: direct & _blocked(scene.solids, sight.number, *light_ray),
        )
        color = where(shown, color, _BLACK)
    if mirror is not None:
        far = jnp.where(mirrored, image_depth, 0.0)
        color = _veiled(scene, color, eye, bounced, depth, far, plane.item.reflectance, {})
    color = (color + where(direct, _BLACK, backdrop)).clip(0.0, 1.0)
    sheer = {
        n: once(ground.shade(model, solid, scene.lights, centres, maps[solid.item.texture])[1])
        for n, solid in enumerate(scene.solids)
        if solid.item.texture >= 0 and not solid.item.opaque
    }
    color = _veiled(scene, color, _ORIGIN, ray, near, depth, 1.0, sheer)

    # Each sample is rounded to 8 bits, then the samples are averaged.
    levels = once(color.map(lambda c: jnp.floor(c * 255 + 0.5)))
    pixels = once(levels.map(lambda c: sum(c) / len(c) + 0.5))
    return jnp.stack(list(pixels), axis=-1).astype(jnp.uint8).reshape(layout.size, layout.size, 3)
