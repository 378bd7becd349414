"""What each method may see and touch. test_updates.py has their arithmetic."""

import chex
import jax
import numpy as np
import pytest
from batches import random_batch

import jaxgap
from jaxgap.agents import build
from jaxgap.core.runtime import program
from jaxgap.core.settings import resolve
from jaxgap.nets.encoders import ConvEncoder, Layer

KEY = jax.random.key(0)
PUBLISHED = {"target_encoder": True, "reuse_features": False}


def setup(name="sac", **settings):
    size = resolve(agent=name, preset="smoke", **settings).image_size
    agent = jaxgap.make_agent(
        name, jaxgap.make("finger-spin", size), "smoke", **PUBLISHED, **settings
    )
    rng = np.random.default_rng(0)
    state = agent.init(KEY)
    params, target = jax.tree.map(
        lambda x: x + rng.normal(0, 0.05, x.shape).astype(np.float32), (state.params, state.target)
    )
    batch = random_batch(rng, size)
    return agent, state._replace(params=params, target=target), batch


@pytest.mark.parametrize("name", ["svea", "svea-overlay", "sada", "simgrl"])
def test_the_strong_augmentation_never_reaches_the_target(name):
    targets = []
    for strong in ("random_conv", "overlay"):
        agent, state, batch = setup(name, strong_augmentation=strong)
        views = agent.method.views(KEY, batch, agent.context(state, batch))
        targets.append(
            (
                agent.td_target(state, batch, views.target, KEY),
                views.actor[0].images,
                views.critic[1].images,
            )
        )
    chex.assert_trees_all_equal(targets[0][:2], targets[1][:2])
    assert not np.array_equal(targets[0][2], targets[1][2])
    assert not np.array_equal(views.actor[0].images, batch.obs) and not np.array_equal(
        views.target[0].images, batch.next_obs
    )


def test_actor_targets_and_auxiliary_loss_wait_for_even_steps():
    agent, state, batch = setup("soda-conv")
    after, metrics = jax.jit(agent.update)(state, batch, KEY, 1)
    changed = {
        k
        for k in state.params
        if not jax.tree.all(jax.tree.map(np.array_equal, state.params[k], after.params[k]))
    }
    assert (
        changed == {"encoder", "critic"}
        and np.isnan([metrics["actor_loss"], metrics["auxiliary_loss"]]).all()
    )
    chex.assert_trees_all_equal(state.target, after.target)


@pytest.mark.parametrize("step", [0, 1])
def test_an_update_that_leaves_waiting_parts_out_equals_the_plain_one(step):
    agent, state, batch = setup("pad")
    plain, expected = jax.jit(agent.update)(state, batch, KEY, step)
    lean, metrics = program(agent.update, static_argnums=4)(
        state, batch, KEY, step, agent.due(step)
    )
    chex.assert_trees_all_close(lean.optimizers, plain.optimizers, rtol=1e-3, atol=1e-6)
    chex.assert_trees_all_close(lean.target, plain.target, atol=1e-4)
    chex.assert_trees_all_close(
        metrics, {k: v for k, v in expected.items() if not np.isnan(v)}, rtol=1e-4
    )
    assert ("auxiliary_loss" in metrics) == (step == 0)


def test_drq_takes_k_and_m_independent_views():
    agent, state, batch = setup("drq", critic_views=2, target_views=3)
    views = agent.method.views(KEY, batch, agent.context(state, batch))
    assert [v.weight for v in (*views.critic, *views.target)] == [1, 1, 1 / 3, 1 / 3, 1 / 3]
    assert len({v.images.tobytes() for v in (*views.critic, *views.target)}) == 5


def test_drqv2s_noise_falls_linearly_and_is_not_clipped_in_acting():
    agent, state, batch = setup("drqv2", noise_steps=1020)
    np.testing.assert_allclose(
        [agent.noise_scale(step) for step in (20, 265, 520, 9000)],
        [1 - 18 / 1020, 0.55, 0.1, 0.1],
        rtol=1e-5,
    )
    policy = agent.policy(state.params | {"noise_scale": 0.5}, training=True)
    expected = np.clip(policy(batch.obs[0]) + np.array([0.45, -9]), -1 + 1e-6, 1)
    np.testing.assert_allclose(
        policy.step((), batch.obs[0], np.array([0.9, -18]))[1], expected, atol=1e-6
    )


def test_pad_adapts_its_shared_layers_after_each_step_and_starts_each_episode_afresh():
    agent, state, batch = setup("pad")
    frozen, adaptive = agent.variants(state.params).values()
    step = jax.jit(lambda carry, obs: adaptive.step(carry, obs, None))
    carry, first = step(adaptive.init(KEY), batch.obs[0])
    np.testing.assert_allclose(first, frozen(batch.obs[0]), atol=1e-6)
    carry, second = step(carry, batch.obs[1])
    assert np.abs(second - frozen(batch.obs[1])).max() > 1e-4
    np.testing.assert_allclose(
        second, adaptive.head(adaptive.given(carry).features(batch.obs[1])), atol=1e-5
    )
    moved = {
        k: np.abs(v - state.params["encoder"][k]).max()
        for k, v in adaptive.given(carry).params["encoder"].items()
    }
    assert moved["kernel0"] == pytest.approx(1e-3, rel=0.01) and moved["kernel1"] == 0


