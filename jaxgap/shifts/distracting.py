"""The Distracting Control Suite (Stone et al., 2021), as DMC-GB runs it.

Camera, colours and background all move, once every second frame.
"""

import dataclasses
import math
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import static
from jaxgap.envs.shift import Request, Shift
from jaxgap.render import Appearance
from jaxgap.render.kinematics import (
    apply,
    compose,
    from_quaternion,
    from_rotation_vector,
    looking_along,
)
from jaxgap.shifts import clips

_CLIPS = {0.025: 2, 0.05: 2, 0.1: 4, 0.15: 6, 0.2: 8, 0.3: 60, 0.4: 60, 0.5: 60}
_FLOOR_OPACITY = {"walker": 1.0, "cheetah": 1.0, "reacher": 0.0}


class _Moving(Shift, kw_only=True):
    scale: float = static(0.0)
    repeat: int = static(1)
    ticks: int = static(0)

    def sample(self, key: jax.Array) -> Any:
        return key

    def tick(self, t: jax.Array) -> jax.Array:
        return t * self.repeat // 2


class ColorWalk(_Moving):
    """Each material channel starts uniformly within ±scale of its own, and walks inside that."""

    def appearance(self, draw: jax.Array, appearance: Appearance, t: jax.Array) -> Appearance:
        own, (start_key, walk_key) = appearance.material_rgb, jax.random.split(draw)
        lo, hi = jnp.clip(own - self.scale, 0, 1), jnp.clip(own + self.scale, 0, 1)
        steps = 0.03 * self.scale * jax.random.normal(walk_key, (self.ticks, *own.shape))
        start = jax.random.uniform(start_key, own.shape, minval=lo, maxval=hi)
        rgb = jax.lax.fori_loop(
            0, self.tick(t), lambda i, rgb: jnp.clip(rgb + steps[i], lo, hi), start
        )
        return appearance.replace(material_rgb=rgb)


def _spherical(point: Any) -> jax.Array:
    """Radius, azimuth and the angle from the vertical."""
    x, y, z = point
    return jnp.array([jnp.linalg.norm(point), jnp.arctan2(y, x), jnp.arctan2(jnp.hypot(x, y), z)])


def _cartesian(spherical: jax.Array) -> jax.Array:
    radius, azimuth, polar = spherical
    return radius * jnp.array(
        [jnp.sin(polar) * jnp.cos(azimuth), jnp.sin(polar) * jnp.sin(azimuth), jnp.cos(polar)]
    )


