"""One state under one appearance, as objects and lights. The camera sits at the origin."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgap.render import tendons
from jaxgap.render.appearance import Appearance
from jaxgap.render.kinematics import Frame, Pose, looking_along
from jaxgap.render.layout import DEFAULT_RGBA, Item, Layout
from jaxgap.render.lighting import Light, Material
from jaxgap.render.shapes import MISS, SHAPES
from jaxgap.render.vec import Axes, Scalar, Vec, axes_of


class Solid(NamedTuple):
    """One placed primitive. A tendon is several."""

    item: Item
    center: Vec
    axes: Axes
    size: Vec
    material: Material

    def hit(self, origin: Vec, direction: Vec, beyond: Scalar) -> Scalar:
        """The distance at which a unit ray enters, or `MISS` if that is not past `beyond`."""
        t = SHAPES[self.item.shape].hit(origin - self.center, direction, self.axes, self.size)
        return jnp.where(t > beyond, t, MISS)


class Scene(NamedTuple):
    camera: Axes
    solids: list[Solid]
    lights: list[Light]


def build_scene(
    layout: Layout, qpos: jax.Array, fields: Mapping[str, jax.Array], appearance: Appearance
) -> Scene:
    pose = Pose(layout.model, qpos, fields)
    camera = pose.camera(layout.camera).child(appearance.camera_offset, appearance.camera_rotation)
    solids = [
        Solid(item, Vec.of(frame.pos - camera.pos), axes_of(frame.rot), Vec.of(size), material)
        for item in _items(layout, appearance.floor_opacity)
        for frame, size, material in _parts(layout.model, pose, item, appearance)
    ]
    return Scene(axes_of(camera.rot), solids, list(_lights(layout, pose, camera, appearance)))


def _items(layout: Layout, floor_opacity: float) -> Iterator[Item]:
    for item in layout.items:
        if item.texture < 0 or floor_opacity == 1:
            yield item
        elif floor_opacity > 0:
            yield item._replace(alpha=floor_opacity, reflectance=0.0)


def _material(model: mujoco.MjModel, item: Item, appearance: Appearance) -> Material:
    at = item.material
    rgb = Vec.of(appearance.material_rgb[at] if item.rgba is None else item.rgba)
    if at < 0:
        return Material(rgb, emission=0.0, specular=0.5, shininess=0.5)
    finish = model.mat_emission[at], model.mat_specular[at], model.mat_shininess[at]
    return Material(rgb, *map(float, finish))


def _parts(
    model: mujoco.MjModel, pose: Pose, item: Item, appearance: Appearance
) -> Iterator[tuple[Frame, Any, Material]]:
    material, index = _material(model, item, appearance), item.index
    if item.kind != "tendon":
        yield pose.attached(item.kind, index), pose.field(f"{item.kind}_size")[index], material
        return
    sites = model.wrap_objid[model.tendon_adr[index] :][: model.tendon_num[index]]
    points = jnp.stack([pose.attached("site", site).pos for site in sites])
    if item.material < 0 and tuple(item.rgba) == DEFAULT_RGBA:
        length = jnp.linalg.norm(points[1:] - points[:-1], axis=1).sum()
        red = Vec.of(model.vis.rgba.constraint) - material.rgb
        strain = tendons.limit_impedance(model, index, length)
        material = material._replace(rgb=material.rgb + red * strain)
    if (slack := tendons.hanging_length(model, index)) is not None:
        points = tendons.catenary(points[0], points[1], slack, model.opt.gravity)
    steps = points[1:] - points[:-1]
    halves, rots = jnp.linalg.norm(steps, axis=1) / 2, jax.vmap(looking_along)(steps + 1e-9)
    for center, half, rot in zip(points[:-1] + steps / 2, halves, rots, strict=True):
        yield Frame(center, rot), (model.tendon_width[index], half, 0.0), material


def _lights(layout: Layout, pose: Pose, camera: Frame, look: Appearance) -> Iterator[Light]:
    model = layout.model

    def colors(row: int) -> tuple[Vec, Vec, Vec]:
        ambient, diffuse, specular = look.light_ambient, look.light_diffuse, look.light_specular
        return Vec.of(ambient[row]), Vec.of(diffuse[row]), Vec.of(specular[row])

    if model.vis.headlight.active:
        yield Light(
            Vec(0.0, 0.0, 0.0), Vec.of(look.light_tilt[0] - camera.rot[:, 2]).unit(), *colors(0)
        )
    for index in np.flatnonzero(model.light_active).tolist():
        pos, direction = pose.light(index)
        light = Light(
            Vec.of(pos - camera.pos),
            Vec.of(direction + look.light_tilt[index + 1]).unit(),
            *colors(index + 1),
        )
        if model.light_type[index] == mujoco.mjtLightType.mjLIGHT_SPOT:
            cutoff = np.radians(model.light_cutoff[index])
            reach = np.tan(min(cutoff * model.vis.map.shadowscale, np.radians(80)))
            light = light._replace(
                cutoff=float(cutoff),
                exponent=float(model.light_exponent[index]),
                attenuation=tuple(map(float, model.light_attenuation[index])),
            )
        elif model.light_type[index] == mujoco.mjtLightType.mjLIGHT_DIRECTIONAL:
            reach = model.stat.extent * model.vis.map.shadowclip
        else:  # OpenGL ignores point and image lights too.
            continue
        shadows = layout.effects.shadows and model.light_castshadow[index]
        yield light._replace(shadow_reach=float(reach) if shadows else None)
