"""Dynamics, rewards and starts against dm_control, and the purity of the native step."""

import sys
from concurrent.futures import ThreadPoolExecutor

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxgap
from experiments import fidelity, peer
from jaxgap.envs.task import suite_spec


def starts(env, count, seed=0):
    keys = jax.random.split(jax.random.key(seed), count)
    return jax.vmap(lambda key: env.init(env.sample_init(key)))(keys)


def row(tree, index):
    return jax.tree.map(lambda x: x[index], tree)


@pytest.mark.parametrize("task", [*peer.TASKS, *peer.MORE_TASKS])
def test_native_step_matches_dm_control(task):
    found = fidelity.step_errors(task, "native")
    assert found.error.max() < 1e-4
    assert np.count_nonzero(found.reward) >= 10
    assert found.contacts.any() or not task.startswith(("walker", "cheetah", "hopper", "humanoid"))


@pytest.mark.parametrize(
    "task",
    [
        task
        if task in ("cartpole-swingup", "finger-spin", "reacher-easy")
        else pytest.param(task, marks=pytest.mark.slow)
        for task in (*peer.DOMAINS, "point_mass-hard", "swimmer-swimmer6")
    ],
)
def test_mjx_step_matches_dm_control(task):
    assert np.mean(fidelity.step_errors(task, "mjx").error <= 1e-2) >= 0.99


@pytest.mark.parametrize(
    "task",
    [
        task if task == "cartpole-swingup" else pytest.param(task, marks=pytest.mark.slow)
        for task in peer.DOMAINS
    ],
)
def test_jacobians_match_an_independent_reference(task):
    assert np.mean(fidelity.jacobian_errors(task) < 0.01) >= 0.95


@pytest.mark.parametrize("task", ["walker-walk", "cartpole-swingup", "finger-spin"])
def test_action_repeat_sums_dm_controls_rewards(task):
    env = jaxgap.make(task)
    assert env.action_repeat == {"walker-walk": 4, "cartpole-swingup": 8, "finger-spin": 2}[task]
    for reference, action in peer.visit(task, 12):
        state, reward = env.step(env.from_dm_control(reference.physics), action)
        expected = sum(reference.step(action).reward for _ in range(env.action_repeat))
        np.testing.assert_allclose(reward, expected, atol=1e-4)
        np.testing.assert_allclose(state.vector, reference.physics.get_state(), atol=1e-3)


@pytest.mark.parametrize(
    "task", [*peer.DOMAINS, "cartpole-balance", *peer.MORE_SCENES, "point_mass-hard"]
)
def test_starts_have_dm_controls_distribution(task):
    env = jaxgap.make(task)
    ours = starts(env, 300)
    theirs = fidelity.stacked([env.from_dm_control(peer.load(task, s).physics) for s in range(300)])

    def columns(state):
        return np.column_stack(
            [state.vector, *(f.reshape(300, -1) for f in state.fields.values())]
        ).T

    for a, b in zip(columns(ours), columns(theirs), strict=True):
        assert stats.ks_2samp(a, b).pvalue > 1e-4


def test_from_dm_control_copies_a_changed_model():
    from dm_control import suite

    env = jaxgap.make("cartpole-swingup", action_repeat=1)
    reference = suite.load("cartpole", "swingup")
    reference.reset()
    reference.physics.model.actuator_gear[0, 0] = 25
    state, _ = env.step(env.from_dm_control(reference.physics), [1.0])
    reference.step([1.0])
    np.testing.assert_allclose(state.vector, reference.physics.get_state(), atol=1e-5)
    with pytest.raises(jaxgap.JaxgapError, match="another domain"):
        jaxgap.make("walker-walk").from_dm_control(reference.physics)


@pytest.mark.parametrize("task", ["walker-walk", "reacher-easy"])
def test_a_step_gives_the_same_bits_in_any_batch_and_after_any_history(task):
    env = jaxgap.make(task)
    step = jax.jit(jax.vmap(env.step))
    states = starts(env, 12)
    actions = jax.random.uniform(jax.random.key(1), (12, env.action_size), minval=-1)
    for _ in range(10):
        states, _ = step(states, actions)
    together = step(states, actions)
    step(starts(env, 12, seed=5), -actions)
    chex.assert_trees_all_equal(together, step(states, actions))
    chex.assert_trees_all_equal(
        row(together, slice(None, None, -1)), step(*row((states, actions), slice(None, None, -1)))
    )
    chex.assert_trees_all_equal(row(together, 3), jax.jit(env.step)(*row((states, actions), 3)))
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(lambda sign: step(states, sign * actions), [1, -1] * 15):
            assert np.array_equal(result[0].qpos, together[0].qpos) or np.array_equal(
                result[0].qpos, step(states, -actions)[0].qpos
            )