class CameraWalk(_Moving):
    """The camera drifts and rolls within limits around its own pose, and faces one point.

    Attributes:
      home: its position, in the world or relative to what it tracks.
      frame: its rotation there.
      focus: the point that it faces.
      upright: whether it stays level, and in the upper front quadrant.
    """

    home: jax.Array
    frame: jax.Array
    focus: jax.Array
    upright: bool = static(True)

    def appearance(self, draw: jax.Array, appearance: Appearance, t: jax.Array) -> Appearance:
        s, centre, keys = self.scale, _spherical(self.home), jax.random.split(draw, 3)
        angle, pace = s * math.pi / 2, centre[0] / 4
        lo = centre + jnp.array([-0.5 * s * centre[0], -angle, -angle])
        hi = centre + jnp.array([1.5 * s * centre[0], angle, angle])
        if self.upright:
            lo = jnp.maximum(lo, jnp.array([0, -math.pi, 0]))
            hi = jnp.minimum(hi, jnp.array([jnp.inf, 0, math.pi / 2]))
        u, heading = jax.random.uniform(keys[0], (6,)), jax.random.normal(keys[1], (3,))
        kicks, top_roll = jax.random.normal(keys[2], (self.ticks + 1, 4)), s * math.pi / 50

        def move(i: jax.Array, now: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            place, velocity, roll, spin = now
            velocity += 0.1 * s * pace * kicks[i, :3]
            velocity *= jnp.minimum(1, 0.4 * s * pace / (jnp.linalg.norm(velocity) + 1e-12))
            spin = jnp.clip(spin + s * math.pi / 300 * kicks[i, 3], -top_roll, top_roll)
            moved = _cartesian(jnp.clip(_spherical(place + velocity), lo, hi))
            rolled = jnp.clip(roll + spin, -angle, angle)
            return moved, moved - place, rolled, rolled - roll

        velocity = 0.4 * s * u[3] * heading / jnp.linalg.norm(heading)
        start = (
            _cartesian(lo + u[:3] * (hi - lo)),
            velocity,
            angle * (2 * u[4] - 1),
            top_roll * (2 * u[5] - 1),
        )
        place, _, roll, _ = jax.lax.fori_loop(0, self.tick(t) + 1, move, start)
        x, y, z = forward = (self.focus - place) / jnp.linalg.norm(self.focus - place)
        # A camera that looks down has no level pose, so it takes the shortest turn from there.
        facing = (
            looking_along(forward)
            if self.upright
            else from_quaternion(jnp.array([1 - z, y, -x, 0.0]))
        )
        rotation = compose(
            self.frame.T, compose(facing, from_rotation_vector(jnp.array([0.0, 0.0, roll])))
        )
        return appearance.replace(
            camera_offset=appearance.camera_offset + apply(self.frame.T, place - self.home),
            camera_rotation=compose(rotation, appearance.camera_rotation),
        )


class Distraction(_Moving):
    """Both walks, and on each face of the sky, a clip played to and fro from a random frame."""

    colors: ColorWalk
    camera: CameraWalk
    source: clips.Clips
    floor_opacity: float = static(1.0)

    @property
    def files(self) -> tuple[str, ...]:
        return self.source.paths

    def sample(self, key: jax.Array) -> Any:
        color_key, camera_key, clip_key, phase_key = jax.random.split(key, 4)
        clip = jax.random.randint(clip_key, (), 0, len(self.source.names))
        period = jnp.maximum(2 * self.source.lengths[clip] - 2, 1)
        return clip, period, jax.random.randint(phase_key, (), 0, period), color_key, camera_key

    def describe(self, draw: Any) -> str:
        return self.source.names[int(draw[0])]

    def holding(self, draws: Any) -> Self:
        return self.replace(source=self.source.holding(np.asarray(draws[0])))

    def appearance(self, draw: Any, appearance: Appearance, t: jax.Array) -> Appearance:
        clip, period, phase, color_key, camera_key = draw
        at = (phase + self.tick(t)) % period
        moved = self.camera.appearance(
            camera_key, self.colors.appearance(color_key, appearance, t), t
        )
        return moved.replace(
            sky_image=self.source.frame(clip, jnp.minimum(at, period - at)),
            floor_opacity=self.floor_opacity,
        )


def _timing(request: Request, scale: float) -> dict[str, Any]:
    request.expect_images()
    repeat = request.world.action_repeat
    return {"scale": scale, "repeat": repeat, "ticks": request.steps * repeat // 2 + 1}


def _camera(request: Request, scale: float) -> CameraWalk:
    timing, layout = _timing(request, scale), request.world.renderer.layout  # type: ignore[attr-defined]
    data, index = mujoco.MjData(layout.model), layout.camera
    mujoco.mj_forward(layout.model, data)
    place = data.cam_xpos[index]
    frame = data.cam_xmat[index].reshape(3, 3)
    body = data.subtree_com[1]
    home = (
        place - body
        if layout.model.cam_mode[index] != mujoco.mjtCamLight.mjCAMLIGHT_FIXED
        else place
    )
    focus = home - frame[:, 2] * np.linalg.norm(place - body)
    home, frame, focus = (jnp.asarray(x, jnp.float32) for x in (home, frame, focus))
    return CameraWalk(home, frame, focus, upright=bool(frame[2, 2] < 0.99), **timing)


def dcs_camera(request: Request) -> CameraWalk:
    return _camera(request, request.strength(0, 1))


def dcs_color(request: Request) -> ColorWalk:
    return ColorWalk(**_timing(request, request.strength(0, 1)))


def _backgrounds(folder: Path, wanted: int) -> tuple[dict[str, list[Path]], str]:
    """The first clips of DAVIS-2017's training set, or of any folder, and their label."""
    for root in (folder, folder / "DAVIS"):
        if (listing := root / "ImageSets" / "2017" / "train.txt").is_file():
            names = sorted(listing.read_text().split())[:wanted]
            found = {name: clips.find(root / "JPEGImages" / "480p" / name) for name in names}
            return (
                found,
                f"DAVIS-2017 train{'' if len(found) == wanted else ', partial'}: {len(found)} of "
                f"{wanted} clips",
            )
    found = dict(list(clips.sequences(folder).items())[:wanted])
    return found, f"own files, not DAVIS: {len(found)} clips"


def distracting_cs(request: Request) -> Distraction:
    """`distracting_cs:INTENSITY`, with DAVIS in `--assets`, or `distracting_cs:INTENSITY:DIR`."""
    intensity, _, folder = (request.argument or "").partition(":")
    scale = dataclasses.replace(request, argument=intensity).strength(0, 1)
    if scale not in _CLIPS:
        raise JaxgapError(
            f"distracting_cs has the intensities {', '.join(map(str, _CLIPS))}, not {scale}."
        )
    if not folder and not (request.assets and (request.assets / "DAVIS").is_dir()):
        raise JaxgapError(
            "distracting_cs needs backgrounds. Put DAVIS-2017's folder DAVIS inside --assets, or "
            f"write distracting_cs:{scale}:DIR."
        )
    timing = _timing(request, scale)
    sources, label = _backgrounds(
        Path(folder).expanduser() if folder else Path(request.assets or "") / "DAVIS", _CLIPS[scale]
    )
    # A face of the sky spans two units at a depth of one, so this gives one texel per pixel.
    side = round(2 / request.world.renderer.layout.pitch)  # type: ignore[attr-defined]
    source = clips.load(sources, side, timing["ticks"], smooth=True)
    opacity = _FLOOR_OPACITY.get(request.task.split("-")[0], 0.3)
    return Distraction(
        ColorWalk(**timing),
        _camera(request, scale),
        source,
        floor_opacity=opacity,
        assets=label,
        **timing,
    )
