"""The renderer of one model, camera and image size."""

import math
from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct

from jaxgap.core.runtime import full_precision
from jaxgap.render import memo
from jaxgap.render.appearance import Appearance
from jaxgap.render.layout import Effects, Layout, build_layout
from jaxgap.render.raster import View, rasterize
from jaxgap.render.scene import build_scene
from jaxgap.render.shapes import PLANE
from jaxgap.render.textures import Mipmap, build_mipmap, palette_and_weights
from jaxgap.render.vec import to_local


class Renderer(struct.PyTreeNode):
    """A pure function from joint positions and an appearance to pixels.

    Attributes:
      mipmaps: by texture id.
      appearance: the model's own look.
    """

    mipmaps: dict[int, Mipmap]
    appearance: Appearance
    layout: Layout = struct.field(pytree_node=False)

    @classmethod
    def create(
        cls, spec: mujoco.MjSpec, size: int, camera: int = 0, effects: Effects | None = None
    ) -> Self:
        """Compiles `spec` and prepares its textures for square images of `size` pixels."""
        model = spec.copy().compile()
        layout = build_layout(model, camera, size, effects or Effects())
        palette, weights = palette_and_weights(spec)
        mipmaps = {
            i.texture: build_mipmap(weights[i.texture]) for i in layout.items if i.texture >= 0
        }
        if layout.sky is not None:
            # No pixel reads a level whose texels span less than half of the narrowest pixel.
            half = math.tan(math.radians(model.cam_fovy[camera]) / 2)
            mipmaps[layout.sky] = build_mipmap(
                weights[layout.sky], 2 * size * (1 + 2 * half**2) / half
            )
        lights: dict[str, Any] = {
            f"light_{part}": np.vstack(
                [getattr(model.vis.headlight, part), getattr(model, f"light_{part}")]
            )
            for part in ("ambient", "diffuse", "specular")
        }
        appearance = Appearance(
            material_rgb=model.mat_rgba[:, :3],
            texture_rgb=jnp.asarray(palette),
            camera_offset=jnp.zeros(3),
            camera_rotation=jnp.eye(3),
            light_tilt=jnp.zeros((model.nlight + 1, 3)),
            materials=tuple(model.material(i).name for i in range(model.nmat)),
            textures=tuple(model.texture(i).name for i in range(model.ntex)),
            **lights,
        )
        return cls(mipmaps, jax.tree.map(lambda x: jnp.asarray(x, jnp.float32), appearance), layout)

    def __call__(
        self,
        qpos: jax.Array,
        fields: Mapping[str, jax.Array] | None = None,
        appearance: Appearance | None = None,
    ) -> jax.Array:
        """Returns uint8 (size, size, 3). `fields` replace the model's, such as `geom_pos`."""
        arguments = self, jnp.asarray(qpos), dict(fields or {}), appearance or self.appearance
        with full_precision():
            return _draw(*jax.lax.stop_gradient(arguments))

    def pixel_steps(self, qpos: jax.Array, fields: Mapping[str, jax.Array]) -> jax.Array:
        """For each entry of `qpos`, the change that moves the fastest thing in view one pixel."""

        def landmarks(qpos: jax.Array) -> tuple[jax.Array, Any]:
            """Points on each solid, and on the scenery, in the camera's frame; and their depth."""
            scene = build_scene(self.layout, qpos, fields, self.appearance)
            bodies = [solid for _, item, solid in scene.solids if item.shape != PLANE]
            points = [solid.center for _, item, solid in scene.solids if item.shape == PLANE]
            for solid in bodies:
                x, y, z = solid.size
                reach = solid.axes[2] * (x + jnp.maximum(y, z))
                points += [
                    solid.center + reach,
                    solid.center - reach,
                    solid.center + solid.axes[0] * x,
                ]
            depth = sum(-solid.center.dot(scene.axes[2]) for solid in bodies) / len(bodies)
            return jnp.array([list(to_local(scene.axes, point)) for point in points]), depth

        velocities, depth = jax.jacfwd(landmarks, has_aux=True)(jnp.asarray(qpos))
        speed = jnp.linalg.norm(velocities, axis=1).max(0) / jnp.abs(depth)
        return jnp.minimum(self.layout.pitch / speed, 0.5)


@jax.jit
def _draw(
    renderer: Renderer, qpos: jax.Array, fields: dict[str, jax.Array], appearance: Appearance
) -> jax.Array:
    build = jax.jit(lambda _, inputs, memos: (build_scene(renderer.layout, *inputs), memos))
    scene = memo.in_turn(build, (), (qpos, fields, appearance), ())
    return rasterize(renderer.mipmaps, View(scene, appearance.texture_rgb, appearance.sky_image))
