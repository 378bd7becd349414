"""PPO and its methods: targets and losses against NumPy, and each method's defining property."""

import contextlib
import functools

import discrete_reference as ref
import jax
import numpy as np
import pytest
from batches import discrete_batch, random_batch, random_state
from scipy import special, stats

import jaxgap
from jaxgap import augment
from jaxgap.agents import Targets, advantages, build
from jaxgap.agents.methods import paada
from jaxgap.agents.ppo_policy import through_lens
from jaxgap.core.settings import resolve
from jaxgap.nets.distributions import Categorical
from jaxgap.nets.encoders import Hook
from jaxgap.nets.impala import Impala
from jaxgap.training.rollouts import RolloutTrainer

jaxgap.register("augmentation", "inverted", lambda key, images: 1 - augment.to_float(images))
KEY = jax.random.key(0)


class Bench:
    def __init__(self, name, task="toy-catch", **settings):
        resolved, rng = (
            resolve(agent=name, task=task, preset="smoke", **settings),
            np.random.default_rng(0),
        )
        self.agent = build.from_settings(resolved, 3 if resolved.discrete else 2)
        self.state = random_state(rng, self.agent)
        batch = discrete_batch(rng, 2) if resolved.discrete else random_batch(rng, 24)
        # Ratios and values on both sides of their clipping, under advantages of both signs.
        old = [[-3, -0.1, -3, -0.1], [0, 1, -1, 0.3], [1, 2, -1, -0.5], rng.normal(size=4)]
        self.batch = batch._replace(targets=Targets(*np.float32(old)))
        self.context = self.agent.context(self.state, self.batch)
        self.p, self.obs = jax.tree.map(np.float64, self.state.params), batch.obs / 255

    def loss(self, params):
        return self.agent.main_loss(KEY, self.batch, self.context._replace(params=params))

    def metrics(self):
        return jax.device_get(jax.jit(self.agent.update)(self.state, self.batch, KEY, 1)[1])

    def expected(self, obs=None, action=None, old=None):
        logits, value = ref.policy_and_value(self.p, self.obs if obs is None else obs)
        chosen = (self.batch.action if action is None else action).argmax(1)
        log_prob = special.log_softmax(logits, 1)[np.arange(4), chosen]
        entropy = stats.entropy(special.softmax(logits, 1), axis=1)
        return ref.ppo_loss(log_prob, entropy, value, old or self.batch.targets)


bench = functools.cache(Bench)


def random_rollout(seed, steps=40, envs=3):
    rng = np.random.default_rng(seed)
    valid, terminated = np.ones((steps, envs), bool), np.zeros((steps, envs), bool)
    for t in range(steps):  # An episode's end, a time limit, or a lost life that ends no episode.
        kind = np.where(valid[t], rng.choice(4, envs, p=(0.7, 0.1, 0.1, 0.1)), 0)
        terminated[t], valid[t + 1 : t + 2] = kind % 2 == 1, (kind == 0) | (kind == 3)
    numbers = np.float32(rng.normal(size=(3, steps + 1, envs)))
    return advantages.Rollout(numbers[0, 1:], numbers[1], numbers[2, 1:] * valid, terminated, valid)


@pytest.mark.parametrize(("seed", "smoothing"), [(0, 0.95), (1, 1.0), (2, 0.0), (3, 0.5)])
def test_advantages_are_weighted_means_of_n_step_returns(seed, smoothing):
    r = random_rollout(seed)
    found = advantages.targets(r, 0.9, smoothing)
    columns = zip(r.reward.T, r.value.T, r.terminated.T, r.valid.T, strict=True)
    expected = np.transpose([ref.advantages(*own, 0.9, smoothing) for own in columns])
    np.testing.assert_allclose(found.advantage, expected, atol=1e-5)
    np.testing.assert_allclose(found.returns, expected + r.value[:-1], atol=1e-5)
    even = np.asarray(advantages.standardized(found.advantage, r.valid))
    np.testing.assert_allclose(even[r.valid], stats.zscore(expected[r.valid]), atol=1e-4)


