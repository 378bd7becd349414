"""DQN and its methods: targets and losses against NumPy, and each method's defining property."""

import functools
import json

import discrete_reference as ref
import jax
import numpy as np
import pytest
import reference
import survey_reference as survey
from batches import discrete_batch, random_state
from PIL import Image
from scipy import ndimage, special

import jaxgap
from jaxgap.agents import annotations, build, dqn
from jaxgap.agents.descent import flat
from jaxgap.agents.methods import expand, m_curl, mlr, playvirtual, sgi
from jaxgap.core.settings import resolve
from jaxgap.nets.dqn import Noisy
from jaxgap.training import replay

KEY, FRAMES = jax.random.key(0), 25_000


class Bench:
    def __init__(self, name, **settings):
        own = {"augmentation": "identity", "noisy": 0} | settings
        resolved, rng = (
            resolve(agent=name, task="toy-catch", preset="smoke", **own),
            np.random.default_rng(0),
        )
        self.agent = build.from_settings(resolved, 3)
        self.state = random_state(rng, self.agent)
        self.batch = discrete_batch(rng, resolved.sequence_length)._replace(
            priority=np.float32([1, 2, 0.5, 4])
        )
        self.context = self.agent.context(self.state, self.batch)._replace(frames=FRAMES)
        doubles = jax.tree.map(np.float64, (self.context.params, self.context.target))
        self.case = survey.Case(*doubles, self.batch, KEY, FRAMES)

    def own_loss(self, params, batch, first_stage=False):
        context = self.context._replace(params=params, first_stage=first_stage)
        views = self.agent.method.views(KEY, batch, context)
        return self.agent.method.auxiliary.loss(KEY, batch, views, context)

    def update(self, step, batch=None):
        update = jax.jit(self.agent.update, static_argnums=4)
        return jax.device_get(
            update(self.state, batch or self.batch, KEY, step, self.agent.due(step))
        )


bench = functools.cache(Bench)


@pytest.mark.parametrize("seed", range(4))
def test_the_projection_is_bellemares_and_conserves_probability(seed):
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.ones(51), 6)
    rewards, discounts = [0, 0.4, 30, -30, *rng.normal(size=2)], [1, 0, 0.9, 0.9, *rng.random(2)]
    values = np.array(rewards)[:, None] + np.outer(discounts, ref.SUPPORT)
    found = dqn.projected(*map(np.float32, (chances, values, ref.SUPPORT)))
    np.testing.assert_allclose(found, list(map(ref.projected, chances, values)), atol=1e-5)
    np.testing.assert_allclose(found.sum(1), 1, atol=1e-5)


@pytest.mark.parametrize("name", ["dqn", "rainbow"])
def test_the_loss_its_weights_and_the_priorities_match_numpy(name):
    b = bench(name)
    errors = ref.td_errors(b.case.p, jax.tree.map(np.float64, b.context.bootstrap), b.batch)
    chance = b.batch.priority / b.batch.priority.sum()
    weights = (4 * chance) ** -(0.4 + 0.6 * FRAMES / 100_000) if name == "rainbow" else np.ones(4)
    found = jax.jit(lambda: b.agent.main_loss(KEY, b.batch, b.context))()
    assert float(found) == pytest.approx((weights / weights.max() * errors).mean(), rel=1e-4)
    metrics = b.update(21)[1]
    assert ("priority" in metrics) == (name == "rainbow")
    np.testing.assert_allclose(metrics.get("priority", errors**0.5), errors**0.5, rtol=1e-4)


@pytest.mark.parametrize("name", ["dqn", "rainbow"])
def test_no_gradient_flows_through_the_target(name):
    b = bench(name)
    views = b.agent.method.views(KEY, b.batch, b.context).target
    slope = jax.grad(
        lambda p: b.agent.td_target(KEY, b.batch, views, b.context._replace(params=p))[0, 0]
    )
    assert not any(x.any() for x in jax.tree.leaves(jax.jit(slope)(b.state.params)))


