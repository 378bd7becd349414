"""Selectors alone against scripted scores, and inside both learners."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from batches import random_batch

import jaxgap
from jaxgap.agents import selectors
from jaxgap.agents.selectors import Feedback

KEY = jax.random.key(0)


def play(selector, scores, periods):
    learn = jax.jit(
        lambda state, key: selector.learn(state, key, Feedback(jnp.array(scores)[state["choice"]]))
    )
    state, choices = selector.init(KEY), []
    for key in jax.random.split(KEY, periods):
        choices.append(int(state["choice"]))
        state = learn(state, key)
    return state, choices


def test_ucb_follows_its_formula_and_the_best_arm_comes_to_dominate():
    scores, seen, expected = [0.01, 0.0, 0.03, 0.02], [[], [], [], []], []
    for t in range(1, 301):
        bounds = [
            np.mean(own[-10:] or 0) + 0.1 * np.sqrt(np.log(t) / (1 + len(own))) for own in seen
        ]
        expected.append(arm := int(np.argmax(bounds)))
        seen[arm].append(scores[arm])
    choices = play(selectors.Ucb(4), scores, 300)[1]
    assert choices == expected and set(choices) == {0, 1, 2, 3}
    assert np.mean(np.equal(choices[150:], 2)) > 0.5


def test_rl2s_rewarded_arm_gains_probability():
    selector = selectors.Rl2(4)
    start = selector.init(KEY)
    np.testing.assert_allclose(np.exp(selector.outputs(start["params"], start["inputs"])[1]), 0.25)
    state, _ = play(selector, [0.0, 0.0, 1.0, 0.0], 1000)
    assert np.exp(selector.outputs(state["params"], state["inputs"])[1])[2] > 0.6


def test_a_schedule_runs_through_its_candidates_and_stays():
    assert play(selectors.Schedule(3), [0.0] * 3, 5)[1] == [0, 1, 2, 2, 2]


def make(name, **settings):
    agent = jaxgap.make_agent(name, jaxgap.make("finger-spin", 24), "smoke", **settings)
    return agent, jax.jit(agent.init)(KEY), random_batch(np.random.default_rng(0), 24)


def test_the_meta_gradient_is_that_of_finite_differences():
    rng = np.random.default_rng(0)
    images, weights = np.float32(rng.random((4, 5, 5, 3))), np.float32(rng.normal(0, 0.1, 75))

    def loss(w, x):
        return (jnp.tanh(x.reshape(len(x), -1) @ w) ** 2).mean()

    feedback = Feedback(
        0.0,
        weights,
        lambda w, change: loss(w, change(KEY, images[:3])),
        lambda w: loss(w, images[3:]),
        0.05,
    )
    selector = selectors.Meta(1)
    state, outer = selector.init(KEY), jax.jit(lambda kernel: selector.outer_loss(kernel, feedback))
    gradient = np.asarray(jax.grad(outer)(state["kernel"]))
    for direction in np.float32(rng.normal(size=(3, 3, 3, 3, 3))):
        difference = (
            outer(state["kernel"] + 2e-3 * direction) - outer(state["kernel"] - 2e-3 * direction)
        ) / 4e-3
        assert abs(difference) > 1e-3 and (gradient * direction).sum() == pytest.approx(
            float(difference), rel=0.02
        )
    assert outer(selector.learn(state, KEY, feedback)["kernel"]) < outer(state["kernel"])


@pytest.mark.parametrize("name", ["svea", "drqv2"])
def test_a_learner_uses_the_selected_augmentation_and_reports_to_the_selector(name):
    slot = "strong_augmentation" if name == "svea" else "augmentation"
    own = {"augmentation": "identity", "candidates": "identity,flip:1", "selector_every": 30} | {
        slot: "selected"
    }
    agent, state, batch = make(name, selector="schedule", **own)
    update = jax.jit(agent.update)
    for step, expected in ((29, batch.obs), (30, batch.obs[:, ::-1])):
        state, metrics = update(state, batch, KEY, step)
        seen = agent.method.views(KEY, batch, agent.context(state, batch)).critic[-1].images
        np.testing.assert_allclose(jaxgap.augment.to_float(seen), expected / 255, atol=1e-6)
    assert (metrics["selected_identity"], metrics["selected_flip:1"]) == (0, 1)

    agent, state, batch = make(name, selector="meta", **own)
    after = jax.jit(agent.update)(state, batch, KEY, 30)[0]
    change = np.abs(after.memory["selector"]["kernel"] - state.memory["selector"]["kernel"])
    assert change.max() == pytest.approx(1e-3, rel=0.05)
