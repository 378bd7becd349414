"""One state under one appearance, as objects and lights. The camera sits at the origin."""

import itertools
from collections.abc import Iterator, Mapping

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
from jaxgap.render.shapes import ROUND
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
        numbers = iter(jnp.unstack(self.lamps.ravel()))
        vectors = itertools.starmap(Vec, zip(numbers, numbers, numbers, strict=True))
        return [Light._make([*itertools.islice(vectors, 5), optics]) for optics in self.optics]

    @property
    def casting(self) -> list[Light]:
        """The lights that cast shadows."""
        return [light for light in self.lights if light.optics.shadow_reach is not None]


def build_scene(
    layout: Layout, qpos: jax.Array, fields: Mapping[str, jax.Array], appearance: Appearance
) -> Scene:
    pose = Pose(layout.model, qpos, fields)
    camera = pose.camera(layout.camera).child(appearance.camera_offset, appearance.camera_rotation)
    shown = list(_items(layout, appearance.floor_opacity))
    items, rows = [], [jnp.zeros((0, 18))]
    for kind in ("geom", "site"):
        if alike := [item for item in shown if item.kind == kind]:
            index = np.array([item.index for item in alike])
            size, rgb = pose.field(f"{kind}_size")[index], _colors(alike, appearance)
            size = size * _facetted(layout.model, alike)
            rows.append(_rows(pose.attached(kind, index), camera, size, rgb))
            items += alike
    for item in shown:
        if item.kind == "tendon":
            rows.append(_tendon(layout.model, pose, camera, item, _colors([item], appearance)))
            items += [item] * len(rows[-1])
    order = np.argsort([item.shape for item in items], kind="stable")
    table = jnp.concatenate(rows, dtype=jnp.float32)[order].T
    lights = list(_lights(layout, pose, camera, appearance))
    return Scene(
        camera.rot.astype(jnp.float32),
        Solids(table, tuple(items[i] for i in order), tuple(range(len(items)))),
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


def _colors(items: list[Item], appearance: Appearance) -> jax.Array:
    """(items, 3)."""
    own = np.array([(item.rgba or DEFAULT_RGBA)[:3] for item in items])
    rows = [item.material if item.rgba is None else i - len(items) for i, item in enumerate(items)]
    return jnp.concatenate([appearance.material_rgb, own])[np.array(rows)]


def _facetted(model: mujoco.MjModel, items: list[Item]) -> np.ndarray:
    """Factors (items, 3) on sizes: the mean width of the polygon that OpenGL draws in a circle."""
    narrowed = [[item.shape in ROUND, False, False] for item in items]
    return np.where(narrowed, np.sinc(1 / model.vis.quality.numslices), 1.0)


def _rows(frames: Frame, camera: Frame, size: jax.Array, rgb: jax.Array) -> jax.Array:
    """(solids, 18), the columns of a `Solids.table`."""
    axes = frames.rot.swapaxes(1, 2).reshape(-1, 9)
    return jnp.hstack([frames.pos - camera.pos, axes, size, jnp.broadcast_to(rgb, size.shape)])


def _tendon(
    model: mujoco.MjModel, pose: Pose, camera: Frame, item: Item, rgb: jax.Array
) -> jax.Array:
    """The `_rows` of its capsules."""
    index = item.index
    sites = model.wrap_objid[model.tendon_adr[index] :][: model.tendon_num[index]]
    points = pose.attached("site", sites).pos
    if item.material < 0 and item.rgba == DEFAULT_RGBA:
        length = jnp.linalg.norm(points[1:] - points[:-1], axis=1).sum()
        rgb += (model.vis.rgba.constraint[:3] - rgb) * tendons.limit_impedance(model, index, length)
    if (slack := tendons.hanging_length(model, index)) is not None:
        points = tendons.catenary(points[0], points[1], slack, model.opt.gravity)
    steps = points[1:] - points[:-1]
    halves, rots = jnp.linalg.norm(steps, axis=1) / 2, jax.vmap(looking_along)(steps + 1e-9)
    size = halves[:, None] * np.array([0, 1, 0]) + np.array([model.tendon_width[index], 0, 0])
    return _rows(Frame(points[:-1] + steps / 2, rots), camera, size, rgb)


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
