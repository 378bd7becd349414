"""The interface of a shift, and the names by which shifts are chosen and combined."""

import dataclasses
import os
import re
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import struct

from jaxgap.core import registry, values
from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import static
from jaxgap.core.runtime import same_structure, stream
from jaxgap.core.settings import check_range
from jaxgap.envs.state import Fields, ShiftNoise, State
from jaxgap.envs.world import World

_NAME = re.compile(r"(.*?)(?::(.*?))?(?:#([0-9]+))?(?:@([0-9]+))?", re.DOTALL)


class Limits(NamedTuple):
    """Proven sizes of a shift: ζ, ε, ε_r per frame, and η and σ of one frame's pixels."""

    zeta: float = 0.0
    epsilon: float = 0.0
    epsilon_r: float = 0.0
    eta: float = 0.0
    sigma: float = 0.0


class Shift(struct.PyTreeNode, kw_only=True):
    """A difference between training and test. Subclasses override `sample` and any hooks.

    Each hook takes the episode's `draw` first. Arrays that a shift holds, such as clips, are
    leaves of the pytree, and so arguments of compiled programs.

    Attributes:
      assets: what the shift is made of, as results name it; partial or synthetic sets say so.
    """

    assets: str = static("")

    def sample(self, key: jax.Array) -> Any:
        """Draws whatever stays fixed through one episode."""
        return ()

    def in_turn(self, draw: Any, episode: jax.Array) -> Any:
        """The draw for episode number `episode` of an evaluation; -1 outside of one."""
        return draw

    def describe(self, draw: Any) -> str:
        """Names a draw for `episodes.csv`."""
        return ""

    def assets_in(self, episodes: int) -> str:
        """`assets`, and how much of the set an evaluation of so many episodes plays, if not all."""
        return self.assets

    @property
    def keys_scenery(self) -> bool:
        """Whether `pixels` looks for colours that `appearance` paints, so none may come between."""
        return False

    def model(self, draw: Any, fields: Fields, world: World) -> Fields:
        """The model fields under which a transition runs."""
        return fields

    def initial_state(self, draw: Any, state: State) -> State:
        return state

    def reward(self, draw: Any, reward: jax.Array) -> jax.Array:
        """One frame's reward."""
        return reward

    def appearance(self, draw: Any, appearance: Any, t: jax.Array) -> Any:
        return appearance

    def pixels(self, draw: Any, frame: jax.Array, t: jax.Array) -> jax.Array:
        return frame

    def hook(self, name: str, draw: Any, value: Any, *context: Any) -> Any:
        return getattr(self, name)(draw, value, *context)

    @property
    def files(self) -> tuple[str, ...]:
        """The paths of the images and clips that it shows."""
        return ()

    def holding(self, draws: Any) -> Self:
        """The same shift for a batch of draws, with only the clips that they use on the device."""
        return self

    def limits(self, frame_values: int) -> Limits | None:
        """How large the shift can be, if that is proven. A frame holds `frame_values` numbers."""
        return None

    def overrides(self, hook: str) -> bool:
        return getattr(type(self), hook) is not getattr(Shift, hook)


class _Wrapped(Shift):
    """Passes everything on to `inner`."""

    inner: Shift

    @property
    def files(self) -> tuple[str, ...]:
        return self.inner.files

    @property
    def keys_scenery(self) -> bool:
        return self.inner.keys_scenery

    def sample(self, key: jax.Array) -> Any:
        return self.inner.sample(key)

    def describe(self, draw: Any) -> str:
        return self.inner.describe(draw)

    def holding(self, draws: Any) -> Self:
        return self.replace(inner=self.inner.holding(draws))

    def hook(self, name: str, draw: Any, value: Any, *context: Any) -> Any:
        return self.inner.hook(name, draw, value, *context)

    def limits(self, frame_values: int) -> Limits | None:
        return self.inner.limits(frame_values)

    def overrides(self, hook: str) -> bool:
        return self.inner.overrides(hook)


class Delayed(_Wrapped):
    """A visual shift that starts at agent step `onset`: `name@onset`."""

    onset: int = static(0)

    def in_turn(self, draw: Any, episode: jax.Array) -> Any:
        return self.inner.in_turn(draw, episode)

    def assets_in(self, episodes: int) -> str:
        return self.inner.assets_in(episodes)

    def hook(self, name: str, draw: Any, value: Any, *context: Any) -> Any:
        if not self.overrides(name):
            return value
        (t,), shifted = context, self.inner.hook(name, draw, value, *context)
        return jax.tree.map(lambda new, old: jnp.where(t >= self.onset, new, old), shifted, value)


