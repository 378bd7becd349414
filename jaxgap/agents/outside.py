"""The images that a run overlays: a user's folder, or procedural ones."""

import filecmp
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxgap.augment.compose import parameters
from jaxgap.augment.outside import procedural_images
from jaxgap.core.settings import Settings
from jaxgap.shifts import clips


def uses_outside_images(settings: Settings) -> bool:
    return any("outside" in parameters(name) for name in settings.augmentations)


@functools.lru_cache(maxsize=2)
def _files(folder: str, limit: int) -> list[Path]:
    """Up to `limit` files, spread evenly, so that a folder of classes gives all of them."""
    paths = clips.find(Path(folder).expanduser(), limit=None)
    return [paths[i] for i in np.linspace(0, len(paths) - 1, min(limit, len(paths))).astype(int)]


@functools.lru_cache(maxsize=2)
def _from_folder(folder: str, limit: int, side: int) -> np.ndarray:
    return np.concatenate(
        [clips.read([path], side, 1, smooth=True) for path in _files(folder, limit)]
    )


def pool(settings: Settings) -> np.ndarray | None:
    """uint8 (count, side, side, 3), half as wide again as the networks' input; None if unused."""
    if not uses_outside_images(settings):
        return None
    side = settings.input_size * 3 // 2
    if settings.overlay_folder:
        return _from_folder(settings.overlay_folder, settings.overlay_images, side)
    return procedural_images(side, min(settings.overlay_images, 1024))


def source(settings: Settings) -> str:
    """What results say of a run's overlays; empty if it has none."""
    if not uses_outside_images(settings):
        return ""
    return (
        f"own folder {Path(settings.overlay_folder).name}"
        if settings.overlay_folder
        else "procedural"
    )


def overlaps(settings: Settings, test_files: Sequence[str]) -> bool:
    """Whether a file of the test set is, or is a copy of, one that was overlaid in training."""
    if not (
        test_files
        and source(settings)
        and Path(settings.overlay_folder).expanduser().is_dir()
        and settings.overlay_folder
    ):
        return False
    by_size: dict[int, list[Path]] = {}
    for path in _files(settings.overlay_folder, settings.overlay_images):
        by_size.setdefault(path.stat().st_size, []).append(path)
    return any(
        filecmp.cmp(file, other, shallow=False)
        for file in test_files
        for other in by_size.get(Path(file).stat().st_size, ())
    )
