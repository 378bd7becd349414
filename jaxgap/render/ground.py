"""Opaque planes. OpenGL lights them at the vertices of a coarse grid, and it shows."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import mujoco

from jaxgap.render import lighting, textures
from jaxgap.render.rays import Rays
from jaxgap.render.scene import Scene
from jaxgap.render.solids import Solid
from jaxgap.render.vec import Scalar, Vec, clamp, smaller, stored, to_local, where


def _cell(x: Scalar, half: float, spacing: float) -> tuple[Scalar, Scalar]:
    """The two grid lines around `x`: regular cells from the centre, then a remainder."""
    step = 2 * max(spacing, half / (mujoco.mjMAXPLANEGRID - 2))
    cells = int(half / step)
    index = clamp(jnp.floor(x / step), -cells - 1, cells)
    lower = jnp.where(index < -cells, -half, index * step)
    return lower, jnp.where(index >= cells, half, (index + 1) * step)


def depth(plane: Solid, ray: Vec) -> Scalar:
    """The multiple of `ray` that reaches the endless plane; vast, where it misses."""
    return plane.center.dot(plane.axes[2]) / smaller(ray.dot(plane.axes[2]), -1e-6)


def shade(
    scene: Scene,
    number: int,
    rays: Rays,
    mipmaps: Mapping[int, textures.Mipmap],
    palettes: jax.Array,
) -> list[Vec]:
    """The textured lighting passes of the plane of this `number`, at the centres of pixels."""
    model, (item, plane) = scene.layout.model, scene.solids.get(number)
    eye = to_local(plane.axes, -plane.center)
    ray, right, down = (to_local(plane.axes, v) for v in rays[:3])
    inverse = 1.0 / smaller(ray.z, -1e-6)
    t = -eye.z * inverse
    x, y = stored((eye.x + t * ray.x, eye.y + t * ray.y))

    half_x, half_y, spacing = map(float, model.geom_size[item.index])
    (x0, x1), (y0, y1) = _cell(x, half_x, spacing), _cell(y, half_y, spacing)
    u, v = clamp((x - x0) / (x1 - x0 + 1e-9), 0, 1), clamp((y - y0) / (y1 - y0 + 1e-9), 0, 1)

    # Each cell is two triangles, which share the diagonal from (x1, y0) to (x0, y1).
    near = u + v < 1
    corner_x, corner_y = where(near, (x0, y0), (x1, y1))
    vx, vy = stored((jnp.stack([corner_x, x1, x0]), jnp.stack([corner_y, y0, y1])))
    vertices = plane.center + plane.axes[0] * vx + plane.axes[1] * vy
    material = lighting.Material(plane.rgb, *item.finish)
    lit = lighting.passes(scene.lights, vertices, plane.axes[2], -vertices.unit(), material)
    first, second = where(near, (u, v), (1 - v, 1 - u))
    colors = [
        color.map(lambda c: c[0] + (c[1] - c[0]) * first + (c[2] - c[0]) * second)
        for color in jax.tree.map(lambda c: jnp.broadcast_to(c, vx.shape), lit)
    ]
    if item.texture >= 0:
        repeat_x, repeat_y = (
            float(r) if r > 0 else 1.0 for r in model.mat_texrepeat[item.material]
        )
        if model.mat_texuniform[item.material]:
            repeat_x, repeat_y = repeat_x * half_x, repeat_y * half_y
        su, sv = repeat_x / (2 * half_x), -repeat_y / (2 * half_y)
        changes = [
            (su * t * (d.x - ray.x * d.z * inverse), sv * t * (d.y - ray.y * d.z * inverse))
            for d in (right, down)
        ]
        uv = su * x + repeat_x / 2 % 1, sv * y + repeat_y / 2 % 1
        weights = textures.sample_flat(mipmaps[item.texture], uv, *changes)
        colors = [color * textures.colored(palettes[item.texture], weights) for color in colors]
    return colors
