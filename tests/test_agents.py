"""The SAC learner against NumPy in float64, and what each method may touch."""

import chex
import jax
import numpy as np
import pytest

import jaxgap
from jaxgap.agents import Batch, View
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
    obs, next_obs = rng.integers(0, 256, (2, 4, size, size, 9), dtype=np.uint8)
    batch = Batch(
        obs,
        np.float32(rng.uniform(-1, 1, (4, 2))),
        np.float32(rng.random(4)),
        np.float32([0.99, 0, 0.97, 0.99]),
        next_obs,
    )
    return agent, state._replace(params=params, target=target), batch


def convolve(x, kernel, stride):
    windows = np.lib.stride_tricks.sliding_window_view(x, kernel.shape[:2], axis=(1, 2))
    return np.einsum("bhwcij,ijco->bhwo", windows[:, ::stride, ::stride], kernel)


def encode(p, images):
    x = images / 255 - 0.5
    for index, stride in enumerate((4, 2)):
        x = np.maximum(convolve(x, p[f"kernel{index}"], stride) + p[f"bias{index}"], 0)
    return x.reshape(len(x), -1)


def dense(p, x):
    return x @ p["kernel"] + p["bias"]


def project(p, x):
    x = dense(p["linear"], x)
    x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    return np.tanh(x * p["norm"]["scale"] + p["norm"]["bias"])


def mlp(p, x):
    return dense(
        p["output"], np.maximum(dense(p["hidden1"], np.maximum(dense(p["hidden0"], x), 0)), 0)
    )


def q_values(p, images, action):
    x = np.hstack([project(p["critic"]["projection"], encode(p["encoder"], images)), action])
    return np.stack([mlp(p["critic"][head], x)[:, 0] for head in ("q1", "q2")])


def act(p, images, key):
    from scipy.stats import norm

    mean, raw = np.split(
        mlp(p["actor"]["mlp"], project(p["actor"]["projection"], encode(p["encoder"], images))),
        2,
        axis=1,
    )
    std = np.exp(-10 + 6 * (np.tanh(raw) + 1))
    before = mean + std * np.asarray(jax.random.normal(jax.random.fold_in(key, 0), mean.shape))
    action = np.tanh(before)
    return action, (norm.logpdf(before, mean, std) - np.log(1 - action**2 + 1e-6)).sum(1)


def in_float64(tree):
    return jax.tree.map(lambda x: np.asarray(x, np.float64), tree)


def test_an_update_matches_numpy():
    agent, state, batch = setup()
    after, metrics = jax.jit(agent.update)(state, batch, KEY, 0)
    _, target_key, actor_key = jax.random.split(KEY, 3)
    p, old_target, new = in_float64((state.params, state.target, after.params))
    alpha = np.exp(p["log_temperature"])

    action, log_prob = act(p, batch.next_obs, target_key)
    y = batch.reward + batch.discount * (
        q_values(old_target, batch.next_obs, action).min(0) - alpha * log_prob
    )
    errors = q_values(p, batch.obs, batch.action) - y
    np.testing.assert_allclose(metrics["critic_loss"], (errors**2).mean(1).sum(), rtol=1e-4)
    # Adam's first step is the learning rate, against the gradient's sign.
    moved = new["critic"]["q1"]["output"]["bias"] - p["critic"]["q1"]["output"]["bias"]
    np.testing.assert_allclose(moved, -1e-3 * np.sign(errors[0].mean()), rtol=1e-3)

    # The actor sees the convolutions and the critic after their step.
    stepped = p | {"encoder": new["encoder"], "critic": new["critic"]}
    action, log_prob = act(stepped, batch.obs, actor_key)
    expected = (alpha * log_prob - q_values(stepped, batch.obs, action).min(0)).mean()
    np.testing.assert_allclose(metrics["actor_loss"], expected, rtol=1e-4)
    np.testing.assert_allclose(
        new["log_temperature"] - p["log_temperature"],
        -1e-4 * np.sign(2 - log_prob.mean()),
        rtol=1e-2,
    )

    for pick, tau in [
        (lambda t: t["encoder"], 0.05),
        (lambda t: t["critic"]["projection"], 0.05),
        (lambda t: t["critic"]["q2"], 0.01),
    ]:
        mixed = jax.tree.map(
            lambda a, b, tau=tau: (1 - tau) * a + tau * b, pick(old_target), pick(new)
        )
        chex.assert_trees_all_close(pick(after.target), mixed, atol=1e-6)


@pytest.mark.parametrize("name", ["sac", "rad", "drq", "svea"])
def test_only_the_critic_trains_the_convolutions_and_the_rest_waits_for_even_steps(name):
    agent, state, batch = setup(name)
    update = jax.jit(agent.update)
    (odd, skipped), (even, _) = (update(state, batch, KEY, step) for step in (1, 2))

    def changed(a, b):
        return {key for key in a if not jax.tree.all(jax.tree.map(np.array_equal, a[key], b[key]))}

    assert changed(state.params, odd.params) == {"encoder", "critic"}
    assert changed(odd.params, even.params) == {"actor", "log_temperature"}
    assert not changed(state.target, odd.target) and np.isnan(skipped["actor_loss"])
    chex.assert_tree_all_finite(even)


def test_sveas_strong_augmentation_reaches_only_half_of_the_critics_loss():
    jaxgap.register("augmentation", "negative", lambda key, images: 1 - images)
    agent, state, batch = setup("svea", strong_augmentation="negative")
    views, others = (a.method.views(KEY, batch, a.settings) for a in (agent, setup("svea")[0]))
    chex.assert_trees_all_equal((views.target, views.actor), (others.target, others.actor))
    target, seen = (
        agent.td_target(state, batch, views.target, KEY),
        np.asarray(views.actor[0].images),
    )
    expected = sum(
        0.5 * ((q_values(in_float64(state.params), x, batch.action) - target) ** 2).mean(1).sum()
        for x in (seen, 255 - seen)
    )
    np.testing.assert_allclose(
        agent.critic_loss(state.params, views.critic, batch.action, target)[0], expected, rtol=1e-4
    )
    assert not np.array_equal(seen, batch.obs) and not np.array_equal(
        views.target[0].images, batch.next_obs
    )
    assert isinstance(views.critic[1], View)


def test_bfloat16_stays_close_to_float32():
    losses = []
    for precision in ("float32", "bfloat16"):
        agent, state, batch = setup("svea", precision=precision)
        after, metrics = jax.jit(agent.update)(state, batch, KEY, 0)
        chex.assert_trees_all_equal_dtypes(state, after)
        losses.append(float(metrics["critic_loss"]))
    assert losses[0] != losses[1] and losses[1] == pytest.approx(losses[0], rel=0.05)


def test_the_matmul_convolution_equals_the_plain_one():
    layers, images = (
        (Layer(4, 4, 4), Layer(5, 3, 2), Layer(3, 2, 1)),
        jax.random.uniform(KEY, (2, 30, 30, 9)),
    )
    params = ConvEncoder(layers).init(KEY, images)
    chex.assert_trees_all_close(
        *(ConvEncoder(layers, as_matmul=m).apply(params, images) for m in (True, False)), atol=1e-5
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
