"""Video and image files as arrays of frames."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from PIL import Image, ImageOps

from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import static

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".gif")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff")
MAX_CLIPS = 10_000
MAX_BYTES = 8 * 2**30


class Clips(struct.PyTreeNode):
    """Clips of any lengths, end to end. `frames` is uint8 (total, size, size, 3)."""

    frames: jax.Array
    starts: jax.Array
    lengths: jax.Array
    names: tuple[str, ...] = static(())

    def frame(self, clip: jax.Array, t: jax.Array) -> jax.Array:
        return self.frames[self.starts[clip] + t % self.lengths[clip]]


def resize(image: np.ndarray, size: int) -> np.ndarray:
    """DMC-GB's resizing: bilinear with half-pixel centres, not antialiased, truncated to uint8."""
    for axis in (0, 1):
        length = image.shape[axis]
        at = np.clip((np.arange(size) + 0.5) * length / size - 0.5, 0, length - 1)
        lower = at.astype(int)
        weight = (at - lower).astype(np.float32).reshape(-1, *[1] * (2 - axis))
        first = image.take(lower, axis).astype(np.float32)
        image = first + weight * (image.take(lower + 1, axis, mode="clip") - first)
    return image.astype(np.uint8)


def find(folder: Path) -> list[Path]:
    """The clips and images under `folder`, less hidden ones, with `clip2` before `clip10`."""
    if not folder.is_dir():
        raise JaxgapError(f"{folder} is not a folder. Give video:DIR a folder of clips or images.")
    found = (
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in VIDEO_SUFFIXES + IMAGE_SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    paths = list(itertools.islice(found, MAX_CLIPS + 1))
    if not paths:
        suffixes = ", ".join(VIDEO_SUFFIXES + IMAGE_SUFFIXES)
        raise JaxgapError(f"{folder} holds no clip or image. These endings are read: {suffixes}.")
    if len(paths) > MAX_CLIPS:
        raise JaxgapError(f"{folder} holds more than {MAX_CLIPS:,} clips and images. Use a subset.")

    def natural(path: Path) -> list[str | int]:
        pieces = re.split(r"([0-9]+)", path.relative_to(folder).as_posix())
        return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]

    return sorted(paths, key=lambda path: (natural(path), path))


def _decoded(path: Path) -> Iterator[np.ndarray]:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I;16"):  # Pillow would clip these to white.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            yield np.asarray(image.convert("RGB"))
        return
    with av.open(str(path.resolve())) as container:
        for frame in container.decode(video=0):
            yield np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))


def read(path: Path, size: int, limit: int) -> np.ndarray:
    """The first `limit` frames of a file, resized."""
    try:
        return np.stack([resize(frame, size) for frame in itertools.islice(_decoded(path), limit)])
    except (av.FFmpegError, OSError, ValueError, IndexError, Image.DecompressionBombError) as error:
        raise JaxgapError(f"Cannot decode {path} ({error}). Replace or remove the file.") from None


def load(folder: Path, paths: Sequence[Path], size: int, limit: int) -> Clips:
    """Decodes only the `limit` frames of each clip that an episode can reach."""
    videos = sum(path.suffix.lower() in VIDEO_SUFFIXES for path in paths)
    if (most := (videos * limit + len(paths) - videos) * size * size * 3) > MAX_BYTES:
        raise JaxgapError(
            f"The clips in {folder} can take {most / 2**30:.0f} GiB once decoded; the limit is "
            f"{MAX_BYTES // 2**30} GiB. Use fewer clips or a smaller image_size."
        )
    clips = [read(path, size, limit) for path in paths]
    lengths = np.array([len(clip) for clip in clips], np.int32)
    names = tuple(path.relative_to(folder).as_posix() for path in paths)
    frames, starts = jnp.asarray(np.concatenate(clips)), jnp.asarray(np.cumsum(lengths) - lengths)
    return Clips(frames, starts, jnp.asarray(lengths), names=names)
