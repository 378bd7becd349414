"""The categorical critic and the student against NumPy."""

import jax
import numpy as np
import pytest
import reference as ref
from batches import random_batch
from scipy import special, stats
from test_updates import descend, flat, nested

import jaxgap
from jaxgap.agents import build
from jaxgap.core.settings import resolve
from jaxgap.nets import moments
from jaxgap.nets.bins import Bins

KEY = jax.random.key(0)


def normed_mlp(p, x):
    for i in range(2):
        x = ref.relu(ref.normalise(p[f"norm{i}"], ref.dense(p[f"hidden{i}"], x), 1))
    return ref.dense(p["output"], x)


def shaken(rng, tree):
    return jax.tree.map(lambda x: np.float32(x + rng.normal(0, 0.05, x.shape)), tree)


def test_a_smoothed_target_keeps_its_mean_over_the_whole_range():
    rng = np.random.default_rng(0)
    for _ in range(5):
        lowest, count = rng.uniform(-50, 0), int(rng.integers(8, 102))
        bins = Bins(count, lowest, lowest + rng.uniform(1, 400))
        values = np.float32(np.linspace(bins.lowest, bins.highest, 40))
        found = bins.mean(np.log(np.asarray(bins.smoothed(values)) + 1e-30))
        np.testing.assert_allclose(found, values, atol=0.002 * bins.width)


def test_moments_are_those_of_all_batches_so_far():
    batches, seen = np.random.default_rng(0).normal([3, -1], [2, 0.5], (9, 20, 2)), None
    for batch in batches:
        seen = moments.updated(seen or moments.no_moments(2), batch)
    every = batches.reshape(-1, 2)
    np.testing.assert_allclose(moments.standardized(seen, every), stats.zscore(every), atol=2e-3)


def test_the_bins_cover_the_tasks_return_or_are_left_out():
    walker = resolve(agent="state-sac", preset="quick", discount=0.96)
    assert (walker.lowest_value, walker.highest_value) == (0, pytest.approx(100))
    assert resolve(agent="state-sac", preset="quick", task="brax-hopper").critic_bins == 0
    assert resolve(agent="state-sac").critic_bins == 0
    with pytest.raises(jaxgap.JaxgapError, match="Set lowest_value"):
        resolve(agent="drq", task="brax-hopper", critic_bins=51)


def test_a_categorical_update_from_sensors_matches_numpy():
    s = resolve(agent="state-sac", preset="smoke", task="finger-spin", critic_bins=11)
    agent, rng = build.from_settings(s, 2), np.random.default_rng(0)
    state = jax.jit(agent.init)(KEY)
    seen = {"count": np.float32(5), "mean": np.float32([1] * 9), "square": np.float32([5] * 9)}
    params = shaken(rng, state.params) | {"statistics": {"moments": seen}}
    last = params["actor"]["mlp"]["output"]
    last["kernel"] = 0.3 * last["kernel"]  # Keeps actions clear of their limits.
    state = state._replace(params=params, target=shaken(rng, state.target))
    obs, next_obs = np.float32(rng.normal(1, 2, (2, 4, 9)))
    batch = random_batch(rng, 4)._replace(obs=obs, next_obs=next_obs)
    after, metrics = jax.jit(agent.update)(state, batch, KEY, 0)
    _, target_key, actor_key, _ = jax.random.split(KEY, 4)

    width = 2 / (1 - s.discount) / 6
    centres, p0 = width * np.arange(-2, 9), flat(params)
    start, alpha = nested(p0), np.exp(p0["log_temperature"])
    now, later = ((np.float64(x) - 1) / np.sqrt(4 + 1e-4) for x in (obs, next_obs))

    def logits(p, x, action):
        joined = np.hstack([ref.project(p["critic"]["projection"], x), action])
        return np.stack([normed_mlp(p["critic"][head], joined) for head in ("q1", "q2")])

    def soft_value(p, critic, x, key):
        out = normed_mlp(p["actor"]["mlp"], ref.project(p["actor"]["projection"], x))
        mean, std = out[:, :2], np.exp(-10 + 6 * (np.tanh(out[:, 2:]) + 1))
        drawn = mean + std * np.float64(jax.random.normal(jax.random.fold_in(key, 0), (4, 2)))
        log_prob = stats.norm.logpdf(drawn, mean, std) - np.log(1 - np.tanh(drawn) ** 2 + 1e-6)
        q = special.softmax(logits(critic, x, np.tanh(drawn)), -1) @ centres
        return q.mean(0) - alpha * log_prob.sum(1)

    y = batch.reward + batch.discount * soft_value(
        start, nested(flat(state.target)), later, target_key
    )
    wanted = stats.norm.pdf(centres, y[:, None], 0.75 * width)
    wanted /= wanted.sum(1, keepdims=True)

    def critic_loss(p):
        return -(wanted * special.log_softmax(logits(p, now, batch.action), -1)).sum((0, 2)).mean()

    assert float(metrics["critic_loss"]) == pytest.approx(critic_loss(start), rel=1e-4)
    p1 = descend(critic_loss, p0, after.optimizers["critic"], s.learning_rate, ("critic",))
    p1 |= {k: p1[k] - s.learning_rate * s.weight_decay * p0[k] for k in p0 if "critic" in k}
    for name, found in flat(after.params).items():
        if name.startswith("critic"):
            np.testing.assert_allclose(found, p1[name], atol=1e-6, err_msg=name)
    actor_loss = -soft_value(nested(p1), nested(p1), now, actor_key).mean()
    assert float(metrics["actor_loss"]) == pytest.approx(actor_loss, rel=1e-4)
    mean = (5 + obs.mean(0) + next_obs.mean(0)) / 7
    np.testing.assert_allclose(after.params["statistics"]["moments"]["mean"], mean, rtol=1e-5)


def test_a_students_update_matches_numpy():
    s = resolve(agent="student", preset="smoke", task="finger-spin", weight_decay=0)
    agent, rng = build.from_settings(s, 2), np.random.default_rng(0)
    state = jax.jit(agent.init)(KEY)
    state = state._replace(params=shaken(rng, state.params))
    taught, sensors = rng.uniform(-1, 1, (4, 2)), rng.normal(2, 3, (4, 9))
    batch = random_batch(rng, 24)._replace(notes=np.float32(np.hstack([taught, sensors])))
    after, metrics = jax.jit(agent.update)(state, batch, KEY, s.warmup_steps + 24)

    def losses(p):
        projected = ref.project(p["actor"]["projection"], ref.encode(p, batch.obs / 255))
        action = np.tanh(normed_mlp(p["actor"]["mlp"], projected))
        misread = ref.dense(p["readout"], projected) - stats.zscore(sensors)
        return np.array([((action - taught) ** 2).mean(), (misread**2).mean()])

    p0 = flat(state.params)
    found = [metrics["imitation_loss"], metrics["sensor_loss"]]
    np.testing.assert_allclose(found, losses(nested(p0)), rtol=1e-3)
    trained = "encoder", "actor", "readout"
    p1 = descend(
        lambda p: losses(p) @ [1, s.sensor_weight],
        p0,
        after.optimizers["imitation"],
        s.learning_rate,
        trained,
    )
    acting = flat(agent.policy(after.params).params)
    assert {name.split(".")[0] for name in acting} == {"encoder", "actor"}
    for name, found in acting.items():  # After 24 updates, the newest has a weight of a quarter.
        np.testing.assert_allclose(found, 0.75 * p0[f"average.{name}"] + 0.25 * p1[name], atol=1e-5)
