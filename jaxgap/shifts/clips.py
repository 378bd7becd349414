"""Video and image files as arrays of frames, decoded once and kept in the user's cache."""

import hashlib
import itertools
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import av
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from PIL import Image, ImageOps, ImageSequence

from jaxgap.core import files
from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import static

_VIDEOS = ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .gif .wmv .flv .ogv .3gp .mts .m2ts .ts"
_IMAGES = ".png .apng .jpg .jpeg .jfif .bmp .webp .avif .tif .tiff"
VIDEO_SUFFIXES, IMAGE_SUFFIXES = tuple(_VIDEOS.split()), tuple(_IMAGES.split())
_UNREAD_SUFFIXES = (".heic", ".heif")  # Phones write these, and skipping them would shrink a set.
MAX_PIXELS = 80_000_000
MAX_CLIPS = 10_000
MAX_BYTES = 8 * 2**30
_DECODER = 2  # Names the cache's files. Raise it when any file would decode differently.


class Clips(struct.PyTreeNode):
    """Clips of any lengths, end to end.

    Attributes:
      frames: uint8 (total, size, size, 3). It stays on the host until `holding` picks clips.
      paths: the files that were read.
    """

    frames: Any
    starts: jax.Array
    lengths: jax.Array
    names: tuple[str, ...] = static(())
    paths: tuple[str, ...] = static(())

    def frame(self, clip: jax.Array, t: jax.Array) -> jax.Array:
        at = self.starts[clip] + t % self.lengths[clip]
        if isinstance(at, jax.core.Tracer):
            return jnp.asarray(self.frames)[at]
        return jnp.asarray(self.frames[int(at)])

    def holding(self, wanted: np.ndarray) -> Self:
        """Only the `wanted` clips, on the device, in an array whose shape is the same for any."""
        starts, lengths = np.array(self.starts), np.asarray(self.lengths)
        if (size := len(wanted) * lengths.max()) >= len(self.frames):
            return self.replace(frames=jnp.asarray(self.frames))
        frames, end = np.zeros((size, *self.frames.shape[1:]), np.uint8), 0
        for clip in np.unique(wanted):
            frames[end : end + lengths[clip]] = self.frames[
                starts[clip] : starts[clip] + lengths[clip]
            ]
            starts[clip], end = end, end + lengths[clip]
        return self.replace(frames=jnp.asarray(frames), starts=jnp.asarray(starts))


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


def _antialiased(image: np.ndarray, size: int) -> np.ndarray:
    return np.asarray(Image.fromarray(image).resize((size, size), Image.Resampling.BILINEAR))


def _files(folder: Path) -> Iterator[Path]:
    """Files that are not hidden, at any depth. A linked folder is followed, once."""
    seen = set()
    for parent, inside, names in os.walk(folder, onerror=_unreadable, followlinks=True):
        seen.add(os.path.realpath(parent))
        shown = (name for name in sorted(inside) if not name.startswith((".", "@eaDir")))
        inside[:] = [name for name in shown if os.path.realpath(Path(parent, name)) not in seen]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _unreadable(error: OSError) -> None:
    raise JaxgapError(f"Cannot list {error.filename} ({error.strerror}).")


def _is_wanted(path: Path) -> bool:
    if path.suffix.lower() in _UNREAD_SUFFIXES:
        raise JaxgapError(f"Cannot decode {path}. Convert it to JPEG or PNG, or remove it.")
    return path.suffix.lower() in VIDEO_SUFFIXES + IMAGE_SUFFIXES


def find(folder: Path, limit: int | None = MAX_CLIPS) -> list[Path]:
    """The clips and images under `folder`, less hidden ones, with `clip2` before `clip10`."""
    if not folder.is_dir():
        raise JaxgapError(f"{folder} is not a folder. Give a folder of clips or images.")
    paths = list(itertools.islice(filter(_is_wanted, _files(folder)), limit and limit + 1))
    if not paths:
        suffixes = ", ".join(VIDEO_SUFFIXES + IMAGE_SUFFIXES)
        raise JaxgapError(f"{folder} holds no clip or image. These endings are read: {suffixes}.")
    if limit and len(paths) > limit:
        raise JaxgapError(f"{folder} holds more than {limit:,} clips and images. Use a subset.")

    def natural(path: Path) -> list[str | int]:
        pieces = re.split(r"([0-9]+)", path.relative_to(folder).as_posix())
        return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]

    return sorted(paths, key=lambda path: (natural(path), path))


def one_each(folder: Path, paths: Sequence[Path]) -> dict[str, list[Path]]:
    """Each file as a clip, by its name within `folder`."""
    return {path.relative_to(folder).as_posix(): [path] for path in paths}


