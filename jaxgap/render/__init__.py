"""State and appearance to pixels: a ray caster that follows MuJoCo's OpenGL renderer."""

from jaxgap.render.appearance import Appearance
from jaxgap.render.layout import Effects
from jaxgap.render.renderer import Renderer

__all__ = ["Appearance", "Effects", "Renderer"]
