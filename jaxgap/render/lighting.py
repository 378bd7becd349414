"""OpenGL's fixed-function lighting, in the passes that MuJoCo makes for shadows."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxgap.render.vec import Scalar, Vec, larger, smaller, stored, stored_unit, where


class Material(NamedTuple):
    rgb: Vec
    emission: Scalar
    specular: Scalar
    shininess: Scalar


class Optics(NamedTuple):
    """What is fixed about a spot light, or a directional one if `cutoff` (radians) is None.

    `shadow_reach` is the half-width of the square that its shadow map covers: metres for a
    directional light, a tangent for a spot, and None for a light that casts no shadow.
    """

    cutoff: float | None = None
    exponent: float = 0.0
    attenuation: tuple[float, ...] = (1.0, 0.0, 0.0)
    shadow_reach: float | None = None


class Light(NamedTuple):
    pos: Vec
    direction: Vec
    ambient: Vec
    diffuse: Vec
    specular: Vec
    optics: Optics


def _power(base: Scalar, exponent: Scalar) -> Scalar:
    if isinstance(exponent, float) and exponent.is_integer():
        return larger(base, 0.0) ** int(exponent)
    # XLA vectorises exp and log on CPU, but not pow.
    return jnp.exp(exponent * jnp.log(larger(base, 1e-20)))


def _reflected(light: Light, point: Vec, normal: Vec, to_eye: Vec, material: Material) -> Vec:
    # The cosines from the direction of the light to the normal, and to the direction of the eye.
    facing, seen = -normal.dot(light.direction), -to_eye.dot(light.direction)
    strength: Scalar = 1.0
    if light.optics.cutoff is not None:
        offset = light.pos - point
        inverse = jax.lax.rsqrt(offset.dot(offset))
        distance = offset.dot(offset) * inverse
        facing, seen, cosine = (offset.dot(v) * inverse for v in (normal, to_eye, -light.direction))
        constant, linear, quadratic = light.optics.attenuation
        falloff = (
            constant + distance * (linear + distance * quadratic)
            if linear or quadratic
            else constant
        )
        beam = _power(cosine, light.optics.exponent) / falloff
        strength = jnp.where(cosine >= math.cos(light.optics.cutoff), beam, 0.0)
    # The cosine between the normal and the direction halfway from the light's to the eye's.
    halfway = (facing + normal.dot(to_eye)) * jax.lax.rsqrt(larger(2 + 2 * seen, 1e-6))
    gloss = _power(smaller(halfway, 1.0), material.shininess * 128)
    diffuse, specular = larger(facing, 0.0), jnp.where(facing > 0, gloss * material.specular, 0.0)
    diffuse, specular = stored((diffuse * strength, specular * strength))
    return (
        material.rgb * (light.ambient * strength + light.diffuse * diffuse)
        + light.specular * specular
    )


def passes(
    lights: Sequence[Light], point: Vec, normal: Vec, to_eye: Vec, material: Material
) -> list[Vec]:
    """The colour from all lights that cast no shadow, then from each that does. Unit vectors."""
    base, shadowed = material.rgb * material.emission, []
    for light in lights:
        color = _reflected(light, point, normal, to_eye, material)
        if light.optics.shadow_reach is None:
            base += color
        else:
            shadowed.append(color)
    return [color.clip(0.0, 1.0) for color in (base, *shadowed)]


def shadowed(light: Light, point: Vec, blocked: Callable[[Vec, Vec, Scalar], Scalar]) -> Scalar:
    """Whether a light that casts shadows fails to reach `point`.

    `blocked(origin, direction, distance)` says whether a unit ray meets anything on its way.
    """
    offset = point - light.pos
    reach: Scalar = light.optics.shadow_reach
    depth = offset.dot(light.direction)
    if light.optics.cutoff is None:
        hidden = blocked(stored(point - light.direction * depth), light.direction, depth)
    else:
        reach, direction = depth * reach, stored_unit(offset)
        hidden = blocked(light.pos, direction, offset.dot(direction))
    for side in _map_axes(light.direction):
        hidden &= jnp.abs(offset.dot(side)) < reach
    return hidden


def _map_axes(direction: Vec) -> tuple[Vec, Vec]:
    """The axes of a light's shadow map."""
    x, y, z = direction
    up = where(y * y + z * z > 0.01, Vec(0.0, -z, y), Vec(-z, 0.0, x)).unit()
    return up, Vec(y * up.z - z * up.y, z * up.x - x * up.z, x * up.y - y * up.x)
