"""Replay on the device, holding each frame once.

The buffer is a ring of rows, one entry per environment in each. An entry is a frame with the
action and reward that led to it. An episode's first entry has `t == 0` and ends no transition, so
stacks and n-step returns find their episode's edges from `t` alone.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxgap.agents.method import Batch

_DRAWS = 8


class Row(NamedTuple):
    """Arrays whose leading axis is the environment."""

    frame: jax.Array
    action: jax.Array
    reward: jax.Array
    t: jax.Array
    terminated: jax.Array


class Replay(NamedTuple):
    """`rows` is (capacity, environments, ...). Row number `n` lives at `n % capacity`.

    Attributes:
      added: rows ever added.
      newest: the row number and environment of the latest entry that ends a transition.
    """

    rows: Row
    added: jax.Array
    newest: jax.Array


def empty(example: Row, capacity: int) -> Replay:
    rows = jax.tree.map(lambda x: jnp.zeros((capacity, *x.shape), x.dtype), example)
    return Replay(rows, jnp.int32(0), jnp.zeros(2, jnp.int32))


def add(replay: Replay, row: Row) -> Replay:
    at = replay.added % len(replay.rows.t)
    rows = jax.tree.map(lambda ring, new: ring.at[at].set(new), replay.rows, row)
    newest = jnp.stack([replay.added, jnp.argmax(row.t > 0).astype(jnp.int32)])
    newest = jnp.where((row.t > 0).any(), newest, replay.newest)
    return replay._replace(rows=rows, added=replay.added + 1, newest=newest)


class Window(NamedTuple):
    """Consecutive entries of one environment. `valid` is false past the episode or the buffer."""

    row: jax.Array  # (batch, length) row numbers
    env: jax.Array  # (batch, 1)
    valid: jax.Array  # (batch, length)


def _read(array: jax.Array, row: jax.Array, env: jax.Array) -> jax.Array:
    return array.at[row % len(array), env].get(mode="clip")


def sample_windows(
    replay: Replay, key: jax.Array, size: int, length: int, frame_stack: int
) -> Window:
    """Draws windows whose first entry is uniform over the entries that end a transition.

    Each sample takes the first such entry among `_DRAWS` draws, so no loop is needed. The chance
    that none is, and the newest stands in, is below 1e-8 for episodes of ten steps or more.
    """
    t = replay.rows.t
    # Once the ring has wrapped, the oldest rows serve only as the earlier frames of stacks.
    oldest = jnp.where(replay.added > len(t), replay.added - len(t) + frame_stack, 0)
    row_key, env_key = jax.random.split(key)
    rows = jax.random.randint(row_key, (size, _DRAWS), oldest, replay.added)
    envs = jax.random.randint(env_key, (size, _DRAWS), 0, t.shape[1])
    usable = _read(t, rows, envs) > 0
    chosen, found = jnp.argmax(usable, axis=1, keepdims=True), usable.any(axis=1, keepdims=True)
    row = jnp.where(found, jnp.take_along_axis(rows, chosen, axis=1), replay.newest[0])
    env = jnp.where(found, jnp.take_along_axis(envs, chosen, axis=1), replay.newest[1])
    steps = jnp.arange(length)
    same_episode = _read(t, row + steps, env) == _read(t, row, env) + steps
    return Window(row + steps, env, same_episode & (row + steps < replay.added))


def stack_at(replay: Replay, row: jax.Array, env: jax.Array, frame_stack: int) -> jax.Array:
    """The observations (batch, H, W, 3 * frame_stack) whose newest frames are at `row`, `env`."""
    t = _read(replay.rows.t, row, env)
    ages = range(frame_stack - 1, -1, -1)
    frames = [_read(replay.rows.frame, row - jnp.minimum(age, t), env) for age in ages]
    return jnp.concatenate(frames, axis=-1)


def sample(
    replay: Replay, key: jax.Array, size: int, frame_stack: int, n_step: int, discount: float
) -> Batch:
    """Draws n-step transitions. One that meets the end of its episode is shorter."""
    row, env, valid = sample_windows(replay, key, size, n_step, frame_stack)
    rewards = jnp.where(valid, _read(replay.rows.reward, row, env), 0.0)
    row, env, steps = row[:, 0], env[:, 0], valid.sum(axis=1)
    last = row + steps - 1
    return Batch(
        obs=stack_at(replay, row - 1, env, frame_stack),
        action=_read(replay.rows.action, row, env),
        reward=(rewards * discount ** jnp.arange(n_step)).sum(axis=1),
        discount=jnp.where(_read(replay.rows.terminated, last, env), 0.0, discount**steps),
        next_obs=stack_at(replay, last, env, frame_stack),
    )
