"""The colour of the solid that each sample sees."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxgap.core.runtime import once
from jaxgap.render import lighting
from jaxgap.render.shapes import SHAPES
from jaxgap.render.solids import Solid
from jaxgap.render.vec import Scalar, Vec, where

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


def shade(
    lights: Sequence[lighting.Light], solid: Solid, shapes: Mapping[int, Scalar], sight: Sight
) -> list[Vec]:
    """Returns the lighting passes of each sample's `solid`. `shapes` says where it has which shape.

    OpenGL colours a sample with its facet's shading extrapolated to the pixel's centre, which
    sharpens outlines. Following it to first order is worth about 6 dB on the bodies.
    """
    material = solid.material._replace(rgb=once(solid.material.rgb * sight.dim))

    def normal_at(point: Vec) -> Vec:
        normal = None
        for shape, chosen in shapes.items():
            own = SHAPES[shape].normal(point - solid.center, solid.axes, solid.size)
            normal = own if normal is None else where(chosen, own, normal)
        assert normal is not None
        return once(normal).unit()

    def colors_at(point: Vec) -> list[Vec]:
        return lighting.passes(lights, sight.point, normal_at(point), -sight.ray, material)

    normal, offset = normal_at(sight.point), (sight.centre - sight.ray) * sight.depth
    slide = offset - sight.ray * (
        offset.dot(normal) / jnp.minimum(sight.ray.dot(normal), -_GRAZING)
    )
    colors, changes = jax.jvp(colors_at, (sight.point,), (once(slide),))
    return [(color + change).clip(0.0, 1.0) for color, change in zip(colors, changes, strict=True)]
