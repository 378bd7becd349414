"""The colour of the solid that each sample sees."""

from collections.abc import Sequence
from typing import NamedTuple

import jax

from jaxgap.core.runtime import once
from jaxgap.render import lighting
from jaxgap.render.shapes import SHAPES
from jaxgap.render.solids import Solids
from jaxgap.render.vec import Scalar, Vec, smaller, stored, where

# The cosine at which a ray meets the outermost of the 28 facets around one of MuJoCo's shapes.
_GRAZING = 0.12


class Sight(NamedTuple):
    """What each sample sees.

    Attributes:
      origin: the eye, or its mirror image.
      ray: the unit ray through the sample.
      centre: the unit ray through the centre of the sample's pixel.
      depth: the distance to the surface.
      number: which solid that is.
      dim: the factor on the solid's colour; the reflectance, if seen in a mirror.
    """

    origin: Vec
    ray: Vec
    centre: Vec
    depth: Scalar
    number: Scalar
    dim: Scalar

    @property
    def point(self) -> Vec:
        return self.origin + self.ray * self.depth


def shade(lights: Sequence[lighting.Light], solids: Solids, sight: Sight) -> list[Vec]:
    """Returns the lighting passes of each sample, which sees one of `solids`.

    OpenGL colours a sample with its facet's shading extrapolated to the pixel's centre, which
    sharpens outlines. Following it to first order is worth about 6 dB on the bodies.
    """
    solid, material = solids.pick(sight.number), solids.material(sight.number)
    material = material._replace(rgb=material.rgb * sight.dim)
    place, ray = stored((sight.point, sight.ray))
    point, offset = place - solid.center, stored((sight.centre - ray) * sight.depth)

    def outward(point: Vec) -> Vec:
        normal = None
        for shape, alike in solids.by_shape():
            own = SHAPES[shape].normal(point, solid.axes, solid.size)
            normal = own if normal is None else where(alike.among(sight.number), own, normal)
        assert normal is not None
        return normal

    def colors_of(normal: Vec) -> list[Vec]:
        return lighting.passes(lights, place, normal, -ray, material)

    long = stored(outward(point))
    shrink = once(jax.lax.rsqrt(long.dot(long) + 1e-30))
    normal = long * shrink
    slide = offset - ray * (offset.dot(normal) / smaller(ray.dot(normal), -_GRAZING))
    _, change = jax.jvp(outward, (point,), (stored(slide),))
    change = stored(change)
    # A unit normal keeps only the part of the change that is across it.
    change = stored((change - long * (long.dot(change) * shrink * shrink)) * shrink)
    colors, changes = jax.jvp(colors_of, (normal,), (change,))
    return [(color + change).clip(0.0, 1.0) for color, change in zip(colors, changes, strict=True)]
