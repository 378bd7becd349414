"""Brax's tasks against Brax's own environments."""

import functools
import types

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from brax import base, envs
from scipy import stats

import jaxgap
from jaxgap.core.benchmarks import BRAX

ENDING = ("ant", "hopper", "humanoid", "inverted_double_pendulum", "inverted_pendulum", "walker2d")


@functools.cache
def theirs(name):
    """Brax's environment, with its own model stepped by MuJoCo's C engine in place of MJX."""
    env = envs.get_environment(name)
    model = env.sys.mj_model

    def state_of(data):
        mujoco.mj_forward(model, data)
        x = base.Transform(*map(jnp.array, (data.xpos[1:], data.xquat[1:])))
        own = {"q": jnp.array(data.qpos), "qd": jnp.array(data.qvel)}
        return types.SimpleNamespace(**own, x=x, xd=base.Motion.zero((model.nbody - 1,)))

    def loaded(q, qd):
        data = mujoco.MjData(model)
        data.qpos, data.qvel = q, qd
        return data

    def step(state, action):
        data = loaded(state.q, state.qd)
        data.ctrl = action
        mujoco.mj_step(model, data, nstep=env._n_frames)
        return state_of(data)

    env.pipeline_init, env.pipeline_step = lambda q, qd: state_of(loaded(q, qd)), step
    if name not in ("reacher", "inverted_pendulum"):  # Their rewards read their observations.
        env._get_obs = lambda *_: jnp.zeros(1)
    return env


@pytest.mark.parametrize("name", BRAX)
def test_steps_rewards_and_ends_are_braxs(name):
    env, other, rng = jaxgap.make(f"brax-{name}"), theirs(name), np.random.default_rng(0)
    step, like = jax.jit(env.step), env.init(env.sample_init(jax.random.key(0)))
    now, ends = other.reset(jax.random.key(0)), 0
    for t in range(120):
        action = np.float32(np.clip(rng.normal(0.3, 1, env.action_size), -1, 1))
        before = like.replace(qpos=now.pipeline_state.q, qvel=now.pipeline_state.qd)
        state, reward = step(before, action)
        now = other.step(now, action)
        np.testing.assert_allclose(state.qpos, now.pipeline_state.q, atol=1e-4)
        np.testing.assert_allclose(state.qvel, now.pipeline_state.qd, atol=1e-3)
        np.testing.assert_allclose(reward, now.reward, atol=1e-3)
        assert state.terminated == bool(now.done)
        if now.done:
            now, ends = other.reset(jax.random.key(t)), ends + 1
    assert bool(ends) == (name in ENDING) == env.world.terminates


@pytest.mark.parametrize("name", BRAX)
def test_starts_have_braxs_distribution(name):
    keys = jax.random.split(jax.random.key(0), 100)
    ours = jax.vmap(jaxgap.make(f"brax-{name}").sample_init)(keys)
    starts = [theirs(name).reset(key).pipeline_state for key in keys]
    expected = np.array([np.append(start.q, start.qd) for start in starts])
    if name in ("ant", "humanoid", "humanoidstandup"):
        expected[:, 3:7] /= np.linalg.norm(expected[:, 3:7], axis=1, keepdims=True)
    for a, b in zip(np.hstack([ours.qpos, ours.qvel]).T, expected.T, strict=True):
        assert stats.ks_2samp(a, b).pvalue > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("physics", ["native", "mjx"])
def test_hopper_follows_braxs_unaltered_mjx_backend(physics):
    env, other = (
        jaxgap.make("brax-hopper", physics=physics),
        envs.get_environment("hopper", backend="mjx"),
    )
    step, advance = jax.jit(env.step), jax.jit(other.step)
    now, like = (
        jax.jit(other.reset)(jax.random.key(0)),
        env.init(env.sample_init(jax.random.key(0))),
    )
    ours = expected = 0.0
    for action in np.float32(np.random.default_rng(0).uniform(-0.2, 0.6, (100, 3))):
        own = now.pipeline_state
        (state, reward), now = (
            step(like.replace(qpos=own.q, qvel=own.qd), action),
            advance(now, action),
        )
        np.testing.assert_allclose(state.qpos, now.pipeline_state.q, atol=1e-3)
        ours, expected = ours + reward, expected + now.reward
        if now.done:
            break
    assert now.done and state.terminated and float(ours) == pytest.approx(float(expected), rel=0.02)


def test_an_end_within_the_repeat_stops_the_reward_and_absorbs():
    single, held = (jaxgap.make("brax-inverted_pendulum", action_repeat=r) for r in (1, 10))
    state, total = single.init(single.sample_init(jax.random.key(0))), 0
    after, reward = held.step(state, [1.0])
    while not state.terminated:
        state, earned = single.step(state, [1.0])
        total += earned
    assert 1 < total == reward < 10 and after.terminated and not after.truncated
    assert held.step(after, [1.0])[1] == 0


def test_a_run_trains_through_terminations_and_measures_live_steps_alone(tmp_path):
    own = {"preset": "smoke", "frames": 120, "shifts": "synth_video_hard", "progress": False}
    run = jaxgap.train("brax-inverted_pendulum", "drq", tmp_path, **own)
    stored = np.load(next((tmp_path / "replay").iterdir()))
    ended = stored["terminated"][:-1]
    assert ended.sum() > 3 and not stored["t"][1:][ended].any()

    found, policy = run.results["synth_video_hard"], jaxgap.load_policy(tmp_path)
    np.testing.assert_array_equal(found.episodes["return"], found.episodes["episode_steps"])
    steps = run.results["clean"].episodes["episode_steps"]
    assert steps.max() < 80
    total = found.arrays["policy_deviation_at_clean"].sum() * len(steps)
    assert total == pytest.approx(found.episodes["policy_deviation_at_clean"] @ steps)
    assert not found.arrays["policy_deviation_at_clean"][steps.max() :].any()
    with pytest.raises(jaxgap.JaxgapError, match="ends early"):
        jaxgap.bounds(tmp_path)
    with pytest.raises(jaxgap.JaxgapError, match="cannot act in"):
        jaxgap.evaluate(policy, "brax-inverted_double_pendulum")
