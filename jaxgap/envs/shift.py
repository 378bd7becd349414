"""The interface of a shift, and the names by which shifts are chosen and combined."""

import dataclasses
import re
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from jaxgap.core import registry, values
from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import static
from jaxgap.core.runtime import stream
from jaxgap.core.settings import check_range
from jaxgap.envs.state import Fields, ShiftNoise, State
from jaxgap.envs.world import World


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

    def limits(self, frame_values: int) -> Limits | None:
        """How large the shift can be, if that is proven. A frame holds `frame_values` numbers."""
        return None

    def overrides(self, hook: str) -> bool:
        return getattr(type(self), hook) is not getattr(Shift, hook)


class Delayed(Shift):
    """A visual shift that starts at agent step `onset`: `name@onset`."""

    inner: Shift
    onset: int = static(0)

    def sample(self, key: jax.Array) -> Any:
        return self.inner.sample(key)

    def in_turn(self, draw: Any, episode: jax.Array) -> Any:
        return self.inner.in_turn(draw, episode)

    def describe(self, draw: Any) -> str:
        return self.inner.describe(draw)

    def appearance(self, draw: Any, appearance: Any, t: jax.Array) -> Any:
        return self._from_onset(t, self.inner.appearance(draw, appearance, t), appearance)

    def pixels(self, draw: Any, frame: jax.Array, t: jax.Array) -> jax.Array:
        return self._from_onset(t, self.inner.pixels(draw, frame, t), frame)

    def limits(self, frame_values: int) -> Limits | None:
        return self.inner.limits(frame_values)

    def overrides(self, hook: str) -> bool:
        return self.inner.overrides(hook)

    def _from_onset(self, t: jax.Array, shifted: Any, clean: Any) -> Any:
        return jax.tree.map(lambda a, b: jnp.where(t >= self.onset, a, b), shifted, clean)


@dataclasses.dataclass(frozen=True)
class Request:
    """What a registered shift's factory receives.

    Attributes:
      name: the registered name.
      argument: the text after the colon in `name:argument`, or None.
      world: the simulator to be shifted.
      steps: agent steps in an episode.
      assets: the folder of DMC-GB's data, if the user named one.
    """

    name: str
    argument: str | None
    world: World
    steps: int
    assets: Path | None

    def expect_no_argument(self) -> None:
        if self.argument is not None:
            raise JaxgapError(f"The shift {self.name} takes no argument. Drop ':{self.argument}'.")

    def expect_images(self) -> int:
        """Returns the image size."""
        if self.world.image_size is None:
            raise JaxgapError(f"The shift {self.name} needs a task that is seen through images.")
        return self.world.image_size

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
    def assets(self) -> str:
        return " + ".join(part.assets for part in self.parts if part.assets)

    def overrides(self, hook: str) -> bool:
        return any(part.overrides(hook) for part in self.parts)

    def limits(self, frame_values: int) -> Limits | None:
        """The sums of the parts' limits, if all are proven."""
        parts = [Limits(), *(part.limits(frame_values) for part in self.parts)]
        return None if None in parts else Limits(*map(sum, zip(*parts, strict=True)))  # type: ignore[arg-type]

    def draws(self, noise: ShiftNoise) -> list[Any]:
        key = jax.random.wrap_key_data(noise.key)
        return [
            part.in_turn(part.sample(stream(key, re.split("[:@]", name)[0])), noise.episode)
            for name, part in zip(self.names, self.parts, strict=True)
        ]

    def apply(self, hook: str, noise: ShiftNoise, value: Any, *context: Any) -> Any:
        """Passes `value` through the named hook of each part."""
        for part, draw in zip(self.parts, self.draws(noise), strict=True):
            value = getattr(part, hook)(draw, value, *context)
        return value


def clean(request: Request) -> None:
    request.expect_no_argument()


def _split(name: str) -> list[str]:
    """Splits `a+b`. A `+` that no shift's name follows is part of an argument, such as a folder."""
    parts: list[str] = []
    for text in name.split("+"):
        if (
            parts
            and parts[-1].lower().startswith("video:")
            and not registry.has("shift", re.split("[:@]", text)[0])
        ):
            parts[-1] += f"+{text}"
        else:
            parts.append(text)
    return [part.strip() for part in parts]


def build(name: str, world: World, steps: int, assets: Path | None) -> Shifts:
    """Builds `name`, `name:argument` or `name@onset`, or several joined by `+`."""
    parts, names = [], []
    for text in _split(name):
        typed, argument, onset = re.fullmatch(
            r"(.*?)(?::(.*?))?(?:@([0-9]+))?", text, re.DOTALL
        ).groups()  # type: ignore[union-attr]
        entry = registry.find("shift", typed)
        request = Request(entry.name, argument and argument.strip(), world, steps, assets)
        if isinstance(part := entry.load(), Shift):
            request.expect_no_argument()
        elif (part := part(request)) is None:
            continue
        if onset is not None:
            if any(map(part.overrides, ("model", "initial_state", "reward"))):
                raise JaxgapError(
                    f"Only visual shifts can start midway. Drop '@{onset}' from {text}."
                )
            check_range(f"The onset of {entry.name}", int(onset), 0, steps - 1)
            part = Delayed(part, onset=int(onset), assets=part.assets)
        parts.append(part)
        names.append(
            entry.name
            + (f":{request.argument}" if argument else "")
            + (f"@{onset}" if onset else "")
        )
    return Shifts(tuple(parts), names=tuple(names))
