"""A user's feedback on actions, and the boxes that mattered to it: EXPAND's `annotations` file."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from jaxgap import envs
from jaxgap.core import values
from jaxgap.core.errors import JaxgapError, unknown
from jaxgap.core.settings import Settings
from jaxgap.envs.games.gym import resized

MAX_LINES = 100_000
_KEYS = ("frames", "action", "feedback", "boxes")


class Annotations(NamedTuple):
    """Observations, their salient pixels (count, H, W), an action's number, and its verdict."""

    obs: Any
    salient: Any
    action: Any
    good: Any


def _is_box(box: object) -> bool:
    return (
        isinstance(box, list)
        and len(box) == 4
        and all(type(edge) in (int, float) and -math.inf < edge < math.inf for edge in box)
        and box[0] < box[2]
        and box[1] < box[3]
    )


def _entry(line: Any, folder: Path, settings: Settings, actions: int) -> Annotations:
    if not isinstance(line, dict) or set(_KEYS) - set(line):
        raise ValueError(f"it must be an object with the keys {', '.join(_KEYS)}")
    names, verdict = line["frames"], str(line["feedback"]).strip().lower()
    if not isinstance(names, list) or len(names) != settings.frame_stack:
        raise ValueError(f"frames must list {settings.frame_stack} file(s), oldest first")
    if not all(isinstance(name, str) for name in names):
        raise ValueError(f"frames must list the names of files, not {json.dumps(names)}")
    if not isinstance(boxes := line["boxes"], list):
        raise ValueError(f"boxes must be a list, which may be empty, not {json.dumps(boxes)}")
    if not 0 <= (action := values.number("action", line["action"], int)) < actions:
        raise ValueError(f"action must be a whole number from 0 to {actions - 1}, not {action!r}")
    if verdict not in ("good", "bad"):
        raise unknown("feedback", verdict, ("good", "bad"))
    side, frames = settings.image_size, []
    for name in names:
        with Image.open(folder / name) as image:
            size, picture = image.size, image.convert("L" if settings.channels == 1 else "RGB")
        frames.append(resized(picture, side))
    salient = np.full((side, side), not boxes)
    for box in boxes:
        if not _is_box(box):
            raise ValueError(
                f"a box must be four numbers, [left, top, right, bottom], not {json.dumps(box)}"
            )
        corners = np.reshape(box, (2, 2)) * side / size
        (left, top), (right, bottom) = np.floor(corners[0]).clip(0), np.ceil(corners[1]).clip(0)
        salient[int(top) : int(bottom), int(left) : int(right)] = True
    if not salient.any():
        raise ValueError(f"its boxes lie outside the {size[0]} by {size[1]} pixels of its frames")
    return Annotations(np.concatenate(frames, axis=-1), salient, action, verdict == "good")


def read(settings: Settings, assets: object = None) -> Annotations:
    """Reads JSON Lines; docs/games.md describes them."""
    path = Path(settings.annotations).expanduser()
    if not path.is_file():
        raise JaxgapError(
            f"{settings.agent} needs a file of feedback, and there is none at "
            f"{settings.annotations!r}. Set annotations=FILE.jsonl."
        )
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeError:
        raise JaxgapError(f"{path} is not in UTF-8. Save it so.") from None
    numbered = [(number, text) for number, text in enumerate(lines, start=1) if text.strip()]
    if not 0 < len(numbered) <= MAX_LINES:
        raise JaxgapError(f"{path} must have 1 to {MAX_LINES:,} lines, not {len(numbered):,}.")
    entries, actions = [], envs.from_settings(settings).action_size
    for number, text in numbered:
        try:
            entries.append(_entry(json.loads(text), path.parent, settings, actions))
        except json.JSONDecodeError as error:
            raise JaxgapError(
                f"{path}, line {number}: it is not one whole JSON object ({error.msg})."
            ) from None
        except (ValueError, TypeError, OSError) as error:
            raise JaxgapError(f"{path}, line {number}: {error}") from None
    return Annotations(*map(np.stack, zip(*entries, strict=True)))