def test_the_target_network_is_copied_once_a_period():
    b = bench("rainbow")
    (kept, _), (copied, _) = b.update(23), b.update(24)
    for path, old in flat(b.state.target).items():
        assert np.array_equal(flat(kept.target)[path], old)
        assert np.array_equal(flat(copied.target)[path], flat(copied.params)[path])


def test_the_policy_is_epsilon_greedy_on_a_falling_schedule():
    b = bench("dqn", evaluation_epsilon=0.3, updates_per_step=1, warmup_steps=1600)
    assert [float(b.agent.epsilon(s)) for s in (1600, 4100, 9000)] == pytest.approx([1, 0.55, 0.1])
    found = jax.vmap(b.agent.policy(b.state.params).probabilities)(b.batch.obs)
    best = ref.q_values(b.case.p, b.case.obs).argmax(1)
    np.testing.assert_allclose(found, 0.1 + 0.7 * np.eye(3)[best], atol=1e-6)


def test_a_noisy_layer_has_the_variance_of_factorised_noise():
    layer, x = Noisy(2, 0.5), np.float32([1, -2, 0, 2])
    params = layer.init(KEY, x)
    drawn = jax.vmap(lambda key: layer.apply(params, x, key))(jax.random.split(KEY, 40_000))
    size = np.sqrt(2 / np.pi)  # The variance of sign(z) sqrt(|z|).
    np.testing.assert_allclose(drawn.var(0), 0.25**2 * size * (9 * size + 1), rtol=0.05)
    np.testing.assert_allclose(drawn.mean(0), layer.apply(params, x), atol=0.02)


def lives_replay():
    """One episode of nine steps, whose reward is its step, with a life lost at the fourth."""
    rows = [
        replay.Row(
            np.full((1, 1, 1, 1), t, np.uint8),
            np.float32([[t]]),
            np.float32([t]),
            np.int32([t]),
            np.array([t == 4]),
        )
        for t in range(10)
    ]
    return functools.reduce(replay.add, rows, replay.empty(rows[0], 12, prioritized=True)), rows


def test_returns_and_goals_stop_at_a_lost_life():
    buffer, _ = lives_replay()
    batch = jax.device_get(replay.sample(buffer, KEY, 200, 1, 3, 0.5))
    found = set(zip(batch.action[:, 0], batch.reward, batch.discount, strict=True))
    assert {(1, 2.75, 0.125), (2, 4.5, 0), (3, 5, 0), (4, 4, 0), (5, 9.75, 0.125)} < found
    w = jax.device_get(replay.sample_sequences(buffer, KEY, 500, 1, 2, 0.5, goal_steps=3))
    pairs = set(zip(w.obs[:, 0].ravel(), w.goal.ravel(), strict=True))
    assert pairs == {(t, min(t + k, 4 if t < 4 else 9)) for t in range(9) for k in (1, 2, 3)}


def test_transitions_are_drawn_by_priority_and_a_new_one_has_the_largest():
    buffer, rows = lives_replay()
    buffer = buffer._replace(priority=buffer.priority.at[2].set(6.0))
    buffer = replay.add(
        replay.grown(buffer, 3), rows[9]._replace(action=np.float32([[10]]), t=np.int32([10]))
    )
    drawn = replay.sample(buffer, KEY, 20_000, 1, 1, 0.5).action[:, 0].astype(int)
    np.testing.assert_allclose(np.bincount(drawn) / 1000, [0, 1, 6, *[1] * 7, 6], atol=0.2)


def adat(c):
    logits = (
        reference.code(c.p, c.obs) @ c.own["similarity"]["W"] @ reference.code(c.target, c.obs).T
    )
    chosen = c.batch.action.argmax(1)
    return -np.mean(
        [
            row[chosen == a].mean()
            for row, a in zip(special.log_softmax(logits, 1), chosen, strict=True)
        ]
    )