def sequences(folder: Path) -> dict[str, list[Path]]:
    """Each video as a clip, and the images of each subfolder as one clip."""
    found: dict[str, list[Path]] = {}
    for path in find(folder):
        inside = path.suffix.lower() in IMAGE_SUFFIXES and path.parent != folder
        found.setdefault(
            (path.parent if inside else path).relative_to(folder).as_posix(), []
        ).append(path)
    return found


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow would clip deep greys to white, and round floats in [0, 1] to black.

    Floats and 32-bit integers do not say what white is. It is the usual scale that fits, with room
    for overshoot.
    """
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image)
    if image.mode.startswith("I;16"):
        return Image.fromarray((values >> 8).astype(np.uint8))
    for white in (1, 255, 65535) if image.mode == "F" else (255, 65535):
        if -white / 2 <= values.min() and values.max() <= 2 * white:
            return Image.fromarray((values * (255 / white)).clip(0, 255).round().astype(np.uint8))
    raise ValueError("its values are not on a scale from 0 to 1, 255 or 65535")


def _pictures(path: Path) -> Iterator[np.ndarray]:
    """A still image, or the frames of an animation or a stack."""
    with warnings.catch_warnings(action="ignore"):
        file = Image.open(path)
    with file:
        if file.width * file.height > MAX_PIXELS:
            raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
        # An APNG may begin with a poster. A camera's JPEG may end with previews and depth maps.
        first, last = int(file.info.get("default_image", 0)), 1 if file.format == "MPO" else None
        size = file.size
        for frame in itertools.islice(ImageSequence.Iterator(file), first, last):
            if frame.size == size:  # A TIFF's smaller pages are thumbnails.
                with warnings.catch_warnings(action="ignore"):
                    pixels = np.asarray(_eight_bit(ImageOps.exif_transpose(frame)).convert("RGB"))
                yield pixels


def _decoded(path: Path) -> Iterator[np.ndarray]:
    try:
        if path.suffix.lower() in IMAGE_SUFFIXES:
            yield from _pictures(path)
            return
        with av.open(str(path.resolve())) as container:
            frames = container.decode(video=0)
            for frame in itertools.chain([next(frames)], frames):
                if frame.is_corrupt:
                    raise ValueError("a frame is corrupt")
                yield np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
    except (
        av.FFmpegError,
        OSError,
        ValueError,
        IndexError,
        SyntaxError,  # Pillow's, for a damaged frame of a PNG.
        StopIteration,
        Image.DecompressionBombError,
    ) as error:
        raise JaxgapError(f"Cannot decode {path} ({error}). Replace or remove the file.") from None


def read(paths: Sequence[Path], size: int, limit: int, smooth: bool = False) -> np.ndarray:
    """The first `limit` frames of the files, resized as DMC-GB does, or with antialiasing."""
    frames = itertools.islice(itertools.chain.from_iterable(map(_decoded, paths)), limit)
    return np.stack([(_antialiased if smooth else resize)(frame, size) for frame in frames])


def _expect_room(frames: int, size: int, clips: int) -> None:
    if (needed := frames * size * size * 3) > MAX_BYTES:
        raise JaxgapError(
            f"These {clips:,} clips can take {needed / 2**30:.0f} GiB once decoded; the limit is "
            f"{MAX_BYTES // 2**30} GiB. Use fewer clips or a smaller image_size."
        )


def _cached(frames_at: Path, lengths_at: Path) -> tuple[np.ndarray, np.ndarray]:
    return np.asarray(np.load(frames_at, mmap_mode="r")), np.load(lengths_at)


def _decode_all(
    sources: Mapping[str, Sequence[Path]], size: int, limit: int, smooth: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The frames end to end, and each clip's length."""
    clips, total = [], 0
    for own in sources.values():
        clips.append(read(own, size, limit, smooth))
        total += len(clips[-1])
        _expect_room(total, size, len(sources))  # An image may turn out to be an animation.
    return np.concatenate(clips), np.array([len(clip) for clip in clips], np.int32)


def load(
    sources: Mapping[str, Sequence[Path]], size: int, limit: int, smooth: bool = False
) -> Clips:
    """Decodes only the `limit` frames of each named clip that an episode can reach."""
    videos = [
        any(path.suffix.lower() in VIDEO_SUFFIXES for path in paths) for paths in sources.values()
    ]
    most = sum(
        limit if video else min(len(paths), limit)
        for video, paths in zip(videos, sources.values(), strict=True)
    )
    _expect_room(most, size, len(sources))
    paths = tuple(str(path.resolve()) for own in sources.values() for path in own)
    digest = hashlib.sha256(
        repr((_DECODER, size, limit, smooth, [len(own) for own in sources.values()])).encode()
    )
    for path in paths:
        if not os.path.isfile(path):
            raise JaxgapError(f"A link leads to {path}, which is no file. Mend or remove the link.")
        with open(path, "rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    cache = [
        files.cache_folder() / "clips" / f"{digest.hexdigest()[:24]}-{part}.npy"
        for part in ("frames", "lengths")
    ]
    try:
        frames, lengths = _cached(*cache)
    except (OSError, ValueError, EOFError):  # It is missing or cut short.
        for target, array in zip(cache, _decode_all(sources, size, limit, smooth), strict=True):
            with files.replacing(target) as out:
                np.save(out, array)
        frames, lengths = _cached(*cache)
    return Clips(
        frames,
        jnp.asarray(np.cumsum(lengths) - lengths),
        jnp.asarray(lengths),
        names=tuple(sources),
        paths=paths,
    )