def test_a_users_encoder_starts_from_a_run_frozen_or_fine_tuned(smoke_run):
    trained = jaxgap.load_policy(smoke_run.folder).params["encoder"]
    for name, freeze in (("drqv2", True), ("curl", True), ("drq", False)):
        sizes = {"image_size": 24, "crop_size": 24} if name == "curl" else {}
        agent, _, batch = setup(
            name, encoder_weights=str(smoke_run.folder), freeze_encoder=freeze, **sizes
        )
        state = agent.init(KEY)
        chex.assert_trees_all_equal(state.params["encoder"], trained)
        after = jax.jit(agent.update)(state, batch, KEY, 0)[0].params["encoder"]
        assert np.array_equal(after["kernel0"], trained["kernel0"]) == freeze
    with pytest.raises(jaxgap.JaxgapError, match="do not fit"):
        setup("drq", encoder="drqv2", encoder_weights=str(smoke_run.folder))


def test_bfloat16_stays_close_to_float32():
    losses = []
    for precision in ("float32", "bfloat16"):
        agent, state, batch = setup("svea", precision=precision)
        after, metrics = jax.jit(agent.update)(state, batch, KEY, 0)
        chex.assert_trees_all_equal_dtypes(state, after)
        losses.append(float(metrics["critic_loss"]))
    assert losses[0] != losses[1] and losses[1] == pytest.approx(losses[0], rel=0.05)


@pytest.mark.parametrize("per_frame", [0, 1, 2])
@pytest.mark.parametrize("second", [Layer(5, 3, 2), Layer(5, 4, 2), Layer(17, 4, 2)])
def test_the_matmul_convolution_equals_the_plain_one(second, per_frame):
    plain = ConvEncoder((Layer(4, 4, 4), second, Layer(3, 2, 1)), per_frame=per_frame)
    images = jax.random.uniform(KEY, (2, 34, 39, 9))
    params = jax.tree.map(
        lambda x: x + 0.01 * np.arange(x.shape[-1]), jax.jit(plain.init)(KEY, images)
    )
    chex.assert_trees_all_close(
        *(jax.jit(plain.clone(as_matmul=m).apply)(params, images) for m in (True, False)),
        atol=1e-5,
        rtol=1e-5,
    )


def test_the_reference_networks_are_dmcgbs():
    agent = jaxgap.make_agent("drq", jaxgap.make("walker-walk"))
    params = jax.eval_shape(agent.init, KEY).params
    assert len(params["encoder"]) == 22
    assert params["actor"]["projection"]["linear"]["kernel"].shape == (14_112, 100)
    assert params["critic"]["q1"]["hidden0"]["kernel"].shape == (106, 1024)
    kernel = agent.networks.encoder.init(KEY, np.zeros((1, 84, 84, 9)))["params"]["kernel3"]
    np.testing.assert_allclose(kernel[1, 1].T @ kernel[1, 1], 2 * np.eye(32), atol=1e-5)
    assert np.count_nonzero(kernel) == np.count_nonzero(kernel[1, 1])


def test_an_environment_that_differs_from_what_is_expected_is_refused():
    with pytest.raises(jaxgap.JaxgapError, match="image_size=100"):
        jaxgap.make_agent("rad", jaxgap.make("walker-walk"))
    agent, state, batch = setup("rad")
    policy = agent.policy(state.params)
    chex.assert_trees_all_close(
        policy(batch.obs[0]),
        agent.act(state, batch.obs[0]),
        policy.head(policy.features(batch.obs[0])),
    )
    for env, cause in [
        (jaxgap.make("finger-spin", 24), "image_size=29"),
        (jaxgap.make("finger-spin", 29, 4), "action_repeat=2"),
        (jaxgap.make("reacher-easy", 29, 2), "is for finger-spin"),
    ]:
        with pytest.raises(jaxgap.JaxgapError, match=cause):
            jaxgap.evaluate(policy, env)


def test_the_other_published_networks_have_their_published_sizes():
    def shapes(name):
        return build.from_settings(resolve(agent=name), 6).shapes().params

    assert shapes("drqv2")["actor"]["projection"]["linear"]["kernel"].shape == (39_200, 50)
    assert shapes("pieg")["neck"]["linear"]["kernel"].shape == (61_952, 1024)
    assert [shapes("simgrl")["encoder"][f"kernel{i}"].shape[2:] for i in (0, 2, 3, 10)] == [
        (3, 16),
        (16, 16),
        (48, 32),
        (32, 32),
    ]
    assert len(shapes("pad")["auxiliary"]["tail"]) == 6
    assert shapes("sgqn")["auxiliary"]["linear"]["kernel"].shape == (106, 32 * 21 * 21)
