"""The colour of the solid that each sample sees."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxgap.core.runtime import once
from jaxgap.render import lighting
from jaxgap.render.scene import Solid
from jaxgap.render.shapes import SHAPES
from jaxgap.render.vec import Scalar, Vec

# The cosine at which a ray meets the outermost of the 28 facets around one of MuJoCo's shapes.
_GRAZING = 0.12
_MAX_SELECTS = 10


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


def _pick(number: Scalar, trees: Mapping[int, Any]) -> Any:
    """For each sample, the tree of the solid that it sees."""

    def leaf(*values: Scalar) -> Scalar:
        chosen = values[0]
        others = {
            n: value
            for n, value in zip(trees, values, strict=True)
            if value is not chosen
            and not (isinstance(value, float) and isinstance(chosen, float) and value == chosen)
        }
        if len(others) > _MAX_SELECTS and not jnp.ndim(chosen):  # A look-up is cheaper from here.
            table = jnp.array([others.get(n, chosen) for n in range(max(trees) + 1)])
            return table.at[number].get(mode="clip")
        for n, value in others.items():
            chosen = jnp.where(number == n, value, chosen)
        return chosen

    return jax.tree.map(leaf, *trees.values())


def shade(lights: Sequence[lighting.Light], solids: Mapping[int, Solid], sight: Sight) -> list[Vec]:
    """Returns the lighting passes of each sample.

    OpenGL colours a sample with its facet's shading extrapolated to the pixel's centre, which
    sharpens outlines. Following it to first order is worth about 6 dB on the bodies.
    """
    groups = {}
    for shape in dict.fromkeys(solid.item.shape for solid in solids.values()):
        alike = {n: (s.center, s.axes, s.size) for n, s in solids.items() if s.item.shape == shape}
        groups[shape] = list(alike), _pick(sight.number, alike)
    material = _pick(sight.number, {n: solid.material for n, solid in solids.items()})
    material = material._replace(rgb=once(material.rgb * sight.dim))

    def normal_at(point: Vec) -> Vec:
        normal = None
        for shape, (numbers, (center, axes, size)) in groups.items():
            own = SHAPES[shape].normal(point - center, axes, size)
            chosen = sum(sight.number == n for n in numbers) > 0
            normal = (
                own
                if normal is None
                else own.map(lambda a, b, c=chosen: jnp.where(c, a, b), normal)
            )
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
