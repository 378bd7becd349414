"""A scene to pixels: a cheap backdrop everywhere, then the foreground where there may be any."""

import functools
from typing import NamedTuple

import jax

from jaxgap.core.runtime import once
from jaxgap.render import backdrop, cover, foreground, levels, memo, sparse, textures
from jaxgap.render.backdrop import Backdrop, Grounds, Mipmaps
from jaxgap.render.scene import Scene
from jaxgap.render.vec import Vec

Memos = tuple[memo.Memo[jax.Array], memo.Memo[Grounds]]


class View(NamedTuple):
    """A scene, with `Appearance.texture_rgb` and `Appearance.sky_image`."""

    scene: Scene
    palettes: jax.Array
    sky_image: jax.Array | None

    @property
    def of_sky(self) -> tuple[Scene, jax.Array | None]:
        """All that the sky's weights depend on."""
        solids, lamps = self.scene.solids.those(lambda item: False), self.scene.lamps[:0]
        return self.scene.replace(solids=solids, lamps=lamps, optics=()), self.sky_image

    @property
    def of_grounds(self) -> tuple[Scene, jax.Array]:
        """All that the opaque planes depend on."""
        return self.scene.replace(solids=self.scene.grounds), self.palettes


@jax.jit
def _frame(mipmaps: Mipmaps, view: View, memos: Memos) -> tuple[jax.Array, Memos]:
    scene, layout = view.scene, view.scene.layout
    sky = memo.recall(memos[0], backdrop.sky_weights, mipmaps, view.of_sky)
    grounds = memo.recall(memos[1], backdrop.grounds, mipmaps, view.of_grounds)
    (seen, passes, shown), color = grounds.result, Vec.of(sky.result)
    if layout.sky is not None and view.sky_image is None:
        color = textures.colored(view.palettes[layout.sky], color)
    behind = Backdrop(seen, passes, once(levels.pack(color)))
    paint = functools.partial(foreground.paint, scene, mipmaps, view.palettes, behind)
    wanted = cover.covered(layout, scene, shown)
    frame = sparse.paint_blocks(paint, wanted, behind.pixels(layout.samples), layout.size)
    return levels.to_bytes(frame).reshape(layout.size, layout.size, 3), (sky, grounds)


def rasterize(mipmaps: Mipmaps, view: View) -> jax.Array:
    """Returns the uint8 image (size, size, 3)."""
    memos = (
        memo.blank(backdrop.sky_weights, mipmaps, view.of_sky),
        memo.blank(backdrop.grounds, mipmaps, view.of_grounds),
    )
    return memo.in_turn(_frame, mipmaps, view, memos)
