"""The rays through a camera's pixels, which are numbered row by row."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.render.layout import Layout
from jaxgap.render.vec import Axes, Scalar, Vec, to_world

EYE = Vec(0.0, 0.0, 0.0)
# The standard four-sample pattern: offsets right and up from the pixel's centre.
_SAMPLES = np.array([[-1, -3], [3, -1], [-3, 1], [1, 3]], np.float32) / 8


class Rays(NamedTuple):
    """Directions in the world.

    Attributes:
      centre: (pixels,), through each pixel's centre, to a depth of one metre.
      right: the change of `centre` one pixel to the right.
      down: the same one pixel down.
      samples: (samples, pixels), through each sample, to the same depth.
    """

    centre: Vec
    right: Vec
    down: Vec
    samples: Vec


def towards(layout: Layout, camera: Axes, row: Scalar, column: Scalar) -> Vec:
    """The ray to a depth of one metre through a point whose coordinates count pixels' centres."""
    middle = (layout.size - 1) / 2
    x, y = (column - middle) * layout.pitch, (middle - row) * layout.pitch
    return to_world(camera, Vec(x, y, -1.0))


def through(layout: Layout, camera: Axes, pixels: jax.Array | None = None) -> Rays:
    """By default, through all pixels."""
    if pixels is None:
        row, column = jnp.asarray(np.indices((layout.size,) * 2, np.float32).reshape(2, -1))
    else:  # Floats divide in vector registers, and integers do not.
        row = jnp.floor((pixels + 0.5) / layout.size)
        column = pixels - row * layout.size
    offsets = _SAMPLES if layout.samples > 1 else np.zeros((1, 2), np.float32)
    samples = towards(layout, camera, row - offsets[:, 1:], column + offsets[:, :1])
    right, down = camera[0] * layout.pitch, camera[1] * -layout.pitch
    return Rays(towards(layout, camera, row, column), right, down, samples)
