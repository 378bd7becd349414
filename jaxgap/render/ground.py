"""Opaque planes. OpenGL lights them at the vertices of a coarse grid, and it shows."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import mujoco

from jaxgap.render import lighting, textures
from jaxgap.render.scene import Solid
from jaxgap.render.vec import Scalar, Vec, to_local, where


def _cell(x: Scalar, half: float, spacing: float) -> tuple[Scalar, Scalar]:
    """The two grid lines around `x`: regular cells from the centre, then a remainder."""
    step = 2 * max(spacing, half / (mujoco.mjMAXPLANEGRID - 2))
    cells = int(half / step)
    index = jnp.clip(jnp.floor(x / step), -cells - 1, cells)
    lower = jnp.where(index < -cells, -half, index * step)
    return lower, jnp.where(index >= cells, half, (index + 1) * step)


def shade(
    model: mujoco.MjModel,
    plane: Solid,
    lights: Sequence[lighting.Light],
    rays: Sequence[Vec],
    texture: tuple[textures.Mipmap, jax.Array] | None,
) -> tuple[Vec, list[Vec]]:
    """Returns where each ray meets the plane, and the textured lighting passes there.

    `rays` holds the directions through pixel centres, and their changes one pixel right and down.
    """
    eye = to_local(plane.axes, -plane.center)
    ray, right, down = (to_local(plane.axes, v) for v in rays)
    inverse = 1.0 / jnp.minimum(ray.z, -1e-6)
    t = -eye.z * inverse
    x, y = eye.x + t * ray.x, eye.y + t * ray.y

    half_x, half_y, spacing = map(float, model.geom_size[plane.item.index])
    (x0, x1), (y0, y1) = _cell(x, half_x, spacing), _cell(y, half_y, spacing)
    u, v = jnp.clip((x - x0) / (x1 - x0 + 1e-9), 0, 1), jnp.clip((y - y0) / (y1 - y0 + 1e-9), 0, 1)

    def at_vertex(vx: Scalar, vy: Scalar) -> list[Vec]:
        point = plane.center + plane.axes[0] * vx + plane.axes[1] * vy
        return lighting.passes(lights, point, plane.axes[2], -point.unit(), plane.material)

    # Each cell is two triangles, which share the diagonal from (x1, y0) to (x0, y1).
    near = u + v < 1
    corner = at_vertex(*where(near, (x0, y0), (x1, y1)))
    first, second = where(near, (u, v), (1 - v, 1 - u))
    colors = [
        c + (a - c) * first + (b - c) * second
        for c, a, b in zip(corner, at_vertex(x1, y0), at_vertex(x0, y1), strict=True)
    ]
    if texture is not None:
        material = plane.item.material
        repeat_x, repeat_y = (float(r) if r > 0 else 1.0 for r in model.mat_texrepeat[material])
        if model.mat_texuniform[material]:
            repeat_x, repeat_y = repeat_x * half_x, repeat_y * half_y
        su, sv = repeat_x / (2 * half_x), -repeat_y / (2 * half_y)
        changes = [
            (su * t * (d.x - ray.x * d.z * inverse), sv * t * (d.y - ray.y * d.z * inverse))
            for d in (right, down)
        ]
        uv = su * x + repeat_x / 2 % 1, sv * y + repeat_y / 2 % 1
        tint = textures.sample_flat(*texture, uv, *changes)
        colors = [color * tint for color in colors]
    return rays[0] * t, colors
