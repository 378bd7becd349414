"""Batches of episodes, stepped from the host so that shifted twins share compiled programs."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.core import threads
from jaxgap.core.policy import Policy, first_stack, push_frame
from jaxgap.core.runtime import on_cpu, program, raw_key, stream
from jaxgap.envs import AnyEnv, Env, Noise, State, batched
from jaxgap.envs.mujoco_world import MujocoWorld
from jaxgap.envs.state import StepNoise


@dataclasses.dataclass(frozen=True)
class View:
    """What a policy made of a batch of episodes. Lists and arrays run over steps, then episodes.

    Attributes:
      states: the state at each step.
      frames: the newest frame that the policy saw.
      features: by level.
      actions: (steps, episodes, actions).
      before: (steps, episodes, size), the state vectors.
      live: (steps, episodes), whether the episode had not yet terminated.
    """

    states: list[State]
    frames: list[jax.Array]
    features: list[dict[str, jax.Array]]
    actions: np.ndarray
    before: np.ndarray
    live: np.ndarray

    def stack(self, t: int, count: int) -> np.ndarray:
        """The observations at step `t`."""
        return np.concatenate([self.frames[i] for i in stack_steps(t, count)], axis=-1)


@dataclasses.dataclass(frozen=True)
class Trajectory(View):
    """A view whose actions were taken.

    Attributes:
      rewards: (steps, episodes); zero from the step at which a simulation broke.
      inputs: (steps, episodes, frames, inputs), what the reward read.
      after: the state vectors to which the actions led.
      broken: (episodes,), whether a state, an action or a reward was not a number.
    """

    rewards: np.ndarray
    inputs: np.ndarray
    after: np.ndarray
    broken: np.ndarray


def broke(after: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """Which episodes ended in NaN."""
    return ~(np.isfinite(after).all(axis=(0, 2)) & np.isfinite(rewards).all(axis=0))


def applied(env: Env, actions: np.ndarray) -> np.ndarray:
    """The actions as the world takes them. Only MuJoCo's actuators have limits."""
    return np.clip(actions, -1, 1) if isinstance(env.world, MujocoWorld) else actions


def stack_steps(t: int, count: int) -> list[int]:
    """The steps whose frames form the observation at `t`, oldest first."""
    return [max(step, 0) for step in range(t - count + 1, t + 1)]


@batched.over_batch
def begin(policy: Policy, key: jax.Array) -> Any:
    return policy.init(jax.random.wrap_key_data(key))


@batched.over_batch
def act(policy: Policy, carry: Any, obs: jax.Array, noise: jax.Array) -> Any:
    """Returns the next carry, the action and the features by level."""
    carry, action = policy.step(carry, obs, noise)
    return (
        carry,
        action,
        {level: policy.given(carry).features(obs, level) for level in policy.levels},
    )


_first, _push = program(first_stack, static_argnums=1), program(push_frame)


def stacked(stack: jax.Array | None, frame: Any, count: int) -> jax.Array:
    """The observations after `frame`. An episode starts with no `stack`."""
    return _first(frame, count) if stack is None else _push(stack, frame)


def has_memory(policy: Policy) -> bool:
    return bool(jax.tree.leaves(jax.eval_shape(policy.init, jax.random.key(0))))


def _responder(env: Env, policy: Policy, noise: Noise) -> Callable[[State, StepNoise], Any]:
    """Returns a function from each state in turn to the frame, the features and the action."""
    carry, stack = begin(policy, noise.policy_key), None

    def respond(state: State, draw: StepNoise) -> Any:
        nonlocal carry, stack
        threads.stop_if_abandoned()
        frame = batched.observe(env, policy, state)
        stack = stacked(stack, frame, policy.frame_stack)
        carry, action, features = act(policy, carry, stack, draw.policy)
        return frame, features, action

    return respond


def watch(env: Env, policy: Policy, noise: Noise, run: View) -> View:
    """Shows the policy another run's states through `env`. Nothing is simulated."""
    respond, seen = _responder(env, policy, noise), list[Any]()
    for t, state in enumerate(run.states):
        ended = t and not run.live[t - 1].any()
        seen.append(seen[-1] if ended else respond(state, noise.steps[:, t]))
    frames, features, actions = map(list, zip(*seen, strict=True))
    return View(run.states, frames, features, np.array(actions, np.float64), run.before, run.live)