def test_rewards_are_divided_by_the_deviation_of_all_discounted_sums_so_far():
    r, sums, seen, expected = random_rollout(4), np.zeros(3), [], []
    for reward, terminated, valid in zip(r.reward, r.terminated, r.valid, strict=True):
        sums = 0.9 * sums + reward
        seen += sums[valid].tolist()
        expected.append(np.clip(reward / np.std(seen), -10, 10))
        sums[terminated | ~valid] = 0
    scale, found = advantages.ReturnScale.fresh(3), []
    for part in (slice(15), slice(15, None)):
        scale, rewards = advantages.scaled(scale, jax.tree.map(lambda x, p=part: x[p], r), 0.9)
        found.append(rewards)
    np.testing.assert_allclose(np.concatenate(found), expected, rtol=1e-3)


def test_the_loss_matches_numpy_for_both_kinds_of_action():
    b = bench("ppo")
    assert float(jax.jit(b.loss)(b.state.params)) == pytest.approx(b.expected(), rel=1e-4)
    b = bench("ppo", "walker-walk")
    raw, value = ref.policy_and_value(b.p, b.obs)
    gaussian = stats.norm(np.tanh(raw), np.exp(b.p["actor"]["log_std"]))
    parts = gaussian.logpdf(b.batch.action).sum(1), gaussian.entropy().sum(1), value
    expected = ref.ppo_loss(*parts, b.batch.targets)
    assert float(jax.jit(b.loss)(b.state.params)) == pytest.approx(expected, rel=1e-4)


def test_gumbel_draws_from_normal_noise_have_the_stated_chances():
    chances, noise = np.float32([0.1, 0.0, 0.6, 0.3]), jax.random.normal(KEY, (40_000, 4))
    drawn = Categorical(jax.numpy.log(chances)).sample(noise).mean(0)
    np.testing.assert_allclose(drawn, chances, atol=0.01)


@contextlib.contextmanager
def filled(name, task="toy-catch", **settings):
    """A trainer with random weights after two rollouts, with episodes of five steps."""
    own = {"episode_frames": 5, "action_repeat": 1, "learning_rate": 0, "frame_stack": 2} | settings
    resolved = resolve(agent=name, task=task, preset="smoke", **own)
    env = jaxgap.envs.from_settings(resolved)
    trainer = RolloutTrainer(build.from_settings(resolved, env.action_size), env)
    state = trainer.start()
    drawn = random_state(np.random.default_rng(0), trainer.agent).params
    params = jax.device_put(drawn | {"draw": state.learner.params["draw"]})
    state = state._replace(learner=state.learner._replace(params=params))
    with contextlib.closing(trainer.collector):
        for _ in range(2 * resolved.rollout_steps):
            state, _ = trainer.round(state, None)
        yield trainer, state


@pytest.mark.parametrize(
    ("name", "task", "settings"),
    [
        ("ppo", "cartpole-balance", {}),
        ("randfm", "toy-catch", {}),
        ("dribo", "toy-catch", {"augmentation": "identity"}),
    ],
)
def test_the_ratio_is_one_until_the_weights_move(name, task, settings):
    with filled(name, task, **settings) as (_, state):
        sums, counts = jax.device_get(state.totals)
    assert counts["ratio_change"] == state.counters.updates == 12 and sums["ratio_change"] < 1e-4


def test_a_rollouts_targets_come_from_its_own_rows_and_no_reset_step_is_learned_from():
    with filled("ppo", scale_rewards=False, gae_lambda=0) as (trainer, state):
        _, lesson = trainer._finish(state.learner, state.replay, state.collector)
        plan, valid = np.asarray(trainer._plan(KEY, lesson)[1]), np.flatnonzero(lesson.valid)
        batch = jax.device_get(trainer._gather(state.replay, lesson, valid))
    assert len(valid) < 32 and all(set(epoch) == set(valid) for epoch in plan.reshape(3, -1))
    p = jax.tree.map(np.float64, jax.device_get(state.learner.params))
    now, then = (ref.policy_and_value(p, x / 255)[1] for x in (batch.obs, batch.next_obs))
    np.testing.assert_allclose(batch.targets.value, now, atol=1e-4)
    np.testing.assert_allclose(batch.targets.returns, batch.reward + 0.99 * then, atol=1e-4)


def test_rad_learns_from_augmented_images():
    b = bench("rad", augmentation="inverted")
    assert float(jax.jit(b.loss)(b.state.params)) == pytest.approx(b.expected(1 - b.obs), rel=1e-4)


