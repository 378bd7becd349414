"""Returns, gaps and deviations on a game, whose episodes can be played but not taken apart."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.core.policy import Policy
from jaxgap.core.progress import new_bar
from jaxgap.core.runtime import cache_programs_on_disk, program, raw_key, stream
from jaxgap.envs import Game, batched
from jaxgap.envs.games.game import policy_noise
from jaxgap.measure import play
from jaxgap.measure.evaluate import add_deviation, report_deviations
from jaxgap.measure.findings import Findings, Results, Samples
from jaxgap.measure.pairs import Setup
from jaxgap.nets.distributions import greedy

_EXAMPLE_STEP = 10
_NO_BOUNDS = (
    "No bound applies: this game's state and noise are hidden in its engine, so it has neither "
    "Jacobians nor a reparameterization."
)


class Moment(NamedTuple):
    """One step of a batch of episodes. Lists have the player's view, then each watcher's.

    Attributes:
      live: which episodes have not ended before it.
      choices: the action, or for discrete ones each one's probability.
    """

    live: np.ndarray
    reward: np.ndarray
    level: Any
    frames: list[Any]
    features: list[dict[str, jax.Array]]
    choices: list[jax.Array]


def _act(policy: Policy, size: int, discrete: bool, keys: Any, t: Any, carry: Any, obs: Any) -> Any:
    def one(key: jax.Array, carry: Any, obs: jax.Array) -> Any:
        carry, action = policy.step(carry, obs, policy_noise(key, t, size))
        now = policy.given(carry)
        choice = now.probabilities(obs) if discrete else jnp.clip(action, -1, 1)
        features = {level: now.features(obs, level) for level in policy.levels}
        return carry, action, features, greedy(action) if choice is None else choice

    return jax.vmap(one)(keys, carry, obs)


_act_all = program(_act, static_argnums=(1, 2))
_policy_keys = batched.over_batch(lambda key: raw_key(stream(key, "policy")), 0)


def moments(
    game: Game, policy: Policy, keys: np.ndarray, watchers: Sequence[Game] = ()
) -> Iterator[Moment]:
    """Plays one episode per key. Copies of the policy watch it under each watcher's shift."""
    views, live, t = [game, *watchers], np.ones(len(keys), bool), 0
    carries = [play.begin(policy, _policy_keys(keys))] * len(views)
    stacks: list[Any] = [None] * len(views)
    with contextlib.closing(game.open(keys)) as engine:
        frame = engine.reset()
        level = None if engine.level is None else np.array(engine.level)
        while live.any():
            frames = [view.finish(keys, frame, np.full(len(keys), t, np.int32)) for view in views]
            stacks = [
                play.stacked(*x, policy.frame_stack) for x in zip(stacks, frames, strict=True)
            ]
            if t == 0 and not policy.differentiable:  # Its faults are readable only out here.
                policy.step(policy.init(keys[0]), stacks[0][0], jnp.zeros(game.action_size))
            shared = policy, game.action_size, game.discrete, keys, t
            found = [_act_all(*shared, *own) for own in zip(carries, stacks, strict=True)]
            carries, actions, features, choices = map(list, zip(*found, strict=True))
            step = engine.step(game.controls(actions[0]))
            yield Moment(live, np.where(live, step.reward, 0.0), level, frames, features, choices)
            frame, live, t = step.frame, live & ~(step.terminated | step.truncated), t + 1


def _batches(keys: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, int]]:
    """Batches that all have `size` keys, each with the number of them that count."""
    for first in range(0, len(keys), size):
        yield keys.take(range(first, first + size), 0, mode="clip"), min(size, len(keys) - first)


