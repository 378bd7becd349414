"""Changes of lighting and of the view, drawn once per episode."""

import math

import jax
import jax.numpy as jnp

from jaxgap.core.policy import static
from jaxgap.envs.shift import Request, Shift
from jaxgap.render import Appearance
from jaxgap.render.kinematics import compose, from_rotation_vector


class Lighting(Shift):
    """Scales each light by e^u and tints it by e^(u/2), and tilts it by u/2, for u in ±strength."""

    strength: float = static(0.0)

    def sample(self, key: jax.Array) -> jax.Array:
        return key

    def appearance(self, draw: jax.Array, appearance: Appearance, t: jax.Array) -> Appearance:
        u = self.strength * jax.random.uniform(draw, (len(appearance.light_tilt), 7), minval=-1)
        factor = jnp.exp(u[:, :1] + u[:, 1:4] / 2)
        return appearance.replace(
            light_ambient=appearance.light_ambient * factor,
            light_diffuse=appearance.light_diffuse * factor,
            light_specular=appearance.light_specular * factor,
            light_tilt=appearance.light_tilt + u[:, 4:] / 2,
        )


class Turn(Shift):
    """Turns the camera about each of its own axes, by an angle uniform within ±`reach` radians."""

    reach: tuple[float, float, float] = static((0.0, 0.0, 0.0))

    def sample(self, key: jax.Array) -> jax.Array:
        return jnp.array(self.reach) * jax.random.uniform(key, (3,), minval=-1)

    def appearance(self, draw: jax.Array, appearance: Appearance, t: jax.Array) -> Appearance:
        return appearance.replace(
            camera_rotation=compose(appearance.camera_rotation, from_rotation_vector(draw))
        )


def light(request: Request) -> Lighting:
    request.expect_images()
    return Lighting(strength=request.strength(0, 2))


def rotate(request: Request) -> Turn:
    request.expect_images()
    return Turn(reach=(0.0, 0.0, math.radians(request.strength(0, 180))))


def translate(request: Request) -> Turn:
    """Pans and tilts, so that the picture's centre moves by up to a fraction of its side."""
    width = request.expect_images() * request.world.renderer.layout.pitch  # type: ignore[attr-defined]
    angle = math.atan(request.strength(0, 0.5) * width)
    return Turn(reach=(angle, angle, 0.0))
