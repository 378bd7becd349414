"""Replay against a plain list of episodes, and what the collector puts into it."""

import collections
import functools

import jax
import numpy as np
import pytest

import jaxgap
from jaxgap.core.policy import UniformPolicy
from jaxgap.training import replay
from jaxgap.training.collector import Collector

BLIND = UniformPolicy(observes="pixels", frame_stack=3)
add, sample = jax.jit(replay.add), jax.jit(replay.sample, static_argnums=(2, 3, 4, 5))


@pytest.mark.parametrize(
    ("seed", "capacity", "n_step"), [(0, 200, 1), (1, 200, 3), (2, 12, 3), (3, 9, 2)]
)
def test_samples_are_those_of_a_plain_list_of_episodes(seed, capacity, n_step):
    rng, rows, envs = np.random.default_rng(seed), 120, 2
    t, ended = np.zeros((rows, envs), np.int32), np.zeros((rows, envs), bool)
    for row in range(1, rows):
        restart = ended[row - 1] | (t[row - 1] == 7)
        t[row] = np.where(restart, 0, t[row - 1] + 1)
        ended[row] = (t[row] > 0) & (rng.random(envs) < 0.1)
    ids, rewards = np.arange(rows * envs).reshape(rows, envs), rng.random((rows, envs), np.float32)
    frames = np.broadcast_to(ids[..., None, None, None], (rows, envs, 1, 1, 3)).astype(np.uint8)
    data = [
        replay.Row(*parts)
        for parts in zip(frames, ids[..., None].astype(np.float32), rewards, t, ended, strict=True)
    ]
    buffer = replay.empty(data[0], capacity)
    for row in data:
        buffer = add(buffer, row)
    assert buffer.rows.frame.nbytes == capacity * envs * 3

    expected = {}
    for env in range(envs):
        for episode in np.split(np.arange(rows), np.flatnonzero(t[:, env] == 0)[1:]):
            seen = [episode[0]] * 2 + list(episode)
            for i, row in enumerate(episode[1:], start=1):
                steps = episode[i : i + n_step]
                expected[ids[row, env]] = (
                    ids[seen[i - 1 : i + 2], env].tolist(),
                    ids[seen[i + len(steps) - 1 : i + len(steps) + 2], env].tolist(),
                    rewards[steps, env] @ 0.9 ** np.arange(len(steps)),
                    0.0 if ended[steps[-1], env] else 0.9 ** len(steps),
                )
    batch = jax.device_get(sample(buffer, jax.random.key(seed), 8000, 3, n_step, 0.9))
    for obs, action, reward, discount, next_obs in zip(*batch[:5], strict=True):
        before, after, total, factor = expected[int(action[0])]
        assert (obs[0, 0, ::3].tolist(), next_obs[0, 0, ::3].tolist()) == (before, after)
        assert abs(reward - total) < 1e-5 and abs(discount - factor) < 1e-6
    counts = collections.Counter(batch.action[:, 0].astype(int))
    oldest = 0 if capacity >= rows else rows - capacity + 3
    assert counts.keys() == {key for key in expected if key // envs >= oldest}
    assert max(counts.values()) < 2 * 8000 / len(counts)


def counting(rows, capacity, prioritized=False):
    """Two environments whose episodes have five steps. A frame holds its entry's number."""
    data = [
        replay.Row(
            np.uint8(ids)[:, None, None, None].repeat(3, -1),
            np.float32(ids)[:, None],
            np.float32(ids),
            np.full(2, row % 6, np.int32),
            np.array([row % 6 == 5, False]),
        )
        for row, ids in enumerate(np.arange(2 * rows).reshape(rows, 2))
    ]
    return functools.reduce(add, data, replay.empty(data[0], capacity, prioritized))


def test_a_window_stays_in_its_episode_and_repeats_its_last_step():
    windows = jax.device_get(
        replay.sample_sequences(counting(21, 12), jax.random.key(0), 300, 2, 4, 0.9)
    )
    firsts = set()
    for obs, action, reward, discount, valid in zip(*windows[:5], strict=True):
        row, env = divmod(int(obs[0, 0, 0, -1]), 2)
        rows = np.minimum(row + np.arange(4), min(row // 6 * 6 + 5, 20))
        assert valid.tolist() == (rows == row + np.arange(4)).tolist() and valid[1]
        assert obs[:, 0, 0, -1].tolist() == (2 * rows + env).tolist()
        assert obs[:, 0, 0, 0].tolist() == (2 * (rows - (rows % 6 > 0)) + env).tolist()
        assert action[:, 0].tolist() == reward.tolist() == (2 * rows[1:] + env).tolist()
        np.testing.assert_allclose(discount, 0.9 * ((rows[1:] % 6 < 5) | (env == 1)))
        firsts.add(row)
    assert firsts == {10, 12, 13, 14, 15, 16, 18, 19}


def test_entries_are_drawn_in_proportion_to_their_priority():
    buffer = counting(9, 8, prioritized=True)
    window = replay.Window(np.array([[8], [4], [5]]), np.array([[1], [0], [0]]), None)
    buffer = buffer._replace(
        priority=replay.reprioritized(buffer, window, np.float32([4, 0, np.nan]))
    )
    batch = sample(buffer, jax.random.key(0), 20_000, 1, 1, 0.9)
    weights = dict.fromkeys([4, 5, 6, 7, 9, 10, 11, 14, 15, 16], 1) | {17: 4}
    counts = collections.Counter(np.asarray(batch.reward, int).tolist())
    assert {k: n / 20_000 for k, n in counts.items()} == pytest.approx(
        {k: w / 14 for k, w in weights.items()}, abs=0.01
    )
    assert batch.priority.tolist() == [weights[k] for k in np.asarray(batch.reward, int).tolist()]
    assert float(replay.recent_reward(buffer, 2)) == 15.5


@pytest.fixture(scope="module")
def collector():
    return Collector(jaxgap.make("walker-walk", 24, episode_frames=12), jax.random.key(0), 2)


def test_episodes_keep_their_last_frame_and_replay_from_their_keys(collector):
    env, policy = collector.env, BLIND
    now, row = collector.start(policy)
    rows, returns = [row], []
    for _ in range(19):
        now, row, tally = collector.advance(now, policy, explore=False)
        rows.append(row)
        returns += tally.returns
    assert [int(row.t[0]) for row in rows] == [0, 1, 2, 3] * 5
    assert not any(row.terminated.any() for row in rows)
    assert len({row.frame[0].tobytes() for row in rows[::4]}) == 5

    keys = collector.keys_used(now)
    episodes = jax.vmap(lambda key: jaxgap.rollout(env, policy, env.sample_noise(key)))(keys)
    np.testing.assert_allclose(episodes.total_reward, returns, rtol=1e-4)
    last = env.render(jax.tree.map(lambda x: x[0, -1], episodes.states))
    assert np.mean(rows[3].frame[0] == last) > 0.99 > np.mean(rows[4].frame[0] == last)


def test_a_broken_simulation_is_restarted_and_counted(collector):
    now, _ = collector.start(BLIND)
    poisoned = now._replace(state=now.state.replace(qvel=now.state.qvel.at[0, 0].set(np.nan)))
    (_, healthy, _), (after, row, tally) = (
        collector.advance(s, BLIND, True) for s in (now, poisoned)
    )
    assert (tally.steps, tally.broken, row.t.tolist()) == (1, 1, [0, 1])
    assert all(np.isfinite(x).all() for x in jax.tree.leaves((after, row)))
    assert all(np.array_equal(a[1], b[1]) for a, b in zip(row[:5], healthy[:5], strict=True))
