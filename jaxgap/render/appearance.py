"""Everything about a picture that is not the state."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from numpy.typing import ArrayLike

from jaxgap.core.errors import unknown

_TEXTURE_ROWS = ("rgb1", "rgb2", "markrgb")
_FACTOR_FIELDS = {
    "sky": ("sky_image",),
    "floor": ("floor_opacity",),
    "body": ("material_rgb",),
    "camera": ("camera_offset", "camera_rotation"),
    "light": ("light_ambient", "light_diffuse", "light_specular", "light_tilt"),
}
FACTORS = tuple(_FACTOR_FIELDS)


class Appearance(struct.PyTreeNode):
    """Colours, lights and camera. Colours lie in [0, 1]; light 0 is the headlight.

    Attributes:
      material_rgb: (materials, 3).
      texture_rgb: (textures, 3, 3). A built-in texture's `rgb1`, `rgb2` and `markrgb` as rows;
        for an image texture, the colours that its red, green and blue channels stand for.
      light_ambient: (lights, 3).
      light_diffuse: (lights, 3).
      light_specular: (lights, 3).
      light_tilt: (lights, 3), added to each light's unit direction.
      camera_offset: (3,) metres, in the camera's frame (x right, y up, z backwards).
      camera_rotation: (3, 3), in the camera's frame.
      sky_image: uint8 (side, side, 3), shown on each face of the sky in place of its texture.
      floor_opacity: of textured planes. Below 1 they take no shadow and show no reflection.
    """

    material_rgb: jax.Array
    texture_rgb: jax.Array
    light_ambient: jax.Array
    light_diffuse: jax.Array
    light_specular: jax.Array
    light_tilt: jax.Array
    camera_offset: jax.Array
    camera_rotation: jax.Array
    materials: tuple[str, ...] = struct.field(pytree_node=False)
    textures: tuple[str, ...] = struct.field(pytree_node=False)
    sky_image: jax.Array | None = None
    floor_opacity: float = struct.field(pytree_node=False, default=1.0)

    def with_material(self, name: str, rgb: ArrayLike) -> Self:
        """Recolours the material with this MJCF name."""
        row = _index("material", name, self.materials)
        return self.replace(
            material_rgb=jnp.asarray(self.material_rgb).at[row].set(jnp.asarray(rgb))
        )

    def with_texture(self, name: str, **colors: ArrayLike) -> Self:
        """Sets any of `rgb1`, `rgb2` and `markrgb` of the texture with this MJCF name."""
        texture, table = _index("texture", name, self.textures), jnp.asarray(self.texture_rgb)
        for color, rgb in colors.items():
            row = _index("texture colour", color, _TEXTURE_ROWS)
            table = table.at[texture, row].set(jnp.asarray(rgb))
        return self.replace(texture_rgb=table)

    def with_factor(self, factor: str, other: Self) -> Self:
        """Takes one of `FACTORS` from `other`."""
        if factor in ("sky", "floor"):
            taken = jnp.array([(name == "skybox") == (factor == "sky") for name in self.textures])
            table = jnp.where(taken[:, None, None], other.texture_rgb, self.texture_rgb)
            self = self.replace(texture_rgb=table)
        return self.replace(**{name: getattr(other, name) for name in _FACTOR_FIELDS[factor]})


def _index(kind: str, name: str, names: tuple[str, ...]) -> int:
    if name not in names:
        raise unknown(kind, name, names)
    return names.index(name)
