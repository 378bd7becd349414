"""Mipmapped textures, filtered as OpenGL filters them.

MuJoCo's built-in textures are mixtures of three colours. Storing the mixing weights in place of
the colours makes recolouring a 3x3 product, with no recompilation of the model.
"""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct

from jaxgap.core.runtime import once
from jaxgap.render.vec import Scalar, Vec, where


class Mipmap(struct.PyTreeNode):
    """Every level of one texture, finest first.

    Attributes:
      texels: flat uint32; three 8-bit weights each. A level holds its faces one after another.
      shapes: (height, width) of a face at each level.
      faces: 6 for a cube map, otherwise 1.
      repeated: whether one stored face stands for all.
    """

    texels: jax.Array
    shapes: tuple[tuple[int, int], ...] = struct.field(pytree_node=False)
    faces: int = struct.field(pytree_node=False)
    repeated: bool = struct.field(pytree_node=False, default=False)


def palette_and_weights(spec: mujoco.MjSpec) -> tuple[np.ndarray, list[np.ndarray]]:
    """Returns each texture's colours (textures, 3, 3) and its uint8 weights (faces, H, W, 3)."""
    spec = spec.copy()
    palette = np.tile(np.eye(3), (len(spec.textures), 1, 1))
    built_in = [t.builtin != mujoco.mjtBuiltin.mjBUILTIN_NONE for t in spec.textures]
    for index, texture in enumerate(spec.textures):
        if built_in[index]:
            palette[index] = texture.rgb1, texture.rgb2, texture.markrgb
            texture.rgb1, texture.rgb2, texture.markrgb = np.eye(3)
    model, weights = spec.compile(), []
    for index in range(model.ntex):
        height, width = model.tex_height[index], model.tex_width[index]
        data = model.tex_data[model.tex_adr[index] :][: height * width * model.tex_nchannel[index]]
        faces = data.reshape(1, height, width, -1)[..., :3].copy()
        if model.tex_type[index] != mujoco.mjtTexture.mjTEXTURE_2D:
            faces = np.broadcast_to(faces.reshape(-1, width, width, 3), (6, width, width, 3)).copy()
        if built_in[index]:  # Undo the truncation of each weight, so that they sum to one.
            faces[..., 1] = 255 - faces[..., 0] - faces[..., 2]
        weights.append(faces)
    return palette, weights