@pytest.mark.parametrize(
    "name", ["curl", "cclf", "adat", "m-curl", "mlr", "spr", "playvirtual", "sgi"]
)
def test_an_auxiliary_loss_matches_numpy_and_ignores_steps_past_an_episodes_end(name):
    b, keys = bench(name), jax.random.split(KEY)
    c, w, first_key = b.case, b.batch.sequences, jax.random.split(KEY, 3)[0]
    expected = {
        "curl": lambda: survey.nce(
            c.own, reference.code(c.p, c.obs), reference.code(c.target, c.obs)
        ),
        "cclf": lambda: survey.cclf(c),
        "adat": lambda: adat(c),
        "m-curl": lambda: survey.m_curl(
            c, *map(np.asarray, m_curl.corrupt(first_key, w.obs, b.batch.obs))
        ),
        "mlr": lambda: survey.mlr(c, np.asarray(mlr.cube_mask(first_key, w.obs.shape, 4, 7))),
        "spr": lambda: ref.spr(c),
        "playvirtual": lambda: ref.playvirtual(
            c, np.asarray(playvirtual.virtual_actions(keys[1], w.action, True))
        ),
        "sgi": lambda: ref.sgi(
            c,
            np.asarray(
                sgi.goals(
                    jax.random.split(keys[1])[0], ref.latent(c.target, w.goal / 255).reshape(4, -1)
                )
            ),
        ),
    }[name]()
    loss = jax.jit(jax.value_and_grad(functools.partial(b.own_loss, first_stage=True)))
    value, grads = loss(b.state.params, b.batch)
    assert float(value) == pytest.approx(expected, rel=3e-4)
    assert grads["encoder"]["kernel0"].any() and all(
        np.isfinite(g).all() for g in flat(grads).values()
    )
    other = w._replace(obs=np.where(w.valid[..., None, None, None], w.obs, 255 - w.obs))
    assert loss(b.state.params, b.batch._replace(sequences=other))[0] == value


def test_sprs_loss_is_added_five_times():
    b = bench("spr", prioritized=False, atoms=1)
    p, total = b.case.p, float(jax.jit(lambda: b.agent.main_loss(KEY, b.batch, b.context))())
    q, later = (
        ref.q_outputs(p, ref.latent(p, x / 255).reshape(4, -1))[..., 0]
        for x in (b.batch.obs, b.batch.next_obs)
    )
    errors = b.batch.reward + b.batch.discount * later.max(1) - (q * b.batch.action).sum(1)
    assert total == pytest.approx(special.huber(1, errors).mean() + 5 * ref.spr(b.case), rel=2e-4)


def test_with_distinct_actions_adat_is_infonce():
    b = bench("adat")
    codes = (reference.code(p, b.case.obs[:3]) for p in b.case[:2])
    found = jax.jit(b.own_loss)(b.state.params, b.batch.part(slice(3)))
    assert float(found) == pytest.approx(survey.nce(b.case.own["similarity"], *codes), rel=2e-4)


def test_cclf_keeps_its_own_priorities_and_bonus_on_rainbow():
    b = bench("cclf")
    curiosity = b.agent.method.views(KEY, b.batch, b.context).notes
    metrics = b.update(21)[1]
    np.testing.assert_allclose(
        metrics["priority"], 0.99 * b.batch.priority + 0.01 * curiosity, 1e-4
    )
    assert 0 < metrics["reward_change"] <= 0.2 * b.batch.reward.max()


