"""dm_control's sky, floor and body colour for models that lack them. The shifts recolour those."""

import mujoco
import numpy as np

from jaxgap.envs.task import suite_spec
from jaxgap.render.layout import DEFAULT_RGBA

_PLANE, _SKY = mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtTexture.mjTEXTURE_SKYBOX
_RGB = int(mujoco.mjtTextureRole.mjTEXROLE_RGB)
_COPIED = {
    "texture": ("type", "builtin", "rgb1", "rgb2", "mark", "markrgb", "width", "height"),
    "material": ("rgba", "texrepeat", "texuniform", "reflectance"),
}


def borrow(spec: mujoco.MjSpec, kind: str, name: str) -> None:
    """Adds one of the suite's textures or materials, unless the model has one of that name."""
    if getattr(spec, kind)(name) is None:
        source = getattr(suite := suite_spec("walker"), kind)(name)
        own = {field: getattr(source, field) for field in _COPIED[kind]}
        added = getattr(spec, f"add_{kind}")(name=name, **own)
        if kind == "material" and (texture := suite.material(name).textures[_RGB]):
            borrow(spec, "texture", texture)
            added.textures[_RGB] = texture


def _rename(spec: mujoco.MjSpec, texture: mujoco.MjsTexture, name: str) -> None:
    """An image keeps its name: a shift could not paint it one colour."""
    if texture.builtin != mujoco.mjtBuiltin.mjBUILTIN_NONE and spec.texture(name) is None:
        for material in spec.materials:
            if texture.name and material.textures[_RGB] == texture.name:
                material.textures[_RGB] = name
        texture.name = name


def add_camera(body: mujoco.MjsBody, at: np.ndarray, offset: np.ndarray) -> mujoco.MjsCamera:
    """A level camera that looks at `at` from `at + offset`, which has no x."""
    _, y, z = offset
    return body.add_camera(pos=at + offset, xyaxes=(1, 0, 0, 0, z, -y))


def furnish(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """Adds what the model leaves unsaid, and names its sky and floor as the shifts expect."""
    bare = [g for g in spec.geoms if not g.material and tuple(g.rgba) == DEFAULT_RGBA]
    if skies := [texture for texture in spec.textures if texture.type == _SKY]:
        _rename(spec, skies[0], "skybox")
    else:
        borrow(spec, "texture", "skybox")
    planes = [geom for geom in spec.geoms if geom.type == _PLANE]
    for material in (spec.material(plane.material) for plane in planes if plane.material):
        if material is not None and material.textures[_RGB]:
            _rename(spec, spec.texture(material.textures[_RGB]), "grid")
    borrow(spec, "material", "self")
    if not planes or any(geom.type == _PLANE for geom in bare):
        borrow(spec, "material", "grid")
    for geom in bare:
        geom.material = "grid" if geom.type == _PLANE else "self"
    if not spec.cameras:
        stat = spec.copy().compile().stat
        add_camera(spec.worldbody, stat.center, stat.extent * np.array([0.0, -2.5, 0.9]))
    return spec