def test_dracs_ratio_ignores_the_augmentation_and_its_own_loss_matches_numpy():
    b, same = (bench("drac", strong_augmentation=name) for name in ("inverted", "identity"))
    (logits, value), (moved, moved_value) = (
        ref.policy_and_value(b.p, x) for x in (b.obs, 1 - b.obs)
    )
    kl = stats.entropy(special.softmax(logits, 1), special.softmax(moved, 1), axis=1)
    own = (kl + 0.5 * (value - moved_value) ** 2).mean()
    assert float(jax.jit(b.loss)(b.state.params)) == pytest.approx(
        b.expected() + 0.1 * own, rel=1e-4
    )
    found, plain = b.metrics(), same.metrics()
    assert (
        found["auxiliary_loss"] == pytest.approx(own, rel=1e-3) and plain["auxiliary_loss"] < 1e-6
    )
    assert found["ratio_change"] == pytest.approx(plain["ratio_change"], rel=1e-6)


def test_ucb_drac_credits_each_choice_with_the_next_rollouts_mean_return():
    with filled("ucb-drac", candidates="flip,shift", scale_rewards=False, ucb_weight=100) as (
        trainer,
        state,
    ):
        lesson = jax.device_get(trainer._finish(state.learner, state.replay, state.collector)[1])
    memory = jax.device_get(state.learner.memory["selector"])
    assert memory["tries"].tolist() == [1, 0] and memory["choice"] == 1
    assert memory["scores"][0, 0] == pytest.approx(
        lesson.targets.returns[lesson.valid].mean(), 1e-4
    )


def test_rl2_drac_favours_a_choice_that_scored_above_its_expectation():
    b = bench("rl2-drac", candidates="flip,shift")
    before = b.agent.selector.init(KEY)
    state, batch = (
        b.state._replace(memory={"selector": before}),
        b.batch._replace(score=np.float32(5)),
    )
    after = jax.jit(b.agent.update)(state, batch, KEY, 6)[0].memory["selector"]
    log_p = b.agent.selector.outputs(after["params"], before["inputs"])[1]
    assert log_p[before["choice"]] > np.log(0.5)


@pytest.mark.slow
def test_meta_dracs_gradient_matches_finite_differences():
    b = bench("meta-drac", learning_rate=0.3, auxiliary_weight=1)
    selector, feedback = b.agent.selector, b.agent.feedback(KEY, b.batch, b.context)
    kernel = 0.5 * selector.init(KEY)["kernel"]
    outer = jax.jit(jax.value_and_grad(lambda k: selector.outer_loss(k, feedback)))
    slope = outer(kernel)[1]
    size = float(np.linalg.norm(slope))
    ahead, behind = (outer(kernel + sign * 1e-3 * slope / size)[0] for sign in (1, -1))
    assert size > 0.01 and float(ahead - behind) / 2e-3 == pytest.approx(size, rel=0.1)


def test_randfm_matches_features_through_one_filter_and_averages_several_at_test_time():
    b = bench("randfm", acting_augmentation="inverted")
    expected = ((ref.hidden(b.p, 1 - b.obs) - ref.hidden(b.p, b.obs)) ** 2).mean()
    assert b.metrics()["auxiliary_loss"] == pytest.approx(expected, rel=1e-4)
    assert bench("randfm", acting_augmentation="flip:0").metrics()["auxiliary_loss"] < 1e-10

    b = bench("randfm", acting_draws=3)
    twice = np.repeat(b.batch.obs[:1], 2, 0)
    seen = np.array([through_lens("linear_conv@0.9", 0, draw, twice) for draw in range(3)])
    assert np.array_equal(seen[:, 0], seen[:, 1]) and not np.allclose(seen[0], seen[1])
    expected = special.softmax(ref.policy_and_value(b.p, seen[:, 0])[0], 1).mean(0)
    found = jax.jit(b.agent.policy(b.state.params).probabilities)(b.batch.obs[0])
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("weights", [(1, 1, 1, 1), (0.9, 0.2, 0.6, 0.4)])
def test_mixreg_blends_all_but_the_action(weights, monkeypatch):
    b, w, partner = Bench("mixreg"), np.float32(weights), np.array([1, 2, 3, 0])
    monkeypatch.setattr(augment, "mixreg", lambda *_: augment.Mixture(partner, w))
    obs = (w * b.obs.T + (1 - w) * b.obs[partner].T).T
    old = [w * x + (1 - w) * x[partner] for x in b.batch.targets]
    action = np.where(w[:, None] > 0.5, b.batch.action, b.batch.action[partner])
    assert float(jax.jit(b.loss)(b.state.params)) == pytest.approx(
        b.expected(obs, action, old), 1e-4
    )


