"""One state under one appearance, as objects and lights. The camera sits at the origin."""

from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct

from jaxgap.render import tendons
from jaxgap.render.appearance import Appearance
from jaxgap.render.kinematics import Frame, Pose, looking_along
from jaxgap.render.layout import DEFAULT_RGBA, Item, Layout
from jaxgap.render.lighting import Light, Optics
from jaxgap.render.solids import Solids
from jaxgap.render.vec import Axes, Vec, axes_of


class Scene(struct.PyTreeNode):
    """A few arrays, which are split into numbers only where they are used.

    Attributes:
      camera: its rotation, (3, 3).
      lamps: (lights, 5, 3), the vectors of each `Light`.
    """

    camera: jax.Array
    solids: Solids
    lamps: jax.Array
    optics: tuple[Optics, ...] = struct.field(pytree_node=False)
    layout: Layout = struct.field(pytree_node=False)

    @property
    def axes(self) -> Axes:
        return axes_of(self.camera)

    @property
    def grounds(self) -> Solids:
        return self.solids.those(lambda item: item.is_ground)

    @property
    def lights(self) -> list[Light]:
        lamps = zip(jnp.unstack(self.lamps), self.optics, strict=True)
        return [Light._make([*map(Vec.of, jnp.unstack(lamp)), optics]) for lamp, optics in lamps]

    @property
    def casting(self) -> list[Light]:
        """The lights that cast shadows."""
        return [light for light in self.lights if light.optics.shadow_reach is not None]


def build_scene(
    layout: Layout, qpos: jax.Array, fields: Mapping[str, jax.Array], appearance: Appearance
) -> Scene:
    pose = Pose(layout.model, qpos, fields)
    camera = pose.camera(layout.camera).child(appearance.camera_offset, appearance.camera_rotation)
    items, columns = [], []
    for item in sorted(_items(layout, appearance.floor_opacity), key=lambda item: item.shape):
        for frame, size, material in _parts(layout.model, pose, item, appearance):
            items.append(item)
            columns += [frame.pos - camera.pos, frame.rot.T.ravel(), jnp.asarray(size), *material]
    table = jnp.concatenate([jnp.zeros(0), *columns], dtype=jnp.float32).reshape(-1, 21).T
    lights = list(_lights(layout, pose, camera, appearance))
    return Scene(
        camera.rot.astype(jnp.float32),
        Solids(table, tuple(items), tuple(range(len(items)))),
        jnp.array([lamp for lamp, _ in lights], jnp.float32).reshape(-1, 5, 3),
        tuple(optics for _, optics in lights),
        layout,
    )


def _items(layout: Layout, floor_opacity: float) -> Iterator[Item]:
    for item in layout.items:
        if item.texture < 0 or floor_opacity == 1:
            yield item
        elif floor_opacity > 0:
            yield item._replace(alpha=floor_opacity, reflectance=0.0)


def _material(model: mujoco.MjModel, item: Item, appearance: Appearance) -> list[jax.Array]:
    """The colour; then emission, specular strength and shininess."""
    at = item.material
    rgb = appearance.material_rgb[at] if item.rgba is None else jnp.array(item.rgba[:3])
    if at < 0:
        return [rgb, jnp.array([0.0, 0.5, 0.5])]
    return [
        rgb,
        jnp.array([model.mat_emission[at], model.mat_specular[at], model.mat_shininess[at]]),
    ]


def _parts(
    model: mujoco.MjModel, pose: Pose, item: Item, appearance: Appearance
) -> Iterator[tuple[Frame, Any, list[jax.Array]]]:
    material, index = _material(model, item, appearance), item.index
    if item.kind != "tendon":
        yield pose.attached(item.kind, index), pose.field(f"{item.kind}_size")[index], material
        return
    sites = model.wrap_objid[model.tendon_adr[index] :][: model.tendon_num[index]]
    points = jnp.stack([pose.attached("site", site).pos for site in sites])
    if item.material < 0 and item.rgba == DEFAULT_RGBA:
        length = jnp.linalg.norm(points[1:] - points[:-1], axis=1).sum()
        strain = tendons.limit_impedance(model, index, length)
        material[0] += (model.vis.rgba.constraint[:3] - material[0]) * strain
    if (slack := tendons.hanging_length(model, index)) is not None:
        points = tendons.catenary(points[0], points[1], slack, model.opt.gravity)
    steps = points[1:] - points[:-1]
    halves, rots = jnp.linalg.norm(steps, axis=1) / 2, jax.vmap(looking_along)(steps + 1e-9)
    for center, half, rot in zip(points[:-1] + steps / 2, halves, rots, strict=True):
        yield Frame(center, rot), (model.tendon_width[index], half, 0.0), material


def _lights(
    layout: Layout, pose: Pose, camera: Frame, look: Appearance
) -> Iterator[tuple[list[jax.Array], Optics]]:
    model = layout.model

    def lamp(row: int, pos: jax.Array, direction: jax.Array) -> list[jax.Array]:
        direction = direction + look.light_tilt[row]
        colors = look.light_ambient[row], look.light_diffuse[row], look.light_specular[row]
        return [pos - camera.pos, direction / jnp.sqrt((direction**2).sum() + 1e-30), *colors]

    if model.vis.headlight.active:
        yield lamp(0, camera.pos, -camera.rot[:, 2]), Optics()
    for index in np.flatnonzero(model.light_active).tolist():
        if model.light_type[index] == mujoco.mjtLightType.mjLIGHT_SPOT:
            cutoff = float(np.radians(model.light_cutoff[index]))
            reach = np.tan(min(cutoff * model.vis.map.shadowscale, np.radians(80)))
            attenuation = tuple(map(float, model.light_attenuation[index]))
            optics = Optics(cutoff, float(model.light_exponent[index]), attenuation)
        elif model.light_type[index] == mujoco.mjtLightType.mjLIGHT_DIRECTIONAL:
            optics, reach = Optics(), model.stat.extent * model.vis.map.shadowclip
        else:  # OpenGL ignores point and image lights too.
            continue
        if layout.effects.shadows and model.light_castshadow[index]:
            optics = optics._replace(shadow_reach=float(reach))
        yield lamp(index + 1, *pose.light(index)), optics
