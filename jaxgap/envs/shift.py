"""The interface of a shift, and the names by which shifts are chosen and combined."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
from flax import struct

from jaxgap.core import registry
from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import static
from jaxgap.core.runtime import stream
from jaxgap.envs.state import Fields, ShiftNoise, State
from jaxgap.envs.world import World


class Shift(struct.PyTreeNode):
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
        return any(getattr(type(part), hook) is not getattr(Shift, hook) for part in self.parts)

    def draws(self, noise: ShiftNoise) -> list[Any]:
        key = jax.random.wrap_key_data(noise.key)
        return [
            part.in_turn(part.sample(stream(key, name.partition(":")[0])), noise.episode)
            for name, part in zip(self.names, self.parts, strict=True)
        ]

    def apply(self, hook: str, noise: ShiftNoise, value: Any, *context: Any) -> Any:
        """Passes `value` through the named hook of each part."""
        for part, draw in zip(self.parts, self.draws(noise), strict=True):
            value = getattr(part, hook)(draw, value, *context)
        return value


def clean(request: Request) -> None:
    request.expect_no_argument()


def split_name(name: str) -> list[tuple[str, str | None]]:
    """Reads `a+b:argument` as registered names and arguments. A folder's name may hold a `+`."""
    parts: list[tuple[str, str | None]] = []
    for text in name.strip().split("+"):
        head, colon, argument = text.partition(":")
        if parts and parts[-1][0] == "video" and not registry.has("shift", head):
            parts[-1] = "video", f"{parts[-1][1]}+{text}"
        else:
            parts.append((registry.find("shift", head).name, argument.strip() if colon else None))
    return parts


def build(name: str, world: World, steps: int, assets: Path | None) -> Shifts:
    parts, names = [], []
    for head, argument in split_name(name):
        factory = registry.find("shift", head).load()
        request = Request(head, argument, world, steps, assets)
        if isinstance(factory, Shift):
            request.expect_no_argument()
        if (part := factory if isinstance(factory, Shift) else factory(request)) is not None:
            parts.append(part)
            names.append(head if argument is None else f"{head}:{argument}")
    return Shifts(tuple(parts), names=tuple(names))
