"""Paired evaluation, Lipschitz constants and bounds on pixel agents."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxgap
from jaxgap.measure import derivatives, play
from jaxgap.measure.intervals import mean_interval
from jaxgap.nets import certify
from jaxgap.report import figures


@pytest.fixture(scope="module")
def env():
    return jaxgap.make("walker-walk", 24, episode_frames=80)


@pytest.fixture(scope="module")
def policy(smoke_run):
    return jaxgap.load_policy(smoke_run.folder)


class Nothing(jaxgap.Shift):
    def appearance(self, draw, appearance, t):
        return appearance

    def pixels(self, draw, frame, t):
        return frame + jnp.uint8(0)


def test_a_shift_that_changes_nothing_gives_exactly_zero_over_a_chaotic_episode(policy):
    results = jaxgap.evaluate(
        policy, jaxgap.make("walker-walk", 24), [Nothing(), "clean", "gain:1"], 2
    )
    assert list(results) == ["clean", "Nothing", "gain:1"]
    for found in results.values():
        assert all(
            row.value == 0 for row in found.rows if "gap" in row.metric or "deviation" in row.metric
        )
    assert results["Nothing"].find("changes_no_pixel") and not results["gain:1"].find(
        "changes_no_pixel"
    )


def test_a_sky_video_on_reacher_is_flagged():
    blind = jaxgap.jax_policy(lambda obs: jnp.full(2, 0.1))
    env = jaxgap.make("reacher-easy", 24, episode_frames=40)
    results = jaxgap.bounds(blind, env, ["synth_video_easy", "synth_video_hard"], 2)
    assert "changes no pixel" in results["synth_video_easy"].assets
    assert "changes no pixel" not in results["synth_video_hard"].assets
    assert "sparse reward is not Lipschitz" in results["clean"].notes[-1]
    assert [name for name, _, _ in results["synth_video_hard"].bounds()] == ["paired", "secant"]


def test_evaluate_agrees_with_rollout_and_with_deviations_taken_by_hand():
    env = jaxgap.make("cartpole-balance", 24, episode_frames=40)  # Walker would amplify rounding.
    agent = jaxgap.make_agent("drq", env, "smoke")
    policy = agent.policy(agent.init(jax.random.key(0)).params)
    test = env.with_shift("synth_video_hard")
    found = jaxgap.evaluate(policy, env, ["synth_video_hard"], 2, seed=3)["synth_video_hard"]
    noise = jax.vmap(env.sample_noise)(play.evaluation_keys(3, 2), jnp.arange(2))
    run = jax.jit(jax.vmap(lambda e, n: jaxgap.rollout(e, policy, n, keep_frames=True), (None, 0)))
    clean, shifted = run(env, noise), run(test, noise)
    # Two compilations of the renderer may round a few pixels differently, by a few levels.
    np.testing.assert_allclose(
        found.episodes["gap"], clean.total_reward - shifted.total_reward, atol=0.03
    )
    np.testing.assert_allclose(
        found.episodes["return_discounted"], shifted.discounted_return(0.99), atol=1e-3
    )
    # The frames that are saved are the ones that the policy saw.
    assert (
        np.mean(found.arrays["worst_test"] == shifted.frames[int(found.arrays["worst_episode"])])
        > 0.99
    )

    for at, episode in (("clean", clean), ("test", shifted)):
        states = jax.tree.map(lambda x: x[1, :-1], episode.states)
        views = [np.asarray(jax.vmap(e.render)(states)) for e in (env, test)]
        stacks = [
            np.concatenate([v[[0, 0, 0, 1, 2]], v[[0, 0, 1, 2, 3]], v], axis=-1) for v in views
        ]
        for column, fn in (
            ("policy_deviation", policy),
            ("representation_deviation_projection", policy.features),
        ):
            expected = np.linalg.norm(
                jax.vmap(fn)(stacks[0]) - jax.vmap(fn)(stacks[1]), axis=1
            ).mean()
            assert found.episodes[f"{column}_at_{at}"][1] == pytest.approx(expected, rel=1e-2)
    stats = [
        found.get("policy_deviation", at="test", stat=stat).value
        for stat in ("mean", "mean_square", "max")
    ]
    assert stats[0] ** 2 <= stats[1] <= stats[2] ** 2
    stacks = np.concatenate(
        [clean.frames[:, [0, 0, 0, 1, 2]], clean.frames[:, [0, 0, 1, 2, 3]], clean.frames], axis=-1
    )
    spread = np.var(np.float64(jax.vmap(policy.features)(np.concatenate(stacks))), axis=0).sum()
    moved = found.get(
        "representation_deviation", level="projection", at="clean", stat="mean_square"
    ).value
    assert found.get("relative_deviation", level="projection").value == pytest.approx(
        (moved / 2 / spread) ** 0.5, rel=0.02
    )


def test_a_padded_last_batch_adds_no_episodes():
    few, many = (
        jaxgap.evaluate("linear-regulator", shifts="offset:0.1", episodes=n)["offset:0.1"]
        for n in (100, 130)
    )
    assert many["gap"].n == 130 and len(set(many.episodes["return"])) == 130
    np.testing.assert_array_equal(few.episodes["return"], many.episodes["return"][:100])


def test_scattered_seeds_get_a_wide_interval_and_one_seed_gets_none():
    value, lo, hi, n = mean_interval([24, 29, 910, 949, 950])
    assert (value, n) == (572.4, 5) and hi - value == pytest.approx(
        2.776445 * 498.60 / 5**0.5, rel=1e-3
    )
    assert np.isnan(mean_interval([3.0]).lo)


def test_a_sample_of_the_training_draws_leaves_the_theorems_n_whole(smoke_run, monkeypatch):
    monkeypatch.setattr("jaxgap.measure.theorems._REPLAYED", 4)
    found = jaxgap.bounds(smoke_run.folder, shifts="synth_color_hard", episodes=2)
    sampled, whole = (results["synth_color_hard"] for results in (found, smoke_run.results))
    assert sampled["gap_training"][-2:] == (4, "estimated")
    assert whole["gap_training"][-2:] == (6, "measured")
    assert sampled["rademacher"][4::3] == whole["rademacher"][4::3]  # The value and n.


def test_a_pixel_agents_bounds_hold_and_its_tiers_are_ordered(smoke_run):
    clean = smoke_run.results["clean"]
    for name in ("L_enc", "L_pi1", "L_pi2", "L_policy"):
        measured, estimated, certified = (
            clean.get(name, tier=tier).value for tier in ("measured", "estimated", "certified")
        )
        assert 0 < measured <= certified and 0 < estimated <= certified
    assert clean["return_discounted_training"].n == 6
    for found in list(smoke_run.results.values())[1:]:
        gaps = found.episodes["gap_discounted"]
        np.testing.assert_allclose(found.arrays["hybrid_terms"].sum(0), gaps, atol=1e-9)
        assert all(
            (abs(gaps) <= found.episodes[f"bound_{name}"] + 1e-6).all()
            for name in ("paired", "secant")
        )
        tiers = {name: row.tier for name, row, _ in found.bounds()}
        assert tiers == dict.fromkeys(("paired", "secant"), "measured") | {
            f"theorem{i}": "estimated" for i in range(1, 6)
        }
        assert found["uniform_deviation"].value == pytest.approx(
            found["return_range"].value
        )  # m > n
    factors = {
        shift: {r.metric.split("_")[1] for r in f.rows if r.metric.startswith("factor")}
        for shift, f in smoke_run.results.items()
    }
    assert factors["synth_color_hard"] == {"sky", "floor", "body", "all"}
    assert factors["synth_video_hard"] == {"sky", "floor", "all"}


def test_hybrid_terms_are_zero_before_a_shift_that_starts_midway(env, policy):
    found = jaxgap.bounds(policy, env, ["synth_video_hard@10"], 2)["synth_video_hard@10"]
    terms = found.arrays["hybrid_terms"]
    assert not terms[:6].any() and terms[6].all()
    np.testing.assert_allclose(terms.sum(0), found.episodes["gap_discounted"], atol=1e-9)


def test_a_steady_loss_is_drawn_as_level_bars():
    results = jaxgap.bounds("linear-regulator", shifts="reward:-0.01", episodes=2, gamma=0.9)
    found = results["reward:-0.01"]
    terms = found.arrays["hybrid_undiscounted_terms"]
    np.testing.assert_allclose(terms.sum(0), found.episodes["gap"], atol=1e-9)
    heights = [bar.get_height() for bar in figures.hybrid(results).axes[0].patches]
    np.testing.assert_allclose(heights, [0] + [10 * 0.01] * 10, atol=1e-5)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_reward_that_is_not_a_number_breaks_its_episode(value):
    class Spoiled(jaxgap.Shift):
        def reward(self, draw, reward):
            return reward + value

    results = jaxgap.bounds("linear-regulator", shifts=[Spoiled()], episodes=2)
    found = results["Spoiled"]
    assert found["broken_episodes"].value == 2 and found["return"].value == 0
    assert "2 of 2 episodes ended in NaN" in found.notes[0]
    assert found["bound_paired"].value == pytest.approx(found["return_range"].value)
    assert not found.find("bound_theorem2") and not found.find("nan_action_episodes")
    assert not results["clean"].find("broken_episodes")


@pytest.mark.filterwarnings("error:Explicitly requested dtype")
def test_a_policy_that_crops_takes_a_numpy_stack_without_a_warning():
    agent = jaxgap.make_agent("soda", jaxgap.make("cartpole-balance", 29), "smoke")
    policy = agent.policy(agent.init(jax.random.key(0)).params)
    obs = np.random.default_rng(0).integers(0, 256, (29, 29, 9), np.uint8)
    np.testing.assert_allclose(policy(obs), policy(jnp.asarray(obs)), atol=1e-5)


def test_each_terms_size_is_measured_from_the_rollouts(env, policy):
    results = jaxgap.bounds(policy, env, ["init:0.2+reward:0.05", "mass:1.5"], 2)
    both, heavy = results["init:0.2+reward:0.05"], results["mass:1.5"]
    chex.assert_trees_all_close(
        [both[n].value for n in ("epsilon", "epsilon_r", "zeta", "rho")],
        [0.2, 0.2, 0, 0],
        atol=1e-5,
    )
    assert heavy["zeta"].value > 0.1 and heavy["epsilon"].value == heavy["rho"].value == 0
    assert both.find("bound_theorem5") and not both.find("bound_theorem4")


def test_the_matrix_free_norm_is_the_largest_singular_value(policy):
    obs = np.random.default_rng(0).uniform(0, 255, (24, 24, 9)).astype(np.float32)
    noise = np.zeros(6, np.float32)
    policy = policy.replace(training=None)
    in_pixels = jax.jacrev(policy)(obs).reshape(6, -1)
    in_params = np.hstack(
        [
            x.reshape(6, -1)
            for x in jax.tree.leaves(
                jax.jacrev(lambda p: policy.replace(params=p)(obs))(policy.params)
            )
        ]
    )
    for jacobian, flag in ((in_pixels, False), (in_params, True)):
        assert derivatives.spectral_norm(
            derivatives.action, policy, obs, noise, flag
        ) == pytest.approx(np.linalg.norm(jacobian, 2), rel=0.02)
    expected = 255 * np.linalg.norm(
        np.moveaxis(in_pixels.reshape(6, 24, 24, 9), 0, 2).reshape(24, 24, -1), axis=-1
    )
    np.testing.assert_allclose(
        derivatives.sensitivity_map(policy, obs, noise), expected, rtol=1e-3, atol=1e-7
    )


@pytest.mark.parametrize(
    ("size", "stride", "side"), [(3, 1, 7), (3, 2, 8), (3, 2, 9), (4, 4, 10), (5, 2, 9), (2, 3, 8)]
)
def test_the_convolution_certificate_is_sound_and_close(size, stride, side):
    for seed in range(5):
        kernel = np.random.default_rng(seed).normal(seed % 2, 1, (size, size, 2, 3))
        basis = np.eye(side * side * 2).reshape(-1, side, side, 2)
        windows = np.lib.stride_tricks.sliding_window_view(basis, (size, size), axis=(1, 2))[
            :, ::stride, ::stride
        ]
        exact = np.linalg.norm(
            np.einsum("bhwcij,ijco->bhwo", windows, kernel).reshape(len(basis), -1), 2
        )
        assert exact <= certify.conv_norm(kernel, stride, side) <= 1.35 * exact


@pytest.mark.parametrize(
    ("encoder", "size"),
    [("small", 24), ("drqv2", 24), ("dmcgb", 48), ("simgrl-small", 24), ("student", 24)],
)
def test_certificates_hold_even_where_layer_norm_is_steepest(encoder, size):
    name = "student" if encoder == "student" else "drq"  # Its hidden layers have LayerNorm too.
    agent = jaxgap.make_agent(name, jaxgap.make("walker-walk", size), "smoke", encoder=encoder)
    policy, noise = agent.policy(agent.init(jax.random.key(0)).params), np.zeros(6, np.float32)
    proven, on_ball = policy.certified_constants(), policy.certified_constants(radius=100.0)
    # Just off the encoder's zero, the features have almost no variance.
    level = 255 * policy.networks.encoder.offset
    obs = level + np.random.default_rng(0).uniform(0, 1e-3, (size, size, 9)).astype(np.float32)
    steep = 255 * derivatives.spectral_norm(derivatives.representation, policy, obs, noise)
    assert 1 < steep <= proven["L_enc"] <= on_ball["L_enc"]
    assert (
        derivatives.spectral_norm(derivatives.action, policy, obs, noise, True)
        <= proven["L_pi2"]
        <= on_ball["L_pi2"]
    )
    assert np.linalg.norm(jax.jacrev(policy.head)(policy.features(obs)), 2) <= proven["L_pi1"]