class Contexts(_Wrapped):
    """A shift that only ever makes `count` fixed draws, the same for every seed: `name#count`."""

    count: int = static(1)

    def sample(self, key: jax.Array) -> Any:
        context = jax.random.randint(key, (), 0, self.count)
        return self.inner.sample(jax.random.fold_in(stream(jax.random.key(0), "contexts"), context))


@dataclasses.dataclass(frozen=True)
class Request:
    """What a registered shift's factory receives.

    Attributes:
      name: the registered name.
      argument: the text after the colon in `name:argument`, or None.
      task: the task's name.
      world: its simulator.
      steps: agent steps in an episode.
      assets: the folder of DMC-GB's data, if the user named one.
    """

    name: str
    argument: str | None
    task: str
    world: World
    steps: int
    assets: Path | None

    def expect_no_argument(self) -> None:
        if self.argument is not None:
            raise JaxgapError(f"The shift {self.name} takes no argument. Drop ':{self.argument}'.")

    def expect_images(self) -> int:
        """For a shift of the scene's appearance. Returns the image size."""
        if self.world.image_size is None or not jax.tree.leaves(self.world.appearance):
            raise JaxgapError(
                f"The shift {self.name} needs a task that is seen through images which jaxgap "
                f"draws. {self.task} takes offset, uniform_noise and gaussian_noise."
            )
        return self.world.image_size

    def expect_scenery(self, textures: tuple[str, ...], materials: tuple[str, ...] = ()) -> None:
        self.expect_images()
        look = self.world.appearance
        for kind, names in (("texture", textures), ("material", materials)):
            if lacking := set(names) - set(getattr(look, f"{kind}s")):
                raise JaxgapError(
                    f"The shift {self.name} repaints the {kind} {min(lacking)!r}, which "
                    f"{self.task} lacks. Give its sky and floor built-in textures, or choose "
                    "other shifts."
                )

    def expect_fields(self, names: tuple[str, ...]) -> None:
        if len(self.world.model_fields(names)) < len(names):
            raise JaxgapError(f"The shift {self.name} changes {names[0]}, which this task lacks.")

    def strength(self, lo: float, hi: float, kind: type = float) -> Any:
        if not self.argument:
            raise JaxgapError(f"The shift {self.name} needs a strength. Write {self.name}:NUMBER.")
        name = f"The strength of {self.name}"
        check_range(name, number := values.number(name, self.argument, kind), lo, hi)
        return number


class Shifts(struct.PyTreeNode):
    """Shifts applied one after another. Each keeps the draws that it would make alone."""

    parts: tuple[Shift, ...] = ()
    names: tuple[str, ...] = static(())

    @property
    def name(self) -> str:
        return "+".join(self.names) or "clean"

    @property
    def sets(self) -> list[str]:
        """Each part's name, without its contexts or onset."""
        return [_NAME.fullmatch(name).expand(r"\1:\2") for name in self.names]  # type: ignore[union-attr]

    @property
    def assets(self) -> str:
        return " + ".join(part.assets for part in self.parts if part.assets)

    def assets_in(self, episodes: int) -> str:
        return " + ".join(part.assets_in(episodes) for part in self.parts if part.assets)

    def overrides(self, hook: str) -> bool:
        return any(part.overrides(hook) for part in self.parts)

    def limits(self, frame_values: int) -> Limits | None:
        """The sums of the parts' limits, if all are proven."""
        parts = [Limits(), *(part.limits(frame_values) for part in self.parts)]
        return None if None in parts else Limits(*map(sum, zip(*parts, strict=True)))  # type: ignore[arg-type]

    def draws(self, noise: ShiftNoise) -> list[Any]:
        key = jax.random.wrap_key_data(noise.key)
        return [
            part.in_turn(part.sample(stream(key, re.split("[:#@]", name)[0])), noise.episode)
            for name, part in zip(self.names, self.parts, strict=True)
        ]

    def holding(self, noise: ShiftNoise) -> Self:
        """For a batch of episodes, with only the clips that they use on the device."""
        if not any(part.files for part in self.parts):
            return self
        draws = jax.vmap(self.draws)(noise)
        return self.replace(
            parts=tuple(part.holding(own) for part, own in zip(self.parts, draws, strict=True))
        )

    def apply(self, hook: str, noise: ShiftNoise, value: Any, *context: Any) -> Any:
        """Passes `value` through the named hook of each part.

        Wherever it stands, a part that keys the scenery paints last, and replaces pixels first.
        """
        turn = {"appearance": 1, "pixels": -1}.get(hook, 0)
        drawn = zip(self.parts, self.draws(noise), strict=True)
        for part, draw in sorted(drawn, key=lambda own: turn * own[0].keys_scenery):
            value = part.hook(hook, draw, value, *context)
        return value