def test_sgi_pretrains_without_rewards_and_then_slows_its_encoder():
    b, w = bench("sgi", stage_frames=100, adam_epsilon=1e-12), bench("sgi").batch.sequences
    other = b.batch._replace(reward=b.batch.reward + 5, sequences=w._replace(reward=w.reward + 5))
    (first, metrics), (second, _) = b.update(21), b.update(21, other)
    assert all(jax.tree.leaves(jax.tree.map(np.array_equal, first, second))) and "q" not in metrics
    # Adam's first step moves each weight by its rate.
    for state, shares in ((first, (1, 1, 0)), (b.update(100)[0], (0.3, 0.3, 1))):
        paths = "encoder.kernel1", "critic.first.mean.kernel", "critic.value.mean.kernel"
        moved = [abs(flat(state.params)[p] - flat(b.state.params)[p]).max() for p in paths]
        np.testing.assert_allclose(moved, 3e-4 * np.array(shares), rtol=1e-2)


@pytest.fixture
def feedback(tmp_path):
    """Writes lines of annotations beside a frame twice the agent's size, and reads them."""
    frame = np.random.default_rng(0).integers(0, 256, (24, 24, 3), np.uint8)
    Image.fromarray(frame.repeat(2, 0).repeat(2, 1)).save(tmp_path / "é 1.png")
    line = {"frames": ["é 1.png"], "action": 2, "feedback": "Good", "boxes": [[8, 4, 21, 12]]}

    def read(*changes, prefix="", end="\n"):
        text = prefix + "".join(json.dumps(line | c, ensure_ascii=False) + end for c in changes)
        (tmp_path / "f.jsonl").write_bytes(text.encode())
        own = {"preset": "smoke", "annotations": tmp_path / "f.jsonl"}
        return annotations.read(resolve(task="toy-catch", agent="expand", **own))

    return frame, read


def test_annotations_are_read_as_users_save_them(feedback):
    frame, read = feedback
    notes = read({}, {"feedback": "bad", "boxes": []}, prefix="\ufeff", end="\r\n\r\n")
    assert np.array_equal(notes.obs[0], frame) and notes.good.tolist() == [True, False]
    assert notes.salient[0, 2:6, 4:11].all() and notes.salient.sum((1, 2)).tolist() == [28, 576]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"action": 3}, "from 0 to 2"),
        ({"feedback": "god"}, "Did you mean good"),
        ({"frames": ["gone.png"]}, "gone.png"),
        ({"frames": "é 1.png"}, "must list 1"),
        ({"boxes": [8, 4, 21, 12]}, "left, top, right, bottom"),
        ({"boxes": [[60, 60, 70, 70]]}, "outside the 48 by 48"),
    ],
)
def test_a_wrong_annotation_is_named_by_its_line(feedback, change, cause):
    with pytest.raises(jaxgap.JaxgapError, match=f"line 2: .*{cause}"):
        feedback[1]({}, change)


@pytest.mark.parametrize("verdict", ["good", "bad"])
def test_expand_blurs_only_outside_the_boxes_and_its_loss_matches_numpy(feedback, verdict):
    b, notes = bench("expand"), feedback[1]({"feedback": verdict})
    obs, salient = notes.obs.repeat(4, 0), notes.salient[0]
    changed = np.asarray(expand.perturbed(jax.random.split(KEY)[1], obs, salient[None]))
    assert np.array_equal(changed[:, salient], np.asarray(jaxgap.augment.to_float(obs))[:, salient])
    blurs = [
        ndimage.gaussian_filter(obs[0] / 255, s, axes=(0, 1), radius=int(2 * s))[8:-4, 4:-4]
        for s in (24 * 2 / 84, 24 * 5 / 84)
    ]
    assert all(any(np.allclose(x[8:-4, 4:-4], y, atol=1e-5) for y in blurs) for x in changed)
    q = np.array([ref.q_values(b.case.p, x) for x in (obs / 255, changed)])
    lead = (q[..., 2] - q[..., :2].max(-1)) * (1 if verdict == "good" else -1)
    expected = np.maximum(0.05 - lead, 0).mean(1).sum() + 0.1 * ((q[0] - q[1]) ** 2).mean()
    found = jax.jit(b.own_loss)(b.state.params, b.batch._replace(data=notes))
    assert float(found) == pytest.approx(expected, rel=1e-3)
