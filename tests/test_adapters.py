"""The adapters, under each interface's own checks and against the pure functions."""

import functools

import jax
import numpy as np
import pytest
from absl.testing import absltest
from dm_env import test_utils
from gymnasium.utils.env_checker import check_env

import jaxgap


@functools.cache
def short(shift="synth_video_hard", task="walker-walk"):
    return jaxgap.make(task, 24, episode_frames=16).with_shift(shift)


@pytest.mark.filterwarnings("error", "ignore:.*(not having a spec|infinity)")
@pytest.mark.parametrize("observes", ["pixels", "sensors"])
def test_gymnasiums_checker_passes(observes):
    check_env(jaxgap.to_gymnasium(short(), observes))


class DmEnvTest(test_utils.EnvironmentTestMixin, absltest.TestCase):
    def make_object_under_test(self):
        return jaxgap.to_dm_env(short(), seed=0)


def test_dm_envs_discount_tells_termination_from_the_time_limit():
    for env, discount in ((short(), 1), (jaxgap.make("brax-inverted_pendulum"), 0)):
        adapted = jaxgap.to_dm_env(env, "state", seed=0)
        now = adapted.reset()
        while not now.last():
            now = adapted.step(np.ones(env.action_size))
        assert now.discount == discount and adapted.step(None).first()


def test_a_vector_follows_the_pure_functions_and_restarts_on_the_next_step():
    env = jaxgap.make("walker-walk", 24, episode_frames=16, actuator_noise=0.3)
    env = env.with_shift("synth_color_hard+mass:1.5")
    vector, actions = jaxgap.to_gymnasium_vector(env, 2), np.full((2, 6), 0.5, np.float32)
    obs, _ = vector.reset(seed=3)
    first, step, render = obs, jax.jit(env.step), jax.jit(env.render)
    for _ in range(2):
        noise = env.sample_noise(jax.random.wrap_key_data(vector.stepper.keys[1].copy()))
        state = env.init(noise.init)
        frames = [render(state)] * 3
        for t in range(4):
            assert obs in vector.observation_space
            assert np.mean(obs[1] != np.concatenate(frames[-3:], -1)) < 0.01
            obs, reward, terminated, truncated, _ = vector.step(actions)
            state, expected = step(state, actions[1], noise.steps[t])
            frames.append(render(state))
            assert reward[1] == pytest.approx(float(expected), abs=1e-5)
            assert not terminated.any() and truncated.tolist() == [t == 3] * 2
        obs, reward, terminated, truncated, _ = vector.step(actions)
        assert not (reward.any() or terminated.any() or truncated.any() or (obs == first).all())
    np.testing.assert_array_equal(vector.reset(seed=3)[0], first)


def test_a_broken_simulation_is_cut_short_with_finite_values():
    single = jaxgap.to_gymnasium(short("clean"), "state")
    before, _ = single.reset(seed=0)
    obs, reward, terminated, truncated, _ = single.step(np.full(6, np.nan))
    assert (obs == before).all() and (reward, terminated, truncated) == (0, False, True)


def test_a_wrong_shape_of_actions_is_named_beside_the_right_one():
    vector = jaxgap.to_gymnasium_vector(short("clean"), 2, "state")
    single = jaxgap.to_gymnasium(short("clean"), "state")
    for adapted, shape, message in (
        (vector, (3, 6), r"shape \(2, 6\), not \(3, 6\)"),
        (single, (1, 6), r"shape \(6,\), not \(1, 6\)"),
    ):
        adapted.reset(seed=0)
        with pytest.raises(jaxgap.JaxgapError, match=message):
            adapted.step(np.zeros(shape))


def test_braxs_auto_reset_begins_a_new_episode_each_time():
    adapted = jaxgap.to_brax(short("mass:1.2"), "state")
    from brax.envs import training

    wrapped = training.wrap(adapted, episode_length=2)
    state, step = (
        jax.jit(wrapped.reset)(jax.random.split(jax.random.PRNGKey(0), 2)),
        jax.jit(wrapped.step),
    )
    starts = [state.obs]
    for t in range(8):
        state = step(state, np.zeros((2, 6), np.float32))
        assert state.done.tolist() == state.info["truncation"].tolist() == [t % 2] * 2
        starts += [state.obs] * (t % 2)
    assert len(np.unique(np.concatenate(starts), axis=0)) == 10


@pytest.mark.slow
def test_braxs_ppo_learns_through_the_adapter():
    adapted = jaxgap.to_brax(jaxgap.make("brax-inverted_pendulum").with_shift("mass:1.2"), "state")
    from brax.training.agents.ppo import train

    returns = []
    train.train(
        adapted,
        num_timesteps=40_000,
        episode_length=100,
        num_envs=32,
        num_eval_envs=32,
        batch_size=32,
        num_minibatches=4,
        unroll_length=10,
        num_updates_per_batch=4,
        learning_rate=1e-3,
        discounting=0.97,
        normalize_observations=True,
        num_evals=2,
        progress_fn=lambda _, metrics: returns.append(float(metrics["eval/episode_reward"])),
    )
    assert returns[0] < 20 < 50 < returns[-1]


@pytest.mark.slow
def test_braxs_ppo_takes_shifted_pixels():
    adapted = jaxgap.to_brax(jaxgap.make("cartpole-balance", 40).with_shift("synth_video_easy"))
    from brax.training.agents.ppo import networks_vision, train

    sizes = dict.fromkeys(("num_envs", "num_eval_envs", "batch_size", "unroll_length"), 2)
    _, _, metrics = train.train(
        adapted,
        num_timesteps=8,
        episode_length=4,
        num_minibatches=1,
        network_factory=networks_vision.make_ppo_networks_vision,
        **sizes,
    )
    assert np.isfinite(metrics["training/total_loss"]) and 10 < metrics["eval/episode_reward"] <= 32
