"""Pictures and clips of a task under shifts."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import av
import jax
import numpy as np
from PIL import Image

from jaxgap import augment
from jaxgap.agents.store import open_policy
from jaxgap.core import files, registry, values
from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import Policy
from jaxgap.core.runtime import cache_programs_on_disk, program, stream
from jaxgap.core.settings import SYNTHETIC_SHIFTS, check_range
from jaxgap.envs import Env, Game, batched, make
from jaxgap.measure import games, play
from jaxgap.report.images import contact_sheet, side_by_side

_FRAMES_PER_SECOND = 20
_SHEET_ROWS = 3
_GAME_STEPS = 2000


def _write_mp4(file: IO[bytes], clip: np.ndarray) -> None:
    clip = np.pad(
        clip, [(0, 0), (0, clip.shape[1] % 2), (0, clip.shape[2] % 2), (0, 0)], mode="edge"
    )
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", _FRAMES_PER_SECOND, {"crf": "14"})
        stream.codec_context.height, stream.codec_context.width = clip.shape[1:3]
        for frame in clip:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def _augmentations(recipes: Sequence[str], size: int) -> dict[str, Callable[..., jax.Array]]:
    known = {
        "crop_size": round(size * 84 / 100),
        "outside": augment.procedural_images(size * 3 // 2, 32),
    }
    return {recipe: program(augment.parse(recipe, **known)) for recipe in recipes}


def _thinned(steps: list[Any], still: bool) -> list[Any]:
    return steps[:: -(-len(steps) // _SHEET_ROWS) if still else 1]


def _clips(env: Env, actor: Policy, tests: list[Env], keys: Any, still: bool) -> list[np.ndarray]:
    noise, _ = next(play.noise_batches(env, keys, 1))
    states = _thinned(play.play(env, actor, noise).states, still)
    held = (test.holding(noise) for test in tests)
    return [np.concatenate(jax.device_get([batched.render(t, s) for s in states])) for t in held]


def _game_clips(
    env: Game, actor: Policy, tests: list[Game], keys: Any, still: bool
) -> list[np.ndarray]:
    """Each column is an episode of its own, and the shortest sets the length."""
    tests[0].check(actor)
    played = zip(*(games.moments(test, actor, keys) for test in tests), strict=False)
    steps = [[now.frames[0][0] for now in row] for row in itertools.islice(played, _GAME_STEPS)]
    frames = np.array(_thinned(steps, still)).swapaxes(0, 1)
    return list(np.broadcast_to(frames, (*frames.shape[:-1], 3)))


def preview(
    task: str,
    out: str | Path,
    shifts: str | Sequence[str] | None = None,
    *,
    augmentations: str | Sequence[str] = (),
    policy: str | Path = "random",
    image_size: int | None = None,
    seed: int = 0,
    assets: str | Path | None = None,
) -> Path:
    """Draws one clean episode of `policy` with a column per shift.

    A `.png` shows three moments of the episode; a `.gif` or `.mp4` shows all of it. With
    `augmentations`, or `all`, it is a contact sheet of each on a few moments of the episode.
    """
    path, actor = Path(out).expanduser(), open_policy(policy).policy
    if (kind := path.suffix.lower()) not in (".png", ".gif", ".mp4"):
        raise JaxgapError(f"Cannot write {path}. Give a file that ends in .png, .gif or .mp4.")
    if path.exists():
        raise JaxgapError(f"{path} exists. Remove it, or choose another name.")
    recipes = registry.chosen("augmentation", augmentations)
    if recipes and kind != ".png":
        raise JaxgapError(f"A contact sheet is a still. Give a file that ends in .png, not {path}.")
    check_range("seed", seed, 0, 2**31 - 1)
    env = make(task, actor.image_size, actor.action_repeat)
    env.check(actor)
    canvas = make(task, env.image_size if image_size is None else image_size, actor.action_repeat)
    if canvas.image_size is None:
        raise JaxgapError(f"{env.task} has no images. Choose another task.")
    if shifts is None:
        own = registry.find("task", task).load().defaults.get("shifts", SYNTHETIC_SHIFTS)
        shifts = ("clean",) if recipes else ("clean", *own)
    tests = [canvas.with_shift(shift, assets) for shift in values.names(shifts) or ("clean",)]
    changes = _augmentations(recipes, canvas.image_size)
    cache_programs_on_disk()
    film: Any = _game_clips if isinstance(env, Game) else _clips
    clips = film(env, actor, tests, play.evaluation_keys(seed, 1), kind == ".png")
    clip = side_by_side(clips)
    with files.replacing(path) as file:
        if changes:
            frames, key = np.concatenate(clips), jax.random.key(seed)
            strips = {
                name: np.asarray(change(stream(key, name), frames))
                for name, change in changes.items()
            }
            contact_sheet(strips).save(file, "png")
        elif kind == ".png":
            Image.fromarray(side_by_side(list(clip.swapaxes(1, 2))).swapaxes(0, 1)).save(
                file, "png"
            )
        elif kind == ".gif":
            first, *rest = map(Image.fromarray, clip)
            first.save(
                file,
                "gif",
                save_all=True,
                append_images=rest,
                duration=1000 // _FRAMES_PER_SECOND,
                loop=0,
            )
        else:
            _write_mp4(file, clip)
    return path
