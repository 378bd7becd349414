"""What a model shows, decided once before tracing, and what of it cannot be drawn."""

import dataclasses
from typing import NamedTuple

import mujoco
import numpy as np

from jaxgap.core.errors import JaxgapError
from jaxgap.render.shapes import CAPSULE, PLANE, SHAPES

MAX_OBJECTS = 128
_VISIBLE_GROUPS = 3
_FINISH = ("emission", "specular", "shininess")
DEFAULT_RGBA = (0.5, 0.5, 0.5, 1.0)


@dataclasses.dataclass(frozen=True)
class Effects:
    """Switches that mirror MuJoCo's own render flags."""

    shadows: bool = True
    reflection: bool = True
    tendons: bool = True
    multisampling: bool = True


class Item(NamedTuple):
    """One visible geom, site or tendon.

    Attributes:
      kind: `geom`, `site` or `tendon`.
      index: its id in the model.
      shape: an `mjtGeom`.
      material: a material id, or -1.
      rgba: its own colour if it overrides its material's, otherwise None.
      alpha: its opacity.
      finish: its emission, specular strength and shininess.
      texture: a texture id, or -1.
      reflectance: non-zero for the one reflective plane only.
    """

    kind: str
    index: int  # type: ignore[assignment]
    shape: int
    material: int
    rgba: tuple[float, ...] | None
    alpha: float
    finish: tuple[float, ...]
    texture: int
    reflectance: float

    @property
    def opaque(self) -> bool:
        return self.alpha >= 0.995

    @property
    def is_ground(self) -> bool:
        return self.shape == PLANE and self.opaque


@dataclasses.dataclass(frozen=True, eq=False)
class Layout:
    """The static half of a renderer. It compares by identity, so it can key a compiled program."""

    model: mujoco.MjModel
    camera: int
    size: int
    effects: Effects
    items: tuple[Item, ...]
    sky: int | None

    @property
    def pitch(self) -> float:
        """The width of a pixel at a depth of one metre."""
        return 2 * float(np.tan(np.radians(self.model.cam_fovy[self.camera]) / 2)) / self.size

    @property
    def samples(self) -> int:
        """In each pixel."""
        return 4 if self.effects.multisampling and self.model.vis.quality.offsamples > 1 else 1

    @property
    def near(self) -> float:
        """Nothing nearer than this to the camera is drawn."""
        return float(self.model.vis.map.znear * self.model.stat.extent)


def build_layout(model: mujoco.MjModel, camera: int, size: int, effects: Effects) -> Layout:
    """Lists what OpenGL would draw with MuJoCo's default options, and refuses the rest by name."""
    if not 0 <= camera < model.ncam:
        raise JaxgapError(f"The model has {model.ncam} cameras, so camera {camera} does not exist.")
    if model.cam_projection[camera] or model.cam_sensorsize[camera].any():
        _refuse(model, "camera", camera, "it is orthographic or has intrinsics; set fovy only")
    if model.nskin or model.nflex:
        raise JaxgapError("The renderer cannot draw skins or flexes. Use primitive geoms.")
    items: list[Item] = []
    for kind in ("geom", "site", "tendon") if effects.tendons else ("geom", "site"):
        for index in np.flatnonzero(getattr(model, f"{kind}_group") < _VISIBLE_GROUPS):
            mirrored = not effects.reflection or any(item.reflectance for item in items)
            if item := _item(model, kind, int(index), mirrored):
                items.append(item)
    if len(items) > MAX_OBJECTS:
        raise JaxgapError(f"The model shows {len(items)} objects; the limit is {MAX_OBJECTS}.")
    skies = np.flatnonzero(model.tex_type == int(mujoco.mjtTexture.mjTEXTURE_SKYBOX))
    return Layout(model, camera, size, effects, tuple(items), int(skies[0]) if len(skies) else None)


def _item(model: mujoco.MjModel, kind: str, index: int, mirrored: bool) -> Item | None:
    material, rgba = (getattr(model, f"{kind}_{field}")[index] for field in ("matid", "rgba"))
    own = material < 0 or tuple(rgba) != DEFAULT_RGBA
    alpha = float(rgba[3] if own else model.mat_rgba[material, 3])
    if alpha == 0:
        return None
    if kind == "tendon":
        path = model.wrap_type[model.tendon_adr[index] :][: model.tendon_num[index]]
        if path[0] == mujoco.mjtWrap.mjWRAP_JOINT:
            return None
        if (path != int(mujoco.mjtWrap.mjWRAP_SITE)).any():
            _refuse(model, kind, index, "it has a pulley or wraps around a geom; use sites only")
    shape = CAPSULE if kind == "tendon" else int(getattr(model, f"{kind}_type")[index])
    if shape not in SHAPES:
        name = mujoco.mjtGeom(shape).name.removeprefix("mjGEOM_").lower()
        _refuse(model, kind, index, f"it is a {name}; use primitive shapes")
    texture, reflectance, finish = -1, 0.0, [0.0, 0.5, 0.5]
    if material >= 0:
        finish = [float(getattr(model, f"mat_{name}")[material]) for name in _FINISH]
        texture = int(model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB])
        reflectance = 0.0 if mirrored else float(model.mat_reflectance[material])
    color = tuple(rgba) if own else None
    item = Item(
        kind, index, shape, int(material), color, alpha, tuple(finish), texture, reflectance
    )
    if shape == PLANE and model.geom_size[index, :2].min() <= 0:
        _refuse(model, kind, index, "it is an infinite plane; give it a size")
    if texture >= 0 and not (item.is_ground and model.tex_type[texture] == 0):
        _refuse(model, kind, index, "only opaque planes take textures, and only 2d ones")
    if reflectance and item.opaque and shape == mujoco.mjtGeom.mjGEOM_BOX:
        _refuse(model, kind, index, "it is a reflective box; only planes reflect")
    return item if item.is_ground else item._replace(reflectance=0.0)


def _refuse(model: mujoco.MjModel, kind: str, index: int, reason: str) -> None:
    name = getattr(model, kind)(index).name or f"number {index}"
    raise JaxgapError(f"The renderer cannot draw {kind} {name!r}: {reason}.")