def rewards_under(game: Game, policy: Policy, keys: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """The rewards (steps, episodes) of each batch of the episodes that `keys` give."""
    for own, count in _batches(keys, size):
        yield np.array([now.reward[:count] for now in moments(game, policy, own)])


class _Tally:
    """What has been found under one shift."""

    def __init__(self, game: Game):
        self.game, self.episodes, self.deviations = game, Samples(), Samples()
        self.examples: np.ndarray | None = None

    def findings(self, clean: "_Tally") -> Findings:
        found, columns = Findings(self.game.shift.name, self.game.shift.assets), self.columns()
        for name in ("", "_discounted"):
            columns[f"gap{name}"] = clean.columns()[f"return{name}"] - columns[f"return{name}"]
        if references := self.game.source.references:
            random, human = references
            columns["human_normalized"] = (columns["return"] - random) / (human - random)
        found.episodes = {"episode": np.arange(len(columns["draw"]))} | columns
        for name, values in columns.items():
            if name != "draw":
                found.add_mean(name, values)
        report_deviations(self.deviations, found)
        if self.examples is not None:
            found.arrays["examples"] = np.broadcast_to(self.examples, (*self.examples.shape[:3], 3))
        if self is clean:
            found.notes.append(_NO_BOUNDS)
        if self.game.on_unseen_levels:
            found.notes.append(
                "Its episodes are on other levels than the clean ones, so they are not twins. The "
                "gap's interval is that of two independent samples."
            )
        return found

    def columns(self) -> dict[str, np.ndarray]:
        return self.episodes.columns()


def _apart(game: Game, now: Moment, other: int) -> dict[tuple[str, str], Any]:
    """Between the player's view and another: in total variation, if actions are discrete."""
    by_level = play.distance(now.features[0], now.features[other])
    found = {("representation_deviation", level): by_level[level] for level in now.features[0]}
    change = np.asarray(now.choices[0], np.float64) - np.asarray(now.choices[other])
    moved = abs(change).sum(1) / 2 if game.discrete else np.linalg.norm(change, axis=1)
    return jax.device_get(found) | {("policy_deviation", ""): moved}


def _play_into(
    setup: Setup, keys: np.ndarray, count: int, own: _Tally, watching: list[tuple[Game, _Tally]]
) -> None:
    """One batch under `own`'s shift. Each watcher's deviations go to the tally beside it."""
    game, at = own.game, "test" if own.game.shift.parts else "clean"
    lives, rewards, apart, shown = [], [], [], list[Any]()
    for t, now in enumerate(moments(game, setup.policy, keys, [view for view, _ in watching])):
        lives.append(now.live[:count])
        rewards.append(now.reward[:count])
        apart.append([_apart(game, now, 1 + i) for i in range(len(watching))])
        shown = now.frames if t <= _EXAMPLE_STEP and now.live.all() else shown
    live, reward = np.array(lives), np.array(rewards, np.float64)
    levels = [""] * count if now.level is None else [f"level {n}" for n in now.level[:count]]
    own.episodes.add("draw", levels)
    own.episodes.add("return", reward.sum(0))
    own.episodes.add("return_discounted", setup.gamma ** np.arange(len(reward)) @ reward)
    own.episodes.add("episode_steps", live.sum(0))
    for (_, tally), steps in zip(watching, zip(*apart, strict=True), strict=True):
        for metric, level in sorted(
            steps[0], key=lambda key: ("", *setup.policy.levels).index(key[1])
        ):
            values = np.array([step[metric, level][:count] for step in steps], np.float64)
            add_deviation(tally.deviations, (metric, level, at), values, live)
    for tally, frames in zip([own, *(tally for _, tally in watching)], shown, strict=True):
        if tally.examples is None and (tally is own or not tally.game.on_unseen_levels):
            tally.examples = np.asarray(frames)[: min(count, 4)]


def evaluate(setup: Setup, tests: Sequence[Game], progress: bool = False) -> Results:
    """Episode `i` has one seed of the engine, and one draw of the policy's noise, everywhere."""
    cache_programs_on_disk()
    game: Any = setup.env
    tallies = {test.shift.name: _Tally(test) for test in (game, *tests)}
    clean = tallies["clean"]
    visual = [tally for tally in tallies.values() if tally.game.shift.overrides("pixels")]
    keys, total = play.evaluation_keys(setup.seed, setup.episodes), setup.episodes * len(tallies)
    with new_bar(progress, total=total, desc="measure", unit="episode", leave=False) as bar:
        for own, count in _batches(keys, setup.batch_size):
            for tally in tallies.values():
                watching = [(game, tally)] if tally in visual else []
                watching = [(other.game, other) for other in visual] if tally is clean else watching
                _play_into(setup, own, count, tally, watching)
                bar.update(count)
    return Results({name: tally.findings(clean) for name, tally in tallies.items()})
