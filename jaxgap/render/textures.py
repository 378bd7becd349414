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
from jaxgap.render.vec import Scalar, Vec, clamp, larger, stored, where


class Mipmap(struct.PyTreeNode):
    """Every level of one texture, finest first.

    Attributes:
      texels: flat uint32; three 8-bit weights each. A level holds its faces one after another,
        each with a border one texel wide: flat textures repeat, and cube faces clamp.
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
    border = (0, 0), (1, 1), (1, 1), (0, 0)
    padded = (np.pad(level, border, "wrap" if len(faces) == 1 else "edge") for level in levels)
    flat = np.concatenate([np.rint(level).astype(np.uint32).reshape(-1, 3) for level in padded])
    texels = flat[:, 0] | flat[:, 1] << 8 | flat[:, 2] << 16
    return Mipmap(jnp.asarray(texels), tuple(level.shape[1:3] for level in levels), len(faces))


def cube_of(image: jax.Array) -> Mipmap:
    """A cube map of one level, with the same uint8 image on each face."""
    r, g, b = jnp.unstack(image.astype(jnp.uint32), axis=-1)
    texels = jnp.pad(r | g << 8 | b << 16, 1, "edge").ravel()
    return Mipmap(once(texels), ((len(image), len(image)),), 6, repeated=True)


def _mix(pair: jax.Array, weight: Scalar) -> jax.Array:
    first, second = jnp.unstack(pair)
    return first + (second - first) * weight


def _trilinear(mipmap: Mipmap, face: Scalar, uv: Scalar, duv_dx: Scalar, duv_dy: Scalar) -> Vec:
    """Weights in [0, 1]: four texels around `uv`, in each of the two nearest levels."""
    rows, columns = mipmap.shapes[0]
    footprint = larger(*((d[0] * columns) ** 2 + (d[1] * rows) ** 2 for d in (duv_dx, duv_dy)))
    last = len(mipmap.shapes) - 1
    detail, u, v = stored((clamp(0.5 * jnp.log2(footprint + 1e-12), 0, last), *uv))
    level = jnp.minimum(detail.astype(jnp.int32) + np.array([[0], [1]], np.int32), last)
    height, width = (jnp.maximum(side >> level, 1) for side in (rows, columns))
    start, offset = jnp.zeros_like(level), 0
    for index, (rows, columns) in enumerate(mipmap.shapes):
        start = jnp.where(level == index, offset, start)
        offset += mipmap.faces * (rows + 2) * (columns + 2)
    x, y = once(jnp.stack([u * width + 0.5, v * height + 0.5]))
    row = y.astype(jnp.int32) + (0 if mipmap.repeated else face * (height + 2))
    first, stride = stored((start + row * (width + 2) + x.astype(jnp.int32), width + 2))
    right, down = np.indices((2, 2), np.int32)[..., None, None]
    corners = once(mipmap.texels.at[first + right + down * stride].get(mode="clip"))
    weights = corners[..., None, :] >> np.array([[0], [8], [16]], np.uint32) & 255
    weights = weights.astype(jnp.int32).astype(jnp.float32)
    for fraction in (x[:, None], y[:, None], detail):
        weights = _mix(weights, fraction - jnp.floor(fraction))
    return Vec.of(once(weights * (1 / 255)))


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
