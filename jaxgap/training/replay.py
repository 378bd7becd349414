"""Replay on the device, holding each frame once.

The buffer is a ring of rows, one entry per environment in each. An entry is a frame with the
action and reward that led to it. An episode's first entry has `t == 0` and ends no transition, so
stacks and n-step returns find their episode's edges from `t` alone.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxgap.agents.batch import Batch, Windows

_DRAWS = 8


class Row(NamedTuple):
    """Arrays whose leading axis is the environment.

    `terminated` ends a return, and usually its episode. `notes` are the acting policy's.
    """

    frame: jax.Array
    action: jax.Array
    reward: jax.Array
    t: jax.Array
    terminated: jax.Array
    notes: jax.Array | None = None


class Replay(NamedTuple):
    """`rows` is (capacity, environments, ...). Row number `n` lives at `n % capacity`.

    Attributes:
      added: rows ever added.
      newest: the row number and environment of the latest entry that ends a transition.
      priority: (capacity, environments), if entries are drawn in proportion to it. A new one has
        the largest, and at least 1.
    """

    rows: Row
    added: jax.Array
    newest: jax.Array
    priority: jax.Array | None = None


def empty(example: Row, capacity: int, prioritized: bool = False) -> Replay:
    rows = jax.tree.map(lambda x: jnp.zeros((capacity, *x.shape), x.dtype), example)
    priority = jnp.zeros(rows.t.shape) if prioritized else None
    return Replay(rows, jnp.int32(0), jnp.zeros(2, jnp.int32), priority)


def add(replay: Replay, row: Row) -> Replay:
    at = replay.added % len(replay.rows.t)
    rows = jax.tree.map(lambda ring, new: ring.at[at].set(new), replay.rows, row)
    newest = jnp.stack([replay.added, jnp.argmax(row.t > 0).astype(jnp.int32)])
    newest = jnp.where((row.t > 0).any(), newest, replay.newest)
    if (priority := replay.priority) is not None:
        priority = priority.at[at].set(priority.max(initial=1.0) * (row.t > 0))
    return Replay(rows, replay.added + 1, newest, priority)


def grown(replay: Replay, more: int) -> Replay:
    """A ring that has not wrapped yet, with `more` rows."""
    rows, priority = jax.tree.map(
        lambda x: jnp.pad(x, [(0, more)] + [(0, 0)] * (x.ndim - 1)), (replay.rows, replay.priority)
    )
    return replay._replace(rows=rows, priority=priority)


class Window(NamedTuple):
    """Consecutive entries of one environment. `valid` is false past the return or the buffer."""

    row: jax.Array  # (batch, length) row numbers
    env: jax.Array  # (batch, 1)
    valid: jax.Array  # (batch, length)


def read(array: jax.Array, row: jax.Array, env: jax.Array) -> jax.Array:
    return array.at[row % len(array), env].get(mode="clip")


def _by_priority(replay: Replay, key: jax.Array, shape: tuple[int, int]) -> tuple[Any, Any]:
    """Row numbers and environments, drawn in proportion to their priority."""
    assert replay.priority is not None
    capacity, envs = replay.priority.shape
    # Unlike a cumsum's, these sums do not depend on the capacity, so a longer budget changes none.
    sums = jax.lax.associative_scan(jnp.add, replay.priority.ravel())
    last = jnp.minimum(replay.added, capacity) * envs - 1
    drawn = jax.random.uniform(key, shape) * sums[last]
    found = jnp.minimum(jnp.searchsorted(sums, drawn, side="right"), last)
    newest = replay.added - 1
    return newest - (newest - found // envs) % capacity, found % envs


def sample_windows(
    replay: Replay, key: jax.Array, size: int, length: int, frame_stack: int
) -> Window:
    """Draws windows whose first entry ends a transition: uniformly, or by priority.

    Each sample takes the first such entry among `_DRAWS` draws, so no loop is needed. The chance
    that none is, and the newest stands in, is below 1e-8 for episodes of ten steps or more.
    """
    t = replay.rows.t
    # Once the ring has wrapped, the oldest rows serve only as the earlier frames of stacks.
    oldest = jnp.where(replay.added > len(t), replay.added - len(t) + frame_stack, 0)
    row_key, env_key = jax.random.split(key)
    rows = jax.random.randint(row_key, (size, _DRAWS), oldest, replay.added)
    envs = jax.random.randint(env_key, (size, _DRAWS), 0, t.shape[1])
    if replay.priority is not None:
        rows, envs = _by_priority(replay, key, (size, _DRAWS))
    usable = (read(t, rows, envs) > 0) & (rows >= oldest)
    chosen, found = jnp.argmax(usable, axis=1, keepdims=True), usable.any(axis=1, keepdims=True)
    row = jnp.where(found, jnp.take_along_axis(rows, chosen, axis=1), replay.newest[0])
    env = jnp.where(found, jnp.take_along_axis(envs, chosen, axis=1), replay.newest[1])
    steps = jnp.arange(length)
    same_episode = read(t, row + steps, env) == read(t, row, env) + steps
    ends = read(replay.rows.terminated, row + steps, env)
    unended = jnp.cumsum(ends, axis=1) == ends
    return Window(row + steps, env, same_episode & unended & (row + steps < replay.added))


def stack_at(replay: Replay, row: jax.Array, env: jax.Array, frame_stack: int) -> jax.Array:
    """The observations (batch, H, W, channels) whose newest frames are at `row`, `env`."""
    t = read(replay.rows.t, row, env)
    ages = range(frame_stack - 1, -1, -1)
    frames = [read(replay.rows.frame, row - jnp.minimum(age, t), env) for age in ages]
    return jnp.concatenate(frames, axis=-1)


def transitions(replay: Replay, window: Window, frame_stack: int, discount: float) -> Batch:
    """Each window as one n-step transition. One that meets the end of its episode is shorter."""
    row, env, valid = window
    rewards = jnp.where(valid, read(replay.rows.reward, row, env), 0.0)
    row, env, steps = row[:, 0], env[:, 0], valid.sum(axis=1)
    last = row + steps - 1
    return Batch(
        obs=stack_at(replay, row - 1, env, frame_stack),
        action=read(replay.rows.action, row, env),
        reward=(rewards * discount ** jnp.arange(valid.shape[1])).sum(axis=1),
        discount=jnp.where(read(replay.rows.terminated, last, env), 0.0, discount**steps),
        next_obs=stack_at(replay, last, env, frame_stack),
        priority=None if replay.priority is None else read(replay.priority, row, env),
        notes=None if replay.rows.notes is None else read(replay.rows.notes, row, env),
    )


def sample(
    replay: Replay, key: jax.Array, size: int, frame_stack: int, n_step: int, discount: float
) -> Batch:
    window = sample_windows(replay, key, size, n_step, frame_stack)
    return transitions(replay, window, frame_stack, discount)


def sequences(replay: Replay, window: Window, frame_stack: int, discount: float) -> Windows:
    """The entries of each window, after the observation that precedes them."""
    row, env, valid = window
    return Windows(
        obs=stack_at(replay, jnp.hstack([row[:, :1] - 1, row]), env, frame_stack),
        action=read(replay.rows.action, row, env),
        reward=read(replay.rows.reward, row, env),
        discount=jnp.where(read(replay.rows.terminated, row, env), 0.0, discount),
        valid=jnp.pad(valid, ((0, 0), (1, 0)), constant_values=True),
    )


def sample_sequences(
    replay: Replay,
    key: jax.Array,
    size: int,
    frame_stack: int,
    length: int,
    discount: float,
    goal_steps: int = 0,
) -> Windows:
    """Draws runs of `length` observations, each with a goal if there are `goal_steps`."""
    row, env, valid = sample_windows(replay, key, size, max(length - 1, goal_steps), frame_stack)
    row = jnp.minimum(row, row[:, :1] + valid.sum(axis=1, keepdims=True) - 1)
    window = Window(row[:, : length - 1], env, valid[:, : length - 1])
    found = sequences(replay, window, frame_stack, discount)
    if not goal_steps:
        return found
    ahead = jax.random.randint(jax.random.fold_in(key, 2), (size,), 0, goal_steps)
    return found._replace(
        goal=stack_at(replay, row[jnp.arange(size), ahead], env[:, 0], frame_stack)
    )


def reprioritized(replay: Replay, window: Window, priority: jax.Array) -> jax.Array:
    """The priorities, with new ones for the first entry of each window; a NaN keeps the old."""
    assert replay.priority is not None
    at = window.row[:, 0] % len(replay.priority), window.env[:, 0]
    return replay.priority.at[at].set(jnp.where(jnp.isnan(priority), replay.priority[at], priority))


def recent_reward(replay: Replay, rows: int) -> jax.Array:
    """The mean reward of the transitions in the newest `rows` rows."""
    row = replay.added - 1 - jnp.arange(rows)
    kept = (row >= jnp.maximum(replay.added - len(replay.rows.t), 0))[:, None]
    at = row % len(replay.rows.t)
    return (kept * replay.rows.reward[at]).sum() / jnp.maximum(
        (kept & (replay.rows.t[at] > 0)).sum(), 1
    )
