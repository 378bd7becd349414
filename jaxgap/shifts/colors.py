"""DMC-GB's colour sets, and synthetic ones drawn in the same way."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.core import pickles
from jaxgap.envs.shift import Request, Shift
from jaxgap.render import Appearance
from jaxgap.shifts import assets

_KEYS = ("grid_rgb1", "grid_rgb2", "self_rgb", "skybox_rgb")
_DEFAULTS = np.array([[0.1, 0.2, 0.3], [0.2, 0.3, 0.4], [0.7, 0.5, 0.3], [0.4, 0.6, 0.8]])
_PALETTES = 100


class Colors(Shift):
    """Each episode draws one palette: the floor's two colours, the body's and the sky's.

    Attributes:
      palettes: (palettes, 4, 3).
    """

    palettes: jax.Array

    def sample(self, key: jax.Array) -> jax.Array:
        return jax.random.randint(key, (), 0, len(self.palettes))

    def describe(self, draw: jax.Array) -> str:
        return f"palette {int(draw)}"

    def appearance(self, draw: jax.Array, appearance: Appearance, t: jax.Array) -> Appearance:
        floor1, floor2, body, sky = self.palettes[draw]
        floored = appearance.with_texture("grid", rgb1=floor1, rgb2=floor2)
        return floored.with_material("self", body).with_texture("skybox", rgb1=sky)


def _official(request: Request) -> Colors:
    request.expect_scenery(("grid", "skybox"), ("self",))
    request.expect_no_argument()
    path = assets.official(request, name := f"{request.name}.pt")
    assets.expect_official(path, name)
    palettes = np.array([[entry[key] for key in _KEYS] for entry in pickles.load(path)], np.float32)
    label = assets.label(request.name, len(palettes), _PALETTES, "palettes")
    return Colors(jnp.asarray(palettes), assets=label)


def _synthetic(request: Request, spread: float, seed: int) -> Colors:
    request.expect_scenery(("grid", "skybox"), ("self",))
    request.expect_no_argument()
    # NumPy promises that RandomState's stream never changes, so neither does the set.
    palettes = np.clip(
        np.random.RandomState(seed).normal(_DEFAULTS, spread, (_PALETTES, 4, 3)), 0, 1
    )
    palettes[:, 1] = np.minimum(palettes[:, 0] + 0.1, 1)
    return Colors(jnp.asarray(palettes, jnp.float32), assets=f"synthetic: {_PALETTES} palettes")


color_easy = color_hard = _official


def synth_color_easy(request: Request) -> Colors:
    return _synthetic(request, spread=0.1, seed=7001)


def synth_color_hard(request: Request) -> Colors:
    return _synthetic(request, spread=0.2, seed=7002)
