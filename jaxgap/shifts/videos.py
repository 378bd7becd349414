"""Video backgrounds, by DMC-GB's method: paint the scenery green, then key the green out."""

from pathlib import Path
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import static
from jaxgap.envs.shift import Request, Shift
from jaxgap.render import Appearance
from jaxgap.shifts import assets, clips
from jaxgap.shifts.synthetic import SyntheticClips

_GREEN = dict.fromkeys(("rgb1", "rgb2", "markrgb"), (0.2, 0.8, 0.2))
_SKY, _SKY_AND_FLOOR = ("skybox",), ("skybox", "grid")


def chroma_key(frame: jax.Array) -> jax.Array:
    """Where a uint8 frame has hue in [100°, 185°], saturation >= 80/255 and value >= 70/255."""
    r, g, b = jnp.moveaxis(frame.astype(jnp.int32), -1, 0)
    value = jnp.maximum(g, b)  # Red is the largest channel only outside these hues.
    chroma = value - jnp.minimum(r, jnp.minimum(g, b))
    # Hue is 120° + 60° (b - r) / chroma where green is largest, and 240° + 60° (r - g) / chroma
    # where blue is. Integers keep the bounds exact.
    hue = jnp.where(g >= b, 3 * (r - b) <= chroma, 12 * (g - r) >= 11 * chroma)
    return hue & (r < value) & (255 * chroma >= 80 * value) & (value >= 70)


class Video(Shift):
    """Plays one clip per episode from its first frame, one frame per agent step, and wraps."""

    source: clips.Clips | SyntheticClips
    textures: tuple[str, ...] = static(_SKY_AND_FLOOR)

    def sample(self, key: jax.Array) -> jax.Array:
        return jax.random.randint(key, (), 0, len(self.source.names))

    def in_turn(self, draw: jax.Array, episode: jax.Array) -> jax.Array:
        """As in DMC-GB, clips take turns, and the first episode plays clip 1."""
        return jnp.where(episode < 0, draw, (episode + 1) % len(self.source.names))

    def describe(self, draw: jax.Array) -> str:
        return self.source.names[int(draw)]

    def assets_in(self, episodes: int) -> str:
        return self.assets + f", {episodes} played" * (episodes < len(self.source.names))

    @property
    def keys_scenery(self) -> bool:
        return True

    @property
    def files(self) -> tuple[str, ...]:
        return self.source.paths if isinstance(self.source, clips.Clips) else ()

    def holding(self, draws: jax.Array) -> Self:
        held = isinstance(self.source, clips.Clips) and self.source.holding(np.asarray(draws))
        return self.replace(source=held or self.source)

    def appearance(self, draw: jax.Array, appearance: Appearance, t: jax.Array) -> Appearance:
        for texture in self.textures:
            appearance = appearance.with_texture(texture, **_GREEN)
        return appearance

    def pixels(self, draw: jax.Array, frame: jax.Array, t: jax.Array) -> jax.Array:
        return jnp.where(chroma_key(frame)[..., None], self.source.frame(draw, t), frame)


def _official(request: Request, whole: int, textures: tuple[str, ...]) -> Video:
    size = request.expect_images()
    request.expect_scenery(textures)
    request.expect_no_argument()
    folder = assets.official(request, request.name)
    paths = [path for i in range(whole) if (path := folder / f"video{i}.mp4").is_file()]
    if not paths:
        raise JaxgapError(
            f"{folder} holds none of video0.mp4 to video{whole - 1}.mp4. Restore them."
        )
    for path in paths:
        assets.expect_official(path, f"{request.name}/{path.name}")
    label = assets.label(request.name, len(paths), whole, "clips")
    return Video(
        clips.load(clips.one_each(folder, paths), size, request.steps + 1),
        textures=textures,
        assets=label,
    )


def _synthetic(request: Request, count: int, textures: tuple[str, ...], seed: int) -> Video:
    request.expect_no_argument()
    request.expect_scenery(textures)
    source = SyntheticClips.create(count, request.expect_images(), seed)
    return Video(source, textures=textures, assets=f"synthetic: {count} clips")


def video_easy(request: Request) -> Video:
    return _official(request, 10, _SKY)


def video_hard(request: Request) -> Video:
    return _official(request, 100, _SKY_AND_FLOOR)


def synth_video_easy(request: Request) -> Video:
    return _synthetic(request, 10, _SKY, seed=7003)


def synth_video_hard(request: Request) -> Video:
    return _synthetic(request, 100, _SKY_AND_FLOOR, seed=7004)


def video(request: Request) -> Video:
    """`video:DIR`. Each file is one clip; an image is a clip of one frame."""
    if not request.argument:
        raise JaxgapError("The shift video needs a folder of clips or images. Write video:DIR.")
    request.expect_scenery(_SKY_AND_FLOOR)
    folder = Path(request.argument).expanduser()
    source = clips.load(
        clips.one_each(folder, clips.find(folder)), request.expect_images(), request.steps + 1
    )
    return Video(source, assets=f"own files: {len(source.names)} clips")