@pytest.mark.parametrize("poison", [np.nan, 1e12])
def test_a_broken_simulation_returns_nan_and_spares_its_neighbours(poison, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = jaxgap.make("walker-walk")
    step, states, actions = jax.vmap(env.step), starts(env, 3), jnp.zeros((3, 6))
    after, reward = step(states.replace(qvel=states.qvel.at[1, 4].set(poison)), actions)
    assert np.isnan(after.qpos[1]).all() and np.isnan(reward[1])
    assert after.terminated.tolist() == [False, True, False]
    chex.assert_trees_all_equal(
        row(after, np.array([0, 2])), row(step(states, actions)[0], np.array([0, 2]))
    )
    assert step(after, actions)[1][1] == 0


def test_the_time_limit_truncates_and_absorbs():
    env = jaxgap.make("cartpole-balance", episode_frames=16)
    state = row(starts(env, 1), 0)
    for _ in range(2):
        assert not state.done
        state, reward = env.step(state, [0.1])
    assert state.truncated and not state.terminated and reward > 7
    chex.assert_trees_all_equal(env.step(state, [1.0]), (state, 0.0))


def test_grad_agrees_with_jacfwd_and_with_a_longer_difference():
    env = jaxgap.make("cartpole-balance")
    state = row(starts(env, 1), 0)

    def total(action):
        middle, first = env.step(state, action)
        return first + env.step(middle, action)[1]

    action = jnp.array([0.4])
    np.testing.assert_allclose(
        jax.jit(jax.grad(total))(action), jax.jacfwd(total)(action), rtol=1e-4
    )
    np.testing.assert_allclose(
        jax.grad(total)(action), (total(action + 0.01) - total(action - 0.01)) / 0.02, rtol=5e-3
    )
    # At a limit the derivative is one-sided, and whole; past it there is none.
    speed = jax.grad(lambda a: env.step(state, a)[0].qvel[0])
    np.testing.assert_allclose(speed(jnp.ones(1)), speed(jnp.full(1, 0.99)), rtol=1e-2)
    assert speed(jnp.full(1, 1.5)) == 0


def test_noise_is_presampled_and_shared_with_shifted_twins():
    env, key = jaxgap.make("cartpole-balance", actuator_noise=0.2), jax.random.key(3)
    noise = env.sample_noise(key)
    chex.assert_shape(noise.steps.policy, (125, 1))
    chex.assert_trees_all_equal(
        noise, env.with_shift("synth_video_hard+init:0.1").sample_noise(key)
    )
    chex.assert_trees_all_equal(noise, env.sample_noise(jax.random.PRNGKey(3)))
    chex.assert_trees_all_equal(noise.steps[7], env.sample_step(key, 7))
    state = env.init(noise.init)
    chex.assert_trees_all_close(
        env.step(state, [0.1], noise.steps[0]),
        env.step(state, 0.1 + 0.2 * noise.steps.transition[0]),
    )


@pytest.mark.parametrize("task", peer.TASKS)
def test_reward_change_bounds_the_real_change(task):
    world, rng = jaxgap.make(task).world, np.random.default_rng(0)
    scale = {"ball_in_cup": 0.02, "reacher": 0.02, "finger": 15.0, "cheetah": 8.0}.get(
        task.split("-")[0], 1.0
    )
    inputs = rng.normal(0, scale, (4000, len(world.task.probes)))
    others = inputs + rng.normal(size=inputs.shape) * scale * rng.choice([0.01, 0.3], (4000, 1)) * (
        rng.random(inputs.shape) < 0.5
    )
    for cosine in [i for i, probe in enumerate(world.task.probes) if probe.field == "xmat"]:
        inputs[:, cosine] = np.tanh(inputs[:, cosine])
        others[:, cosine] = np.tanh(others[:, cosine])
    change = np.abs(jax.vmap(world.reward)(others) - jax.vmap(world.reward)(inputs))
    bound = world.reward_change(inputs, others)
    assert (change <= bound + 1e-6).all()
    assert np.max(change[bound > 1e-4] / bound[bound > 1e-4]) > 0.8
    assert np.mean(bound < 1) > 0.5


@pytest.mark.parametrize("task", peer.MORE_TASKS)
def test_reward_change_bounds_the_real_change_near_visited_states(task):
    env, rng = jaxgap.make(task, action_repeat=1), np.random.default_rng(0)
    visited = [(env.from_dm_control(e.physics), action) for e, action in peer.visit(task, 40)]
    read = jax.vmap(env.step_with_inputs)(*fidelity.stacked(visited))[2]
    inputs = np.repeat(np.float64(read[:, 0]), 100, axis=0)
    moves = rng.normal(size=inputs.shape) * rng.choice([0.003, 0.03, 0.3], (len(inputs), 1))
    others = inputs + moves * (rng.random(inputs.shape) < 0.3)
    for cosine in [i for i, probe in enumerate(env.world.task.probes) if probe.field == "xmat"]:
        others[:, cosine] = np.clip(others[:, cosine], -1, 1)
    change = np.abs(jax.vmap(env.world.reward)(others) - jax.vmap(env.world.reward)(inputs))
    bound = env.world.reward_change(inputs, others)
    assert (change <= bound + 1e-5).all() and change.any() and np.mean(bound < 1) > 0.3


def test_a_missing_dm_control_gives_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "dm_control", None)
    with pytest.raises(jaxgap.JaxgapError, match="pip install --no-deps dm_control"):
        suite_spec("walker")
