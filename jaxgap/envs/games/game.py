"""A game under a shift: what `jaxgap.make` gives for a task that has an engine."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np

from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import Policy, UniformPolicy, static
from jaxgap.core.runtime import program, raw_key, stream
from jaxgap.envs import shift as shifts
from jaxgap.envs.games.engine import LAST_LEVEL, Engine, GameTask, Rules
from jaxgap.envs.state import ShiftNoise
from jaxgap.envs.world import World


class Screen(World):
    """All that a shift's factory may know of a game."""

    size: int = static(0)
    levels: int = static(0)

    @property
    def image_size(self) -> int:
        return self.size


class UnseenLevels(shifts.Shift):
    """Levels that training never draws. The engine applies it."""


def unseen_levels(request: shifts.Request) -> UnseenLevels:
    request.expect_no_argument()
    if not (trained := getattr(request.world, "levels", 0)):
        raise JaxgapError(f"The shift unseen_levels needs a task with levels, not {request.task}.")
    return UnseenLevels(assets=f"levels from {trained} on")


@program
def _shifted(shift: shifts.Shifts, keys: jax.Array, frames: jax.Array, t: jax.Array) -> jax.Array:
    def one(key: jax.Array, frame: jax.Array, t: jax.Array) -> jax.Array:
        noise = ShiftNoise(raw_key(stream(key, "shift")), jax.numpy.int32(-1))
        return shift.apply("pixels", noise, frame, t)

    return jax.vmap(one)(keys, frames, t)


def policy_noise(key: jax.Array, t: jax.Array, size: int) -> jax.Array:
    """The policy's noise at step `t` of the episode that has this `key`."""
    return jax.random.normal(jax.random.fold_in(stream(key, "steps"), t), (size,))


_seeds = program(jax.vmap(lambda key: jax.random.randint(stream(key, "engine"), (), 0, 2**31 - 1)))


@dataclasses.dataclass(frozen=True)
class Game:
    """It has no `init` or `step` of a state; `open` starts its engine.

    An action is a vector of `action_size` numbers. If actions are `discrete`, the largest is taken.
    """

    task: str
    source: GameTask
    rules: Rules
    action_size: int
    shift: shifts.Shifts = shifts.Shifts()

    @classmethod
    def create(cls, name: str, source: GameTask, rules: Rules) -> Self:
        with contextlib.closing(source.engine(np.zeros(1, np.int32), rules)) as engine:
            return cls(name, source, rules, engine.action_size)

    @property
    def discrete(self) -> bool:
        return bool(self.source.defaults["discrete"])

    @property
    def image_size(self) -> int:
        return self.rules.image_size

    @property
    def action_repeat(self) -> int:
        return self.rules.action_repeat

    @property
    def episode_steps(self) -> int:
        """The most that an episode can have."""
        return -(-self.rules.episode_frames // self.action_repeat)

    @property
    def sensor_size(self) -> int:
        raise self.refusal("an agent cannot observe its state")

    @property
    def on_unseen_levels(self) -> bool:
        return any(isinstance(part, UnseenLevels) for part in self.shift.parts)

    def with_shift(self, shift: str | shifts.Shift, assets: str | Path | None = None) -> Self:
        """The same game under `unseen_levels`, changes to its pixels, or both."""
        screen = Screen(size=self.image_size, levels=len(self.rules.levels))
        built = shifts.build(shift, self.task, screen, self.episode_steps, assets)
        for name, part in zip(built.names, built.parts, strict=True):
            if any(map(part.overrides, ("model", "initial_state", "reward", "appearance"))):
                raise self.refusal(f"the shift {name} cannot reach inside it")
            if name.startswith("unseen_levels") and not isinstance(part, UnseenLevels):
                raise JaxgapError(f"Write unseen_levels without # or @, not {name}.")
        return dataclasses.replace(self, shift=built)

    def open(self, keys: Any) -> Engine:
        """An engine with an environment for each of `keys`. The caller closes it."""
        unseen = range(self.rules.levels.stop, LAST_LEVEL)
        rules = self.rules._replace(levels=unseen) if self.on_unseen_levels else self.rules
        return self.source.engine(np.asarray(_seeds(keys)), rules)

    def controls(self, actions: Any) -> np.ndarray:
        """A batch of action vectors as an engine takes them."""
        actions = np.asarray(actions)
        if actions.shape[1:] != (self.action_size,):
            raise JaxgapError(
                f"{self.task} takes an action of shape ({self.action_size},), not "
                f"{actions.shape[1:]}{': one score for each choice' * self.discrete}."
            )
        if not np.isfinite(actions).all():
            raise JaxgapError("The policy's action is NaN. If it is training, lower learning_rate.")
        return actions.argmax(1).astype(np.int32) if self.discrete else actions.clip(-1, 1)

    def finish(self, keys: Any, frames: Any, t: Any) -> Any:
        """Applies the shift to each episode's frame at its step `t`."""
        return _shifted(self.shift, keys, frames, t) if self.shift.overrides("pixels") else frames

    def check(self, policy: Policy) -> None:
        """Refuses a policy that expects other observations or actions."""
        if policy.observes != "pixels" and not isinstance(policy, UniformPolicy):
            raise self.refusal(f"a policy cannot observe its {policy.observes}")
        policy.expect(self, policy.task in (None, self.task))

    def refusal(self, consequence: str) -> JaxgapError:
        return JaxgapError(
            f"{self.task} runs on an engine whose state and noise are hidden, so {consequence}. "
            "What applies is evaluate, with unseen_levels and shifts of the pixels, such as "
            "gaussian_noise:0.05."
        )
