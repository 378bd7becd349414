"""The survey's methods: each loss against NumPy, and the property that defines the method."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import reference as ref
import survey_reference as survey
from batches import random_batch, random_state, random_windows
from scipy import ndimage

import jaxgap
from jaxgap import augment
from jaxgap.agents import build, recurrent
from jaxgap.agents.descent import flat, replaced
from jaxgap.agents.methods import apt, cclf, cpc, dribo, m_curl, mlr, playvirtual, sac_ae, sim, tlda
from jaxgap.core.settings import resolve
from jaxgap.nets.parts import info_nce

jaxgap.register("augmentation", "negative", lambda key, images: 1 - images)
KEY, FRAMES = jax.random.key(0), 50_000
FIXED = {
    "augmentation": "identity",
    "strong_augmentation": "negative",
    "image_size": 24,
    "crop_size": 0,
}
CODE, FEATURES = {"encoder", "critic", "auxiliary"}, {"encoder", "auxiliary"}
# What each auxiliary loss must reach.
LOSSES = dict.fromkeys(
    ["sac-ae", "cclf", "ccfdm", "cody", "spr", "playvirtual", "mlr", "m-curl"], CODE
)
LOSSES |= dict.fromkeys(["sim", "atc", "cpc", "st-dim", "apt"], FEATURES)
LOSSES |= dict.fromkeys(["secant", "steady"], {"encoder", "actor"})
LOSSES |= {"dribo": FEATURES | {"neck"}}
LOSSES |= dict.fromkeys(["vai", "gan-translation"], {"adapter", "auxiliary"})


class Bench:
    """An agent with random weights and a random batch, 50,000 frames into a run."""

    def __init__(self, name, **settings):
        resolved = resolve(agent=name, preset="smoke", task="finger-spin", **FIXED | settings)
        self.agent, rng = build.from_settings(resolved, 2), np.random.default_rng(0)

        self.state = random_state(rng, self.agent)
        self.batch = random_batch(rng, 24)._replace(
            sequences=random_windows(rng, 24, resolved.sequence_length, resolved.frame_stack),
            data=rng.integers(0, 256, (2, 5, 24, 24, 3), dtype=np.uint8),
        )
        self.context = self.agent.context(self.state, self.batch)._replace(frames=FRAMES)
        if "auxiliary" in self.state.target:
            self.context = self.context._replace(
                target=replaced(self.state.params, self.state.target["auxiliary"])
            )
        doubles = jax.tree.map(np.float64, (self.context.params, self.context.target))
        self.case = survey.Case(*doubles, self.batch, KEY, FRAMES)

    def views(self, batch=None):
        return self.agent.method.views(KEY, batch or self.batch, self.context)

    def loss(self, params, batch):
        context = self.context._replace(params=params)
        return self.agent.method.auxiliary.loss(KEY, batch, self.views(batch), context)

    def reward(self, **changes):
        change = self.agent.method.reward.change
        return jax.jit(
            lambda: change(KEY, self.batch, self.views(), self.context._replace(**changes))
        )()

    def moved(self, step=20, **due):
        """The groups of parameters that one update changes, and the state after it."""
        due = self.agent.due(step)._replace(**due)
        after, _ = jax.jit(self.agent.update, static_argnums=4)(
            self.state, self.batch, KEY, step, due
        )
        return changed(self.state.params, after.params), after


bench = functools.cache(Bench)


def changed(before, after):
    return {
        path.split(".")[0]
        for path, x in flat(before).items()
        if not np.array_equal(x, flat(after)[path])
    }


@pytest.mark.parametrize("name", LOSSES)
def test_an_auxiliary_loss_matches_numpy_and_ignores_steps_past_an_episodes_end(name):
    own = {"atc": {"sequence_length": 3}, "vai": {"mask_threshold": 0.03}}
    own["steady"] = {"encoder": "small", "penalise_encoder": True}
    b = bench(name, **own.get(name, {}))
    w, first_key, drawn = b.batch.sequences, jax.random.split(KEY, 3)[0], ()
    if name == "mlr":
        drawn = [mlr.cube_mask(first_key, w.obs.shape, 4)]
    elif name == "steady":
        drawn = [jax.random.normal(KEY, (len(b.batch.obs), b.agent.settings.feature_size))]
    elif name == "m-curl":
        drawn = m_curl.corrupt(first_key, w.obs, b.batch.obs)
    expected = getattr(survey, name.replace("-", "_"))(b.case, *map(np.asarray, drawn))
    loss = jax.jit(jax.value_and_grad(b.loss))
    value, grads = loss(b.state.params, b.batch)
    assert float(value) == pytest.approx(expected, rel=2e-4)
    assert changed(grads, jax.tree.map(np.zeros_like, grads)) == LOSSES[name]
    assert all(np.isfinite(g).all() for g in jax.tree.leaves(grads))

    other = w._replace(
        obs=np.where(w.valid[..., None, None, None], w.obs, 255 - w.obs),
        action=np.where(w.valid[:, 1:, None], w.action, -w.action),
    )
    assert loss(b.state.params, b.batch._replace(sequences=other))[0] == value


def test_steadys_loss_moves_the_actor_alone():
    assert bench("steady").moved(critic=False, actor=False, auxiliary=True)[0] == {"actor"}


def test_sac_aes_actor_leaves_the_convolutions_alone():
    b, nothing = bench("sac-ae"), {"critic": False, "actor": False, "auxiliary": False}
    assert b.moved(**nothing | {"actor": True})[0] == {"actor", "log_temperature"}
    assert b.moved(**nothing | {"critic": True})[0] == {"encoder", "critic"}


def test_a_latent_augmentation_of_zero_strength_gives_the_plain_reconstruction():
    b = bench("sac-ae")
    plain = np.clip(survey.decode(b.case.p, ref.code(b.case.p, b.case.obs)) + 0.5, 0, 1)
    np.testing.assert_allclose(sac_ae.redrawn(b.context, KEY, b.batch.obs), plain, atol=1e-4)
    for setting in ("latent_noise", "latent_interpolation"):
        _, strong = bench("sac-ae", **{setting: 1.0}).views().critic
        assert strong.weight == 0.5 and np.abs(strong.images - plain).max() > 1e-3


def test_tlda_scores_blurred_spots_and_keeps_the_sensitive_pixels_bit_for_bit():
    b = bench("tlda", saliency_stride=7)
    obs, scores = b.case.obs, np.zeros((4, 4, 4))

    def blur(x):
        return ndimage.gaussian_filter(x, 3, mode="constant", radius=6, axes=(1, 2))

    for i, j in np.ndindex(4, 4):
        squares = ((np.indices((24, 24)).T - [2.5 + 6 * j, 2.5 + 6 * i]) ** 2).sum(-1)
        spot = np.exp(-squares / (2 * 5**2))[..., None]
        seen = (1 - spot) * obs + spot * blur(obs) / blur(np.ones_like(obs))
        scores[:, i, j] = 0.5 * (
            (survey.raw_actor(b.case.p, seen) - survey.raw_actor(b.case.p, obs)) ** 2
        ).sum(1)
    expected = ndimage.zoom(scores, (1, 6, 6), order=1, mode="nearest", grid_mode=True)
    images = augment.to_float(b.batch.obs)
    np.testing.assert_allclose(tlda.sensitivity(b.context, images), expected, rtol=5e-3, atol=1e-8)
    mixed, relative = (
        np.asarray(b.views().critic[1].images),
        expected / expected.mean((1, 2), keepdims=True),
    )
    np.testing.assert_array_equal(mixed[relative > 1.01], images[relative > 1.01])
    np.testing.assert_array_equal(mixed[relative < 0.99], 1 - images[relative < 0.99])


def test_sims_loss_is_zero_for_identical_whitened_embeddings():
    white = np.linalg.qr(np.random.default_rng(0).normal(size=(16, 4)))[0] * 4
    assert sim.redundancy(white, white) < 1e-10 < 1 < sim.redundancy(white, white[:, ::-1])


@pytest.mark.parametrize("name", ["sim", "ccfdm", "cclf"])
def test_the_bonus_follows_the_error_stays_below_a_fifth_of_the_largest_reward_and_decays(name):
    b = bench(name)
    c, next_obs = b.case, b.batch.next_obs / 255
    if name == "sim":
        error = (np.subtract(*survey.embeddings(c, next_obs)) ** 2).mean(1)
    elif name == "ccfdm":
        error = np.linalg.norm(
            survey.forward_model(c, ref.code(c.target, c.obs)) - ref.code(c.target, next_obs),
            axis=1,
        )
    else:
        logits = (
            ref.code(c.p, x) @ c.own["similarity"]["W"] @ ref.code(c.target, x).T
            for x in (c.obs, next_obs)
        )
        error = 1 - np.mean([np.exp(-survey.nce_rows(x)) for x in logits], axis=0)
    for frames, largest, decay in ((0, 0.0, 1), (FRAMES, 3.0, np.exp(-1))):
        reward, memory = b.reward(frames=frames, memory={"reward": largest, "error": 0.0})
        largest = max(largest, b.batch.reward.max())
        np.testing.assert_allclose(
            reward - b.batch.reward, 0.2 * decay * largest * error / error.max(), rtol=1e-3
        )
        chex.assert_trees_all_close(memory, {"reward": largest, "error": error.max()}, rtol=1e-3)


def test_cclf_takes_the_view_least_likely_to_be_matched():
    b = bench("cclf", augmentation="shift")
    c, crops = (
        b.case,
        [np.asarray(b.context.weak(key, b.batch.obs)) for key in jax.random.split(KEY, 5)],
    )
    queries = ref.code(c.p, crops[0] / 255) @ c.own["similarity"]["W"]
    p = np.exp([-survey.nce_rows(queries @ ref.code(c.target, x / 255).T) for x in crops[1:]])
    first, second = cclf.hardest_pair(KEY, b.batch.obs, b.context)
    np.testing.assert_array_equal(second.images, np.array(crops[1:])[p.argmin(0), np.arange(4)])
    np.testing.assert_allclose([first.weight, second.weight], [p.min(0), 1 - p.min(0)], rtol=1e-4)
    views = b.views()
    new = cclf.priority(b.batch._replace(priority=np.float32([1, 0.5, 0, 1])), views)
    np.testing.assert_allclose(new, 0.99 * np.array([1, 0.5, 0, 1]) + 0.01 * views.notes, rtol=1e-5)


@pytest.mark.slow
def test_secants_student_starts_as_the_expert_which_then_stays():
    b = bench("secant", strong_augmentation="identity", stage_frames=100)
    groups, b.state = b.moved(step=20)
    assert groups == {"encoder", "critic", "actor", "log_temperature"}
    expert = b.state.target["auxiliary"]
    b.context = b.context._replace(target=replaced(b.state.params, expert))
    assert b.loss(b.state.params, b.batch) == 0
    b.state = b.state._replace(params=b.state.params | {"actor": b.case.p["actor"]})
    groups, after = b.moved(step=100)
    assert groups == {"encoder", "actor"}
    chex.assert_trees_all_equal(after.target["auxiliary"], expert)


def fitted(loss, params, steps, rate):
    adam = optax.adam(rate)

    @jax.jit
    def step(params, memory, index):
        updates, memory = adam.update(jax.grad(loss)(params, index), memory)
        return optax.apply_updates(params, updates), memory

    memory = adam.init(params)
    for index in range(steps):
        params, memory = step(params, memory, index)
    return params


@pytest.mark.slow
def test_once_fitted_codys_loss_rises_when_actions_are_shuffled():
    b = bench("cody")
    w = b.batch.sequences
    same_start = w._replace(obs=np.stack([w.obs[[0] * 4, 0], w.obs[:, 1]], axis=1))
    batch, shuffled = (
        b.batch._replace(sequences=same_start._replace(action=a))
        for a in (w.action, w.action[::-1])
    )
    params = fitted(lambda p, _: b.loss(p, batch), b.state.params, 200, 1e-2)
    assert jax.jit(b.loss)(params, shuffled) > 2 * jax.jit(b.loss)(params, batch)


def test_exactly_inverse_models_return_the_starting_code(monkeypatch):
    def model(context, name, code, action):
        """Scales and then adds, so that the order of the actions matters."""
        forward = code * (1 + action[..., :1] / 4) + action[..., 1:] / 20
        backward = (code - action[..., 1:] / 20) / (1 + action[..., :1] / 4)
        return jnp.arctanh(forward if name == "dynamics" else backward)

    monkeypatch.setattr(playvirtual.spr, "head", model)
    code, actions = np.float32([[0.1, -0.2]]), jax.random.uniform(KEY, (1, 5, 2), minval=-1)
    np.testing.assert_allclose(
        playvirtual.cycle(bench("playvirtual").context, code, actions), code, atol=1e-5
    )


def test_mlr_masks_half_of_the_cubes_whole():
    cubes = np.asarray(mlr.cube_mask(KEY, (3, 16, 100, 100), 8)).reshape(3, 2, 8, 10, 10, 10, 10)
    np.testing.assert_array_equal(cubes.all((2, 4, 6)), cubes.any((2, 4, 6)))
    assert cubes.reshape(3, -1).mean(1).tolist() == [0.5] * 3 and len(np.unique(cubes, axis=0)) == 3


def test_m_curl_asks_only_about_the_steps_that_it_selects():
    obs, others = np.full((200, 100, 1, 1, 3), 7, np.uint8), np.full((2, 1, 1, 3), 9, np.uint8)
    result, selected = map(np.asarray, m_curl.corrupt(KEY, obs, others))
    assert (result[~selected] == 7).all() and selected.mean() == pytest.approx(0.25, abs=0.01)
    np.testing.assert_allclose(
        [(result[selected] == x).mean() for x in (0, 9, 7)], [0.8, 0.1, 0.1], atol=0.02
    )


def test_cpcs_summary_ignores_later_frames():
    b = bench("cpc")
    obs = b.batch.sequences.obs
    other = np.concatenate([obs[:, :3], 255 - obs[:, 3:]], axis=1)
    first, second = (jax.jit(lambda x: cpc.summaries(b.context, x)[1])(x) for x in (obs, other))
    assert np.array_equal(first[:3], second[:3]) and (first[3] != second[3]).all()


def test_dribo_acts_on_the_state_that_it_learns_from():
    b = bench("dribo")
    w, policy = b.batch.sequences, b.agent.policy(b.state.params)
    carry, actions, states, step = policy.init(KEY), [], [], jax.jit(policy.step)
    for obs in w.obs[0]:
        carry, action = step(carry, obs, None)
        actions.append(action)
        states.append(policy.given(carry).features(obs, "neck"))
    taken = np.array(actions)[None, :-1]
    expected = survey.beliefs(b.case.p, b.case.clips[:1], taken, np.zeros((1, len(actions), 30)))[
        0
    ][0]
    np.testing.assert_allclose(states, expected, atol=1e-4)
    history = recurrent.History(w.obs[:1], taken)
    for view, steps in ((history, expected[:-1]), (history._replace(later=True), expected[1:])):
        np.testing.assert_allclose(b.agent.networks.encode(b.state.params, view), steps, atol=1e-4)
    same = b.agent.networks.beliefs(b.state.params, history)
    np.testing.assert_allclose(
        dribo.divergence(*[same._replace(prior=same.posterior)] * 2), 0, atol=1e-5
    )
    assert b.views().critic[0].weight.reshape(4, -1)[-1, 1:].tolist() == [0] * (len(actions) - 2)


def test_no_gradient_of_rl_reaches_atcs_encoder():
    b = bench("atc")
    assert b.moved(auxiliary=False)[0] == {"critic", "actor", "log_temperature"}


@pytest.mark.slow
def test_pretraining_acts_uniformly_and_ignores_rewards_until_its_stage_ends():
    b = bench("st-dim", stage_frames=100)
    groups, after = b.moved(step=20)
    b.batch = b.batch._replace(reward=-b.batch.reward)
    chex.assert_trees_all_equal(after, b.moved(step=20)[1])
    assert groups == {"encoder", "auxiliary"} and b.moved(step=40)[0] == {
        "critic",
        "actor",
        "log_temperature",
    }
    assert [b.agent.explores(steps) for steps in (49, 50)] == [True, False]
    traced = jax.jit(b.agent.update)(b.state, b.batch, KEY, 20)
    assert changed(b.state.params, traced[0].params) == groups and np.isnan(
        traced[1]["critic_loss"]
    )


def test_constant_features_give_st_dim_twice_the_log_of_the_batch_size():
    b = bench("st-dim")
    w = b.batch.sequences
    value = b.loss(b.state.params, b.batch._replace(sequences=w._replace(obs=0 * w.obs)))
    assert float(value) == pytest.approx(2 * np.log(4)) == 2 * float(info_nce(np.zeros((4, 4))))


@pytest.mark.slow
def test_apt_pays_an_outlier_most_and_only_while_pretraining():
    points = np.random.default_rng(0).normal(size=(40, 3)) + 20 * (np.arange(40) == 7)[:, None]
    nearest = np.sort(np.linalg.norm(points[:, None] - points, axis=-1))[:, 1:13]
    np.testing.assert_allclose(apt.novelty(points), np.log(1 + nearest.mean(1)), rtol=1e-5)
    assert apt.novelty(points).argmax() == 7
    b = bench("apt")
    latents = ref.project(b.case.own["trunk"], ref.encode(b.case.p, b.batch.next_obs / 255))
    np.testing.assert_allclose(b.reward(first_stage=True)[0], apt.novelty(latents), rtol=1e-4)
    np.testing.assert_array_equal(b.reward(first_stage=False)[0], b.batch.reward)


def test_under_a_fixed_mask_the_background_cannot_move_vais_action():
    b = bench("vai")
    up = jax.tree.map(np.zeros_like, b.state.params["adapter"]["up"])
    up["cell"]["bias"] = np.float32([9, 9, -9, -9] * 4)  # The left half of each cell is foreground.
    policy = b.agent.policy(b.state.params | {"adapter": b.state.params["adapter"] | {"up": up}})
    foreground, (obs, other) = (np.arange(24) % 4 < 2)[:, None], b.batch.obs[:2]
    np.testing.assert_array_equal(policy(obs), policy(np.where(foreground, obs, other)))
    assert not np.array_equal(policy(obs), policy(np.where(foreground, other, obs)))


@pytest.mark.slow
def test_the_translator_undoes_a_colour_swap_and_leaves_the_policy_alone():
    b, rng = bench("gan-translation", decoder_channels=16), np.random.default_rng(0)

    def pictures(count):
        """Orange blocks on dark blue."""
        blocks = (rng.random((count, 3, 3, 1)) < 0.3).repeat(8, 1).repeat(8, 2)
        return np.uint8(np.where(blocks, [220, 140, 60], [30, 60, 100]))

    batch = b.batch._replace(data=np.stack([pictures(64), pictures(64)[..., ::-1]]))
    state, due = jax.jit(b.agent.init)(KEY), b.agent.due(21)._replace(critic=False)
    update, after = jax.jit(b.agent.update, static_argnums=4), state
    for key in jax.random.split(KEY, 600):
        after, _ = update(after, batch, key, 21, due)
    assert changed(state.params, after.params) == {"adapter", "auxiliary"}
    clean = np.float32(pictures(8) / 255)
    translator = b.agent.variants(after.params)["adapted"].networks.adapter
    restored = translator.apply({"params": after.params["adapter"]}, clean[..., ::-1])
    assert np.abs(restored - clean).mean() < 0.1 * np.abs(clean[..., ::-1] - clean).mean()


def test_state_sac_is_sac_on_the_tasks_sensors():
    env = jaxgap.make("reacher-easy", 24)
    agent = jaxgap.make_agent("state-sac", env, "reference", feature_size=8, hidden_size=16)
    state = env.init(env.sample_init(KEY))
    target = state.fields["geom_pos"][env.world.model.geom("target").id]
    sensors = env.observe(state, "sensors")
    np.testing.assert_allclose(
        sensors, np.r_[np.sin(state.qpos), np.cos(state.qpos), state.qvel, target], atol=1e-6
    )
    learner, rng = jax.jit(agent.init)(KEY), np.random.default_rng(0)
    obs, next_obs = np.float32(rng.normal(size=(2, 4, len(sensors))))
    batch = random_batch(rng, 1)._replace(obs=obs, next_obs=next_obs)
    p = jax.tree.map(np.float64, learner.params)
    action, log_prob = ref.sample(p, next_obs, jax.random.split(KEY, 4)[1], 0)
    y = batch.reward + batch.discount * (ref.q_values(p, next_obs, action).min(0) - 0.1 * log_prob)
    expected = ((ref.q_values(p, obs, batch.action) - y) ** 2).mean(1).sum()
    assert float(jax.jit(agent.update)(learner, batch, KEY, 0)[1]["critic_loss"]) == pytest.approx(
        expected, rel=1e-3
    )
    walker = jaxgap.make("walker-walk", 24)
    here = walker.init(walker.sample_init(KEY))
    np.testing.assert_array_equal(
        *(walker.observe(s, "sensors") for s in (here, here.replace(qpos=here.qpos.at[1].add(5))))
    )


def critic_loss(b):
    return float(jax.jit(b.agent.update)(b.state, b.batch, KEY, 1)[1]["critic_loss"])


def test_mixreg_fits_blended_images_to_blended_targets():
    b = bench("sac", mixreg=1.0)
    mixture = jax.device_get(augment.mixreg(jaxgap.core.runtime.stream(KEY, "mixreg"), 4, 1.0))
    y = np.asarray(
        b.agent.td_target(b.state, b.batch, b.views().target, jax.random.split(KEY, 4)[1])
    )
    w, j, p = mixture.weight, mixture.partner, b.case.p
    obs = (w * b.case.obs.T + (1 - w) * b.case.obs[j].T).T
    action = np.where(w[:, None] >= 0.5, b.batch.action, b.batch.action[j])
    errors = ref.q_values(p, ref.encode(p, obs), action) - (w * y + (1 - w) * y[j])
    assert critic_loss(b) == pytest.approx((errors**2).mean(1).sum(), rel=1e-4)


def test_a_feature_augmentation_reaches_the_critics_loss_at_its_layer_and_never_the_policy():
    jaxgap.register("augmentation", "double", lambda key, maps: 2 * maps)
    plain = bench("sac")
    y = np.asarray(
        plain.agent.td_target(
            plain.state, plain.batch, plain.views().target, jax.random.split(KEY, 4)[1]
        )
    )
    p, first = plain.case.p, ref.first_layer(plain.case.p, plain.case.obs)
    for layer, (inner, outer) in enumerate([(1, 2), (2, 1)]):
        b = bench("sac", feature_augmentation="double", feature_layer=layer)
        features = outer * ref.relu(ref.convolve(p["encoder"], 1, inner * first, 2)).reshape(4, -1)
        expected = ((ref.q_values(p, features, b.batch.action) - y) ** 2).mean(1).sum()
        assert critic_loss(b) == pytest.approx(expected, rel=1e-4)
        np.testing.assert_array_equal(*(x.agent.act(x.state, b.batch.obs[0]) for x in (b, plain)))


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("ccfdm", {"n_step": 3}, "needs n_step=1"),
        ("spr", {"sequence_batch_size": 0}, "Set sequence_batch_size"),
        ("drq", {"stage_frames": 10}, "no auxiliary loss"),
        ("curl", {"strong_augmentation": "overlay"}, "would ignore"),
        ("drq", {"feature_layer": 3}, "at most 2"),
        ("drq", {"augmentation": "cutout:2"}, "between 0 and 1"),
        ("drq", {"translate_size": 30}, "needs augmentation=translate"),
        ("drq", {"augmentation": "selected", "candidates": "flip,selected"}, "is not one"),
        ("state-sac", {"augmentation": "shift"}, "observes no images"),
        ("gan-translation", {"target_shift": "clean"}, "needs a test domain"),
    ],
)
def test_settings_that_a_method_cannot_take_are_refused(name, settings, cause, tmp_path):
    with pytest.raises(jaxgap.JaxgapError, match=cause):
        jaxgap.train("walker-walk", name, tmp_path / "run", preset="smoke", shifts=[], **settings)
    assert not (tmp_path / "run").exists()