def clean(request: Request) -> None:
    request.expect_no_argument()


def _has_folder(text: str) -> bool:
    return text.strip().lower().startswith("video:") or text.count(":") > 1


def _split(name: str) -> list[str]:
    """Splits `a+b`. After a folder, a `+` that no shift's name follows is part of the folder."""
    parts: list[str] = []
    for text in name.split("+"):
        in_folder = parts and _has_folder(parts[-1])
        names_shift = registry.has("shift", re.split("[:#@]", text)[0])
        # A shift with a folder of its own may end in a slash, and no other.
        if in_folder and (not names_shift or text.endswith("/") and not _has_folder(text)):
            parts[-1] += f"+{text}"
        else:
            parts.append(text)
    return [part.strip() for part in parts]


def _expect_one_folder(request: Request, rest: str) -> None:
    """Refuses `video:take#2` if `take#2` is a folder. `rest` is the text after the argument."""
    argument = request.argument or ""
    folder = argument if request.name == "video" else argument.partition(":")[2]
    for mark in re.finditer(r"(?<=.)(?:[#@+]|$)", rest) if folder else ():
        own = rest[: mark.start()]
        if os.path.isdir(os.path.expanduser(folder + own)):
            typed = f"{request.name}:{argument}"
            raise JaxgapError(
                f"{typed}{own} is ambiguous, since {folder}{own} is a folder. Write {typed}{own}/ "
                f"for that one, or {typed}/{own} for the folder {folder}."
            )


def sets_of(name: str) -> set[str]:
    """`Shifts.sets` of a name that `build` has accepted."""
    parts = (_NAME.fullmatch(text).groups("") for text in _split(name))  # type: ignore[union-attr]
    return {f"{registry.find('shift', typed).name}:{own.strip()}" for typed, own, *_ in parts}


def build(
    name: str | Shift, task: str, world: World, steps: int, folder: str | Path | None
) -> Shifts:
    """Builds `name[:argument][#contexts][@onset]`, or several joined by `+`."""
    if isinstance(name, Shift):
        return Shifts((name,), names=(type(name).__name__,))
    folder = folder or os.environ.get("JAXGAP_ASSETS")
    assets = Path(folder).expanduser() if folder else None
    parts, names = [], []
    for index, text in enumerate(texts := _split(name)):
        typed, argument, contexts, onset = _NAME.fullmatch(text).groups()  # type: ignore[union-attr]
        entry = registry.find("shift", typed)
        request = Request(entry.name, argument and argument.strip(), task, world, steps, assets)
        marks = "".join(mark + value for mark, value in (("#", contexts), ("@", onset)) if value)
        _expect_one_folder(request, "+".join([marks, *texts[index + 1 :]]))
        if isinstance(part := entry.load(), Shift):
            request.expect_no_argument()
        elif (part := part(request)) is None:
            continue
        if contexts is not None:
            check_range(f"The number of contexts of {entry.name}", int(contexts), 1, 2**31 - 1)
            part = Contexts(
                part,
                count=int(contexts),
                assets=", ".join(filter(None, (part.assets, f"{contexts} fixed draws"))),
            )
        if onset is not None:
            check_range(f"The onset of {entry.name}", int(onset), 0, steps - 1)
            look = jax.eval_shape(
                lambda p=part: p.hook(
                    "appearance", p.sample(jax.random.key(0)), world.appearance, jnp.int32(0)
                )
            )
            if any(map(part.overrides, ("model", "initial_state", "reward"))) or not same_structure(
                look, world.appearance
            ):
                raise JaxgapError(
                    "Only visual shifts that keep the sky and floor can start midway. Drop "
                    f"'@{onset}' from {text}."
                )
            part = Delayed(part, onset=int(onset), assets=part.assets)
        parts.append(part)
        names.append(entry.name + (f":{request.argument}" if request.argument else "") + marks)
    return Shifts(tuple(parts), names=tuple(names))