def play(
    env: Env,
    policy: Policy,
    noise: Noise,
    script: Sequence[State] = (),
    keep: bool = True,
    start: int = 0,
) -> Trajectory:
    """Runs one episode per row of `noise`, from step `start`.

    While `script` lasts, it supplies each step's state. Without `keep`, the states, frames and
    features are dropped.
    """
    state = script[start] if script else batched.init(env, noise.init)
    kept: list[Any]
    numbers: list[Any]
    respond, kept, numbers = _responder(env, policy, noise), [], []
    for t in range(start, env.episode_steps):
        state, draw = script[t] if t < len(script) else state, noise.steps[:, t]
        if env.world.terminates and numbers and np.all(numbers[-1][-1]):
            numbers.append(numbers[-1])  # Every episode had ended by the step before.
            kept += kept[-1:]
            continue
        frame, features, action = respond(state, draw)
        following, reward, read = batched.step(env, state, action, draw)
        vectors = state.qpos, state.qvel, following.qpos, following.qvel
        numbers.append((action, reward, read, *vectors, state.terminated))
        if keep:
            kept.append((state, frame, features))
        state = following
    columns = (np.array(x, np.float64) for x in zip(*numbers, strict=True))
    actions, rewards, inputs, *parts, ended = columns
    states, frames, levels = map(list, zip(*kept, strict=True)) if keep else ([], [], [])
    before, after = np.concatenate(parts[:2], axis=-1), np.concatenate(parts[2:], axis=-1)
    earned, broken = np.nan_to_num(rewards), broke(after, rewards)
    return Trajectory(
        states, frames, levels, actions, before, ended == 0, earned, inputs, after, broken
    )


def replay_actions(env: Env, run: View, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
    """What `env` would make of each of the run's steps: next state vectors and rewards."""
    steps = [
        batched.step(env, state, action.astype(state.qpos.dtype), noise.steps[:, t])
        for t, (state, action) in enumerate(zip(run.states, run.actions, strict=True))
    ]
    after = [np.concatenate([state.qpos, state.qvel], axis=-1) for state, _, _ in steps]
    return np.array(after, np.float64), np.array([reward for _, reward, _ in steps], np.float64)


@program
def distance(a: Any, b: Any) -> Any:
    def between(x: jax.Array, y: jax.Array) -> jax.Array:
        x, y = (v.astype(jnp.result_type(v, jnp.float32)) for v in (x, y))
        return jnp.linalg.norm((x - y).reshape(len(x), -1), axis=1)

    return jax.tree.map(between, a, b)


def distances(first: Sequence[Any], second: Sequence[Any]) -> Any:
    """The Euclidean distance (steps, episodes) between two runs' frames, or features by level."""
    steps = [distance(a, b) for a, b in zip(first, second, strict=True)]
    return jax.tree.map(lambda *x: np.array(x, np.float64), *steps)


def pixel_scale(frame: Any) -> float:
    """What a frame's values are divided by, so that images lie in [0, 1]."""
    return 255.0 if frame.dtype == np.uint8 else 1.0


def batch_size(env: AnyEnv, policy: Policy, episodes: int) -> int:
    small = on_cpu() and env.image_size is not None
    return 1 if policy.one_at_a_time else min(episodes, 10 if small else 100)


def evaluation_keys(seed: int, episodes: int) -> np.ndarray:
    """One key per episode. Training never draws from this stream."""
    root = stream(jax.random.key(seed), "evaluate")
    return np.asarray(raw_key(jax.vmap(jax.random.fold_in, (None, 0))(root, np.arange(episodes))))


def noise_batches(env: Env, keys: np.ndarray, size: int) -> Iterator[tuple[Noise, int]]:
    """Batches of ξ that all have `size` rows, each with the number of its rows that count."""
    for first in range(0, len(keys), size):
        numbers = np.minimum(np.arange(first, first + size, dtype=np.int32), len(keys) - 1)
        noise = batched.sample_noise(env, keys[numbers], numbers)
        yield noise.replace(steps=jax.device_get(noise.steps)), min(size, len(keys) - first)


def rewards_under(env: Env, policy: Policy, keys: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """The rewards (steps, episodes) of each batch of the episodes that `keys` give."""
    for noise, count in noise_batches(env, keys, size):
        yield play(env.holding(noise), policy, noise, keep=False).rewards[:, :count]
