"""Opaque planes. OpenGL lights them at the vertices of a coarse grid, and it shows."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgap.core.runtime import once
from jaxgap.render import levels, lighting, textures
from jaxgap.render.rays import Rays
from jaxgap.render.scene import Scene
from jaxgap.render.solids import Solid
from jaxgap.render.vec import Scalar, Vec, clamp, smaller, stored, to_local, where

_FINE = 1023  # The levels of a vertex's colour, which is not yet rounded to 8 bits.


class _Lines(NamedTuple):
    """A grid's lines across one axis, numbered from the centre: regular, then one at each edge."""

    half: float
    step: float

    @property
    def last(self) -> int:
        return int(self.half / self.step) + 1

    def place(self, line: jax.Array) -> jax.Array:
        return clamp(line * self.step, -self.half, self.half)

    def before(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The line before `x`, and how far `x` is on its way to the next."""
        line = clamp(jnp.floor(x / self.step), -self.last, self.last - 1)
        lower, upper = self.place(line), self.place(line + 1)
        return line, clamp((x - lower) / (upper - lower + 1e-9), 0, 1)


def _grid(scene: Scene, number: int) -> list[_Lines]:
    item = scene.solids.only(number).items[0]
    *halves, spacing = map(float, scene.layout.model.geom_size[item.index])
    return [_Lines(h, 2 * max(spacing, h / (mujoco.mjMAXPLANEGRID - 2))) for h in halves]


def _lit(scene: Scene, number: int, i: jax.Array, j: jax.Array) -> list[Vec]:
    """The lighting passes where lines `i` and `j` cross."""
    (item, plane), (along_x, along_y) = scene.solids.get(number), _grid(scene, number)
    points = plane.center + plane.axes[0] * along_x.place(i) + plane.axes[1] * along_y.place(j)
    material = lighting.Material(plane.rgb, *item.finish)
    lit = lighting.passes(scene.lights, points, plane.axes[2], -points.unit(), material)
    return jax.tree.map(lambda c: jnp.broadcast_to(c, i.shape), lit)


def vertex_colors(scene: Scene, number: int) -> jax.Array | None:
    """A plane's packed passes at each vertex, unless it has more vertices than there are pixels."""
    lines = [np.arange(-along.last, along.last + 1) for along in _grid(scene, number)]
    crossings = np.array(np.meshgrid(*lines), np.float32).reshape(2, -1)
    if crossings.shape[1] > scene.layout.size**2:
        return None
    return jnp.stack([levels.pack(c, _FINE) for c in _lit(scene, number, *jnp.asarray(crossings))])


def _interpolated(
    scene: Scene, number: int, x: jax.Array, y: jax.Array, vertices: jax.Array | None
) -> list[Vec]:
    """The lighting passes at points of a plane, from the corners of their triangles."""
    along_x, along_y = _grid(scene, number)
    (i, u), (j, v) = stored((along_x.before(x), along_y.before(y)))
    # Each cell is two triangles, which share the diagonal from (i + 1, j) to (i, j + 1).
    near = u + v < 1
    own, right, up = np.eye(3, dtype=np.float32)[..., None]
    i, j = i + own * ~near + right, j + own * ~near + up
    if vertices is None:
        lit = _lit(scene, number, *stored((i, j)))
    else:
        at = (j + along_y.last) * (2 * along_x.last + 1) + i + along_x.last
        at = once(at.astype(jnp.int32))
        lit = [levels.unpack(once(row.at[at].get(mode="clip")), _FINE) for row in vertices]
    first, second = where(near, (u, v), (1 - v, 1 - u))
    return [
        color.map(lambda c: c[0] + (c[1] - c[0]) * first + (c[2] - c[0]) * second) for color in lit
    ]


def depth(plane: Solid, ray: Vec) -> Scalar:
    """The multiple of `ray` that reaches the endless plane; vast, where it misses."""
    return plane.center.dot(plane.axes[2]) / smaller(ray.dot(plane.axes[2]), -1e-6)


def shade(
    scene: Scene,
    number: int,
    rays: Rays,
    mipmaps: Mapping[int, textures.Mipmap],
    palettes: jax.Array,
    vertices: jax.Array | None = None,
) -> list[Vec]:
    """The textured lighting passes of the plane of this `number`, at the centres of pixels.

    `vertices` are its `vertex_colors`; if None, they are worked out for each pixel.
    """
    model, (item, plane) = scene.layout.model, scene.solids.get(number)
    eye = to_local(plane.axes, -plane.center)
    ray, right, down = (to_local(plane.axes, v) for v in rays[:3])
    inverse = 1.0 / smaller(ray.z, -1e-6)
    t = -eye.z * inverse
    x, y = stored((eye.x + t * ray.x, eye.y + t * ray.y))
    colors = _interpolated(scene, number, x, y, vertices)
    if item.texture >= 0:
        half_x, half_y = map(float, model.geom_size[item.index, :2])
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
