"""The sky and the opaque planes, as if nothing stood before them.

Which of them a sample sees is decided for each sample. They are shaded once, at the pixel's centre.
"""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxgap.core.runtime import once
from jaxgap.render import ground, levels, rays, sparse, textures, visibility
from jaxgap.render.scene import Scene
from jaxgap.render.vec import Vec, stored, where

Mipmaps = Mapping[int, textures.Mipmap]


def _byte(word: jax.Array, index: int | jax.Array) -> jax.Array:
    return word >> 8 * index & 255


class Grounds(NamedTuple):
    """The opaque planes, by their numbers among the solids.

    Attributes:
      seen: (pixels,), a byte for each sample: the number of the plane that it sees, or of none.
      passes: (pixels,) each, the packed colours of a plane's lighting passes.
      shown: (blocks,), whether any sample of a block sees the plane.
    """

    seen: jax.Array
    passes: dict[int, list[jax.Array]]
    shown: dict[int, jax.Array]


class Backdrop(NamedTuple):
    """Some pixels of `Grounds`, and the sky's packed colour behind them."""

    seen: jax.Array
    passes: dict[int, list[jax.Array]]
    sky: jax.Array

    def at(self, pixels: jax.Array) -> "Backdrop":
        def take(row: jax.Array) -> jax.Array:
            return row.at[pixels].get(mode="promise_in_bounds")

        return stored(jax.tree.map(take, self))

    def number(self, sample: int | jax.Array) -> jax.Array:
        return _byte(self.seen, sample)

    def colors(self, number: jax.Array) -> list[jax.Array]:
        """The packed passes of samples that see plane `number`. The sky has only the first."""
        colors = [self.sky]
        for plane, passes in self.passes.items():
            colors = where(number == plane, passes, colors + [0] * (len(passes) - len(colors)))
        return colors

    def pixels(self, samples: int) -> jax.Array:
        """The packed picture."""
        return levels.mean([levels.add(self.colors(self.number(i))) for i in range(samples)])


@jax.jit
def sky_weights(mipmaps: Mipmaps, view: tuple[Scene, jax.Array | None]) -> jax.Array:
    """(3, pixels): how much each pixel has of the sky's three colours, or of an image's."""
    scene, image = view
    layout = scene.layout
    if layout.sky is None:
        return jnp.zeros((3, layout.size**2), jnp.float32)
    mipmap = mipmaps[layout.sky] if image is None else textures.cube_of(image)
    through = rays.through(layout, scene.axes)
    turned = (Vec(v.x, v.z, -v.y) for v in through[:3])
    return jnp.stack(list(textures.sample_cube(mipmap, *turned)))


def _paint(
    mipmaps: Mipmaps,
    view: tuple[Scene, jax.Array],
    plane: int,
    vertices: jax.Array | None,
    pixels: jax.Array,
) -> jax.Array:
    (scene, palettes), pixels = once((view, pixels))  # As in `foreground.paint`.
    through = rays.through(scene.layout, scene.axes, pixels)
    colors = ground.shade(scene, plane, through, mipmaps, palettes, vertices)
    return jnp.stack([levels.pack(color) for color in colors])


@jax.jit
def grounds(mipmaps: Mipmaps, view: tuple[Scene, jax.Array]) -> Grounds:
    """Of a scene that holds only its opaque planes, and the colours of each texture."""
    scene = view[0]
    layout, planes = scene.layout, scene.solids
    ray = rays.through(layout, scene.axes).samples
    bits = (max(planes.numbers, default=0) + 1).bit_length()
    number = visibility.nearest(planes, rays.EYE, ray, layout.near, bits).number
    seen = once(sum(row << 8 * i for i, row in enumerate(number)))
    passes, shown, layers = {}, {}, 1 + len(scene.casting)
    for plane in planes.numbers:
        matches = (_byte(seen, i) == plane for i in range(layout.samples))
        shown[plane] = sparse.in_blocks(functools.reduce(jnp.logical_or, matches), layout.size)
        paint = functools.partial(_paint, mipmaps, view, plane, ground.vertex_colors(scene, plane))
        passes[plane] = list(sparse.paint_span(paint, shown[plane], layers, layout.size))
    return Grounds(seen, passes, shown)
