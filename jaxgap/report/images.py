"""Frames and figures as data URIs, so that a page needs no other file."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

_GUTTER = 2
_PARTED = (213, 94, 0)


def _uri(kind: str, save: Any, **options: Any) -> str:
    data = io.BytesIO()
    save(data, format=kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"


def side_by_side(frames: Sequence[np.ndarray]) -> np.ndarray:
    """Joins frames, or clips, along their width with a white line between them."""
    gutter = np.full((*frames[0].shape[:-2], _GUTTER, 3), 255, np.uint8)
    return np.concatenate([part for frame in frames for part in (gutter, frame)][1:], axis=-2)


def contact_sheet(strips: Mapping[str, np.ndarray], columns: int = 3) -> Image.Image:
    """Each strip of frames (count, H, W, 3) under its name."""
    pictures = {name: Image.fromarray(side_by_side(list(strip))) for name, strip in strips.items()}
    width, height = np.max([picture.size for picture in pictures.values()], axis=0) + (12, 24)
    font, columns = ImageFont.load_default(13), min(columns, len(pictures))
    width = max(width, *(int(font.getlength(name)) + 12 for name in pictures))
    sheet = Image.new("RGB", (columns * width, -(-len(pictures) // columns) * height), "white")
    for index, (name, picture) in enumerate(pictures.items()):
        left, top = index % columns * width + 6, index // columns * height
        ImageDraw.Draw(sheet).text((left, top + 2), name, "black", font)
        sheet.paste(picture, (left, top + 20))
    return sheet


def still(frames: Sequence[np.ndarray]) -> str:
    """Lossless: these are the policy's own inputs."""
    return _uri("png", Image.fromarray(side_by_side(frames)).save)


def twins(clean: np.ndarray, test: np.ndarray, parts_at: int) -> str:
    """An animation of two episodes above a time line, which is marked from where they part."""
    clip, pictures = side_by_side([clean, test]), []
    steps, height, width, _ = clip.shape
    for t, frame in enumerate(clip):
        picture = Image.new("RGB", (2 * width, 2 * height + 10), "white")
        picture.paste(Image.fromarray(frame.repeat(2, 0).repeat(2, 1)))
        draw, top, scale = ImageDraw.Draw(picture), 2 * height + 3, 2 * width / steps
        draw.rectangle(
            (0, top + 1, scale * (t + 1), top + 4), fill=_PARTED if 0 <= parts_at <= t else "grey"
        )
        if parts_at >= 0:
            draw.rectangle((0, top + 1, scale * min(t + 1, parts_at), top + 4), fill="grey")
            draw.rectangle((scale * parts_at, top - 2, scale * parts_at + 1, top + 6), fill="black")
        pictures.append(picture)
    options = {
        "save_all": True,
        "append_images": pictures[1:],
        "duration": 80,
        "loop": 0,
        "quality": 60,
        "method": 1,
    }
    return _uri("webp", pictures[0].save, **options)


def plot(figure: Figure) -> str:
    return _uri("png", figure.savefig, dpi=130)
