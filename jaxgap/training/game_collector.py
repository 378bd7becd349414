"""Experience from a game's engine, one replay row at a time."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxgap.core.policy import Policy
from jaxgap.core.runtime import program, raw_key
from jaxgap.envs import Game
from jaxgap.envs.games.engine import Engine, Step
from jaxgap.envs.games.game import policy_noise
from jaxgap.nets.distributions import greedy
from jaxgap.training import collector
from jaxgap.training.collector import CollectorState, Tally
from jaxgap.training.replay import Row


class Position(NamedTuple):
    """An episode's step, and whether its return and the episode itself have ended."""

    t: Any
    terminated: Any
    done: Any


_keys = program(jax.vmap(lambda *parts: raw_key(collector.episode_key(*parts)), (None, 0, 0)))


def _act(
    shared: Any, indices: jax.Array, now: CollectorState, size: int, discrete: bool
) -> tuple[Any, jax.Array, Any]:
    key, policy, explore = shared

    def one(index: jax.Array, now: CollectorState) -> tuple[Any, jax.Array, Any]:
        own = collector.episode_key(key, index, now.episode)
        noise = policy_noise(own, now.state.t, size)
        carry, action = collector.decide(policy, explore, own, now, noise)
        return carry, greedy(action) if discrete else action, policy.notes(carry)

    return jax.vmap(one)(indices, now)


_act_all = program(_act, static_argnums=(3, 4))


class GameCollector:
    """Steps `count` environments. Its engine's state cannot be saved, so once it has been closed,
    the next step starts a fresh episode in each."""

    def __init__(self, game: Game, key: jax.Array, count: int, life_ends_returns: bool):
        self.env, self.key, self._indices = game, key, np.arange(count)
        self._life_ends_returns = life_ends_returns
        self._engine: Engine | None = None

    def start(self, policy: Policy) -> tuple[CollectorState, Row]:
        zeros = np.zeros(len(self._indices), np.int32)
        frame = self._shown(self._open(zeros).frame, zeros, zeros)
        state = Position(zeros, zeros > 0, zeros > 0)
        return collector.first_row(policy, self.key, state, frame, self.env.action_size)

    def close(self) -> None:
        if self._engine is not None:
            self._engine.close()
        self._engine = None

    def keys_used(self, now: CollectorState) -> None:
        """No key replays an episode of an engine."""

    def advance(
        self, now: CollectorState, policy: Policy, explore: bool
    ) -> tuple[CollectorState, Row, Tally]:
        game, episode = self.env, np.asarray(now.episode)
        shared = self.key, policy, explore
        carry, action, notes = _act_all(shared, self._indices, now, game.action_size, game.discrete)
        restart = np.asarray(now.state.done) | (self._engine is None)
        step = self._engine.step(game.controls(action)) if self._engine else self._open(episode + 1)
        t = np.where(restart, 0, np.asarray(now.state.t) + 1).astype(np.int32)
        ends = step.terminated | (step.life_lost & self._life_ends_returns)
        state = Position(t, ends, step.terminated | step.truncated)
        frame, reward = self._shown(step.frame, episode + restart, t), np.float32(step.reward)
        after, row = collector.record(now._replace(carry=carry), state, frame, action, reward)
        returns = np.asarray(after.score)[state.done].tolist()
        return after, row._replace(notes=notes), Tally(int((~restart).sum()), returns, 0)

    def _open(self, episode: np.ndarray) -> Step:
        self._engine, no = self.env.open(_keys(self.key, self._indices, episode)), episode < 0
        return Step(self._engine.reset(), 0.0 * episode, no, no)

    def _shown(self, frames: np.ndarray, episode: np.ndarray, t: np.ndarray) -> Any:
        if not self.env.shift.overrides("pixels"):
            return frames
        return self.env.finish(_keys(self.key, self._indices, episode), frames, t)