def _halved(image: np.ndarray, axis: int) -> np.ndarray:
    """Linear resampling to half the length, rounded down, as `glGenerateMipmap` does."""
    size = image.shape[axis]
    half = max(size // 2, 1)
    at = (np.arange(half) + 0.5) * size / half - 0.5
    lower = at.astype(int)
    weight = np.expand_dims(at - lower, [a for a in range(image.ndim) if a != axis])
    first, second = image.take(lower, axis), image.take(lower + 1, axis, mode="clip")
    return first + weight.astype(np.float32) * (second.astype(np.float32) - first)


def build_mipmap(faces: np.ndarray, max_width: float = np.inf) -> Mipmap:
    """Builds the levels of (faces, H, W, 3) weights, less those wider than `max_width`."""
    levels = [faces]
    while max(levels[-1].shape[1:3]) > 1:
        levels.append(_halved(_halved(levels[-1], 1), 2))
    levels = [level for level in levels if level.shape[2] <= max_width]
    flat = np.concatenate([np.rint(level).astype(np.uint32).reshape(-1, 3) for level in levels])
    texels = flat[:, 0] | flat[:, 1] << 8 | flat[:, 2] << 16
    return Mipmap(jnp.asarray(texels), tuple(level.shape[1:3] for level in levels), len(faces))


def cube_of(image: jax.Array) -> Mipmap:
    """A cube map of one level, with the same uint8 image on each face."""
    r, g, b = image.reshape(-1, 3).astype(jnp.uint32).T
    return Mipmap(once(r | g << 8 | b << 16), ((len(image), len(image)),), 6, repeated=True)


def _bilinear(mipmap: Mipmap, level: Scalar, face: Scalar, u: Scalar, v: Scalar) -> Vec:
    """Weights in [0, 255] at one level. Flat textures repeat; cube faces clamp."""
    start, offset = jnp.zeros_like(level), 0
    for index, (rows, columns) in enumerate(mipmap.shapes):
        start = jnp.where(level == index, offset, start)
        offset += mipmap.faces * rows * columns
    height, width = (jnp.maximum(side >> level, 1) for side in mipmap.shapes[0])
    start += 0 if mipmap.repeated else face * height * width

    def neighbours(coordinate: Scalar, size: Scalar) -> tuple[Scalar, Scalar, Scalar]:
        at = coordinate * size - 0.5
        lower = jnp.floor(at).astype(jnp.int32)
        before, after = (size - 1, 0) if mipmap.faces == 1 else (0, size - 1)
        upper = jnp.where(lower + 1 >= size, after, lower + 1)
        return jnp.where(lower < 0, before, lower), upper, at - lower

    def texel(row: Scalar, column: Scalar) -> Vec:
        packed = mipmap.texels.at[start + row * width + column].get(mode="clip")
        return Vec(*((packed >> bits & 255).astype(jnp.float32) for bits in (0, 8, 16)))

    left, right, across = neighbours(u, width)
    top, bottom, down = neighbours(v, height)
    above = _mix(texel(top, left), texel(top, right), across)
    return _mix(above, _mix(texel(bottom, left), texel(bottom, right), across), down)


def _mix(a: Vec, b: Vec, weight: Scalar) -> Vec:
    return a + (b - a) * weight


def _trilinear(mipmap: Mipmap, face: Scalar, uv: Scalar, duv_dx: Scalar, duv_dy: Scalar) -> Vec:
    height, width = mipmap.shapes[0]
    footprint = jnp.maximum(*((d[0] * width) ** 2 + (d[1] * height) ** 2 for d in (duv_dx, duv_dy)))
    last = len(mipmap.shapes) - 1
    detail = jnp.clip(0.5 * jnp.log2(footprint + 1e-12), 0, last)
    level = detail.astype(jnp.int32)
    fine = _bilinear(mipmap, level, face, *uv)
    coarse = _bilinear(mipmap, jnp.minimum(level + 1, last), face, *uv)
    return _mix(fine, coarse, detail - level) * (1 / 255)


def colored(palette: jax.Array, weights: Vec) -> Vec:
    """The mixture of a texture's three colours."""
    # MuJoCo truncates texture colours to 8 bits.
    first, second, third = map(Vec.of, jnp.floor(palette * 255 + 1e-4) / 255)
    return first * weights.x + second * weights.y + third * weights.z


def sample_flat(mipmap: Mipmap, uv: Scalar, du: Scalar, dv: Scalar) -> Vec:
    """The weights at `uv`, a pair whose changes over one pixel right and down are `du` and `dv`."""
    return _trilinear(mipmap, 0, [c - jnp.floor(c) for c in uv], du, dv)


def sample_cube(mipmap: Mipmap, ray: Vec, right: Vec, down: Vec) -> Vec:
    """The weights along `ray`, which changes by `right` and `down` over one pixel."""
    size = ray.map(jnp.abs)
    on_x, on_y = (size.x >= size.y) & (size.x >= size.z), size.y >= size.z

    def by_axis(x: Scalar, y: Scalar, z: Scalar) -> Scalar:
        return where(on_x, x, where(on_y, y, z))

    sign = jnp.where(by_axis(*ray) < 0, -1.0, 1.0)

    def on_face(v: Vec) -> Vec:
        """OpenGL's cube-map convention: two coordinates on the face, then the major axis."""
        return Vec(
            by_axis(-sign * v.z, v.x, sign * v.x),
            by_axis(-v.y, sign * v.z, -v.y),
            sign * by_axis(*v),
        )

    at = on_face(ray)
    s, t = at.x / at.z, at.y / at.z
    changes = [
        ((d.x - s * d.z) * 0.5 / at.z, (d.y - t * d.z) * 0.5 / at.z)
        for d in map(on_face, (right, down))
    ]
    face = by_axis(0, 2, 4) + (sign < 0)
    return _trilinear(mipmap, face, (0.5 * s + 0.5, 0.5 * t + 0.5), *changes)