@pytest.mark.parametrize("name", ["mixstyle", "clop"])
def test_a_feature_hook_changes_training_and_not_the_policy(name):
    b = bench(name, feature_augmentation=name)
    assert abs(float(jax.jit(b.loss)(b.state.params)) - b.expected()) > 1e-4
    found = jax.jit(jax.vmap(b.agent.policy(b.state.params).probabilities))(b.batch.obs)
    np.testing.assert_allclose(found, special.softmax(ref.policy_and_value(b.p, b.obs)[0], 1), 1e-4)


def test_clop_acts_in_training_rollouts():
    b = bench("clop", feature_augmentation="clop")
    policy, noise = b.agent.policy(b.state.params, training=True), jax.random.normal(KEY, (8, 3))
    step = jax.vmap(lambda z: policy.notes(policy.step(policy.init(KEY), b.batch.obs[0], z)[0]))
    assert np.ptp(jax.jit(step)(noise)[:, 1]) > 1e-3


def test_mixstyle_follows_impalas_first_two_stacks():
    s, seen = resolve(task="procgen-coinrun", agent="mixstyle"), []
    hook = Hook(s.feature_layer, lambda key, x: seen.append(x.shape[1:]) or x, KEY, s.feature_span)
    jax.eval_shape(lambda: Impala().init(KEY, np.zeros((1, 64, 64, 3)), hook))
    assert seen == [(32, 32, 16), (16, 16, 32)]


@pytest.mark.torch
def test_impala_matches_pytorch():
    torch = pytest.importorskip("torch", reason="needs PyTorch; .ci/full installs it")
    F, images = torch.nn.functional, np.float32(np.random.default_rng(0).random((2, 21, 21, 3)))
    found, variables = jax.jit(Impala().init_with_output)(KEY, images)

    def conv(name, x):
        kernel = torch.tensor(np.asarray(variables["params"][name]["kernel"]))
        return F.conv2d(x, kernel.permute(3, 2, 0, 1), padding=1)

    x = torch.tensor(images).permute(0, 3, 1, 2)
    for stack in ("stack1", "stack2", "stack3"):
        x = F.max_pool2d(conv(stack, x), 3, 2, 1)
        for block in "ab":
            x = x + conv(f"{stack}{block}2", conv(f"{stack}{block}1", x.relu()).relu())
    np.testing.assert_allclose(found, x.relu().permute(0, 2, 3, 1), atol=1e-4)


def test_paada_descends_its_objective_on_half_of_the_steps():
    b = bench("paada", rollout_steps=2, batch_size=2, adversarial_steps=1)
    assert paada.transform(KEY, b.batch, b.agent, b.state, 1) is b.batch
    after = jax.device_get(paada.transform(KEY, b.batch, b.agent, b.state, 2))
    changed, returns = abs(after.obs - b.obs).max((1, 2, 3)) > 1e-6, b.batch.targets.returns
    assert changed.tolist() in ([True, True, False, False], [False, False, True, True])

    def objective(x):
        logits, value = ref.policy_and_value(b.p, x)
        log_prob = (special.log_softmax(logits, 1) * b.batch.action).sum(1)
        return log_prob * (returns - value) + 0.01 * ((255 * (x - b.obs)) ** 2).sum((1, 2, 3))

    assert (objective(np.float64(after.obs)) < objective(b.obs))[changed].all()
    value = np.where(changed, ref.policy_and_value(b.p, after.obs)[1], b.batch.targets.value)
    np.testing.assert_allclose(after.targets.advantage, returns - value, atol=1e-5)
    kept = [(x.action, x.reward, x.targets.returns) for x in (after, b.batch)]
    assert all(map(np.array_equal, *kept))
