"""Experience from a batch of pure environments, one replay row at a time."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxgap.core.policy import Policy, UniformPolicy, first_stack, push_frame
from jaxgap.core.runtime import raw_key, stream
from jaxgap.envs import Env, State, batched
from jaxgap.envs.state import StepNoise
from jaxgap.training.replay import Row


class CollectorState(NamedTuple):
    """Per environment: its state, its observation, the episodes begun and the return so far.

    `carry` is the policy's memory, if it has any.
    """

    state: Any
    obs: jax.Array
    episode: jax.Array
    score: jax.Array
    carry: Any = ()


class Tally(NamedTuple):
    """What one row adds: agent steps, finished returns, and simulations that broke."""

    steps: int
    returns: list[float]
    broken: int


class Step(NamedTuple):
    """One step of every environment. Those that `restart` begin an episode in its place."""

    carry: Any
    state: State
    frame: jax.Array
    action: jax.Array
    reward: jax.Array
    restart: np.ndarray


def episode_key(key: jax.Array, env_index: ArrayLike, episode: ArrayLike) -> jax.Array:
    """The key from which `Env.sample_noise` gives the ξ of one training episode."""
    return jax.random.fold_in(jax.random.fold_in(key, env_index), episode)


@batched.over_batch
def _fresh(shared: tuple[Env, jax.Array], index: jax.Array, episode: jax.Array) -> State:
    env, key = shared
    return env.init(env.sample_init(episode_key(key, index, episode)))


@batched.over_batch
def _act(
    shared: tuple[Env, jax.Array, Policy, bool], index: jax.Array, now: CollectorState
) -> tuple[Any, jax.Array, StepNoise]:
    env, key, policy, explore = shared
    key = episode_key(key, index, now.episode)
    noise = env.sample_step(key, now.state.t)
    return *decide(policy, explore, key, now, noise.policy), noise


def decide(
    policy: Policy, explore: Any, key: jax.Array, now: CollectorState, noise: jax.Array
) -> tuple[Any, jax.Array]:
    """The next carry and the action of one environment, whose episode has this `key`."""
    carry = choose(now.state.t == 0, policy.init(stream(key, "policy")), now.carry)
    carry, action = policy.step(carry, now.obs, noise)
    return carry, jnp.where(explore, UniformPolicy().step((), now.obs, noise)[1], action)


def _ended(state: State) -> np.ndarray:
    return np.asarray(state.terminated) | np.asarray(state.truncated)


def choose(first: jax.Array, a: Any, b: Any) -> Any:
    return jax.tree.map(lambda x, y: jnp.where(first, x, y), a, b)


def _record(
    now: CollectorState, state: Any, frame: jax.Array, action: jax.Array, reward: jax.Array
) -> tuple[CollectorState, Row]:
    begins = state.t == 0
    stack = first_stack(frame, now.obs.shape[-1] // frame.shape[-1])
    obs, score = choose(begins, (stack, 0.0), (push_frame(now.obs, frame), now.score + reward))
    action, reward = choose(begins, (0.0, 0.0), (action, reward))
    after = CollectorState(state, obs, now.episode + begins, score, now.carry)
    return after, Row(frame, action, reward, state.t, state.terminated)


_choose_all, record = batched.over_batch(choose, 0), batched.over_batch(_record, 0)


def first_row(
    policy: Policy, key: jax.Array, state: Any, frame: Any, action_size: int
) -> tuple[CollectorState, Row]:
    """Records each environment's first `state` and `frame`."""
    zeros, reward = np.zeros(len(frame), np.int32), np.zeros(len(frame), np.float32)
    carry = jax.vmap(lambda _: policy.init(key))(zeros)
    stack = first_stack(frame, policy.frame_stack)
    before = CollectorState(state, stack, jnp.asarray(zeros - 1), jnp.asarray(reward), carry)
    after, row = record(
        before, state, frame, np.zeros((len(frame), action_size), np.float32), reward
    )
    return after, row._replace(notes=policy.notes(carry))


@dataclasses.dataclass(frozen=True)
class Collector:
    """Steps `count` environments. The step after an episode ends only starts the next one."""

    env: Env
    key: jax.Array
    count: int

    def start(self, policy: Policy) -> tuple[CollectorState, Row]:
        state = _fresh((self.env, self.key), np.arange(self.count), np.zeros(self.count, np.int32))
        frame = batched.observe(self.env, policy, state)
        return first_row(policy, self.key, state, frame, self.env.action_size)

    def close(self) -> None:
        """A pure environment holds nothing."""

    def keys_used(self, now: CollectorState) -> np.ndarray | None:
        """The raw key of every episode begun so far, earliest first."""
        last = np.asarray(now.episode)
        episodes, indices = np.nonzero(np.arange(last.max() + 1)[:, None] <= last)
        return np.asarray(raw_key(jax.vmap(episode_key, (None, 0, 0))(self.key, indices, episodes)))

    def notes(self, policy: Policy, carry: Any) -> jax.Array | None:
        """What replay stores beside the action."""
        return policy.notes(carry)

    def act(
        self, now: CollectorState, policy: Policy, explore: bool
    ) -> tuple[Any, jax.Array, StepNoise]:
        """The next carry, the actions of `policy` or if `explore` uniform ones, and the noise."""
        return _act((self.env, self.key, policy, explore), np.arange(self.count), now)

    def over(self, state: State) -> np.ndarray:
        """Which episodes go no further."""
        return _ended(state)

    def scored(self, state: State, carry: Any) -> np.ndarray:
        """Which episodes have just ended with a return that is worth logging."""
        return _ended(state)

    def step(self, now: CollectorState, policy: Policy, explore: bool) -> Step:
        """A simulation that breaks is restarted at once, and its last transition is dropped."""
        carry, action, noise = self.act(now, policy, explore)
        state, reward, _ = batched.step(self.env, now.state, action, noise)
        broken = ~np.isfinite(np.asarray(reward))
        restart = self.over(now.state) | broken
        if restart.any():
            fresh = _fresh((self.env, self.key), np.arange(self.count), np.asarray(now.episode) + 1)
            state = _choose_all(restart, fresh, state)
        return Step(carry, state, batched.observe(self.env, policy, state), action, reward, restart)

    def advance(
        self, now: CollectorState, policy: Policy, explore: bool
    ) -> tuple[CollectorState, Row, Tally]:
        """Takes one `step`, and records it."""
        carry, state, frame, action, reward, restart = self.step(now, policy, explore)
        after, row = record(now._replace(carry=carry), state, frame, action, reward)
        returns = np.asarray(after.score)[self.scored(state, carry)].tolist()
        broken = int((~np.isfinite(np.asarray(reward))).sum())
        row = row._replace(notes=self.notes(policy, carry))
        return after, row, Tally(int((~restart).sum()), returns, broken)
