"""The whole measuring pipeline on environments whose answers are known exactly."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from systems import LINEAR, System, case

import jaxgap
from jaxgap.envs.gumbel import GumbelWorld, TablePolicy
from jaxgap.envs.linear import LinearPolicy, LinearWorld


class Sinusoidal(LinearWorld):
    """The reference cases' disturbance, in place of a random one."""

    def move(self, state, action, disturbance):
        return super().move(state, action, jnp.sin(1.0 + state.t + 2 * jnp.arange(len(self.start))))


class CaseShift(jaxgap.Shift):
    frame: jax.Array
    start: jax.Array
    drift: jax.Array
    bonus: jax.Array

    def pixels(self, draw, frame, t):
        return frame + self.frame

    def initial_state(self, draw, state):
        return state.replace(qpos=state.qpos + self.start)

    def model(self, draw, fields, world):
        return {"drift": self.drift}

    def reward(self, draw, reward):
        return reward + self.bonus


@pytest.mark.parametrize("name", LINEAR)
def test_bounds_reproduces_the_reference_cases(name):
    s, expected = System(LINEAR[name]["inputs"]), LINEAR[name]["expected"]
    with jax.enable_x64():
        world = Sinusoidal(
            *map(jnp.array, (s.A, s.B, np.eye(len(s.A)), s.w_s, s.w_a, s.s0)),
            noise_scale=s.noise_amplitude,
            r_lo=s.r_lo,
            r_hi=s.r_hi,
        )
        policy = LinearPolicy(
            params={"C": jnp.hstack(s.C[::-1]), "K": jnp.array(s.K)}, frame_stack=len(s.C)
        )
        shift = CaseShift(
            *map(jnp.array, (s.frame_shift, s.init_shift, s.dynamics_shift, s.reward_shift))
        )
        env, points = jaxgap.Env.of(world, s.T + 1), min(s.T + 1, 25)
        results = jaxgap.bounds(policy, env, [shift], 1, gamma=s.gamma, switch_points=points)
    found = results["CaseShift"]
    pairs = {
        "return_discounted": expected["return_test"],
        "gap_discounted": -expected["gap_closed_loop"],
        "policy_deviation": expected["policy_deviation"],
        "bound_paired": expected["paired_deviation_bound"],
        "log10_bound_secant": np.log10(expected["secant_bound"]),
        "first_order_gap": -expected["first_order_gap"],
        "first_order_envelope": expected["first_order_envelope_distractor_only"],
        "hybrid_init": -expected["hybrid_init_term"],
        "hybrid_sum": -expected["gap_closed_loop"],
    } | {size: expected["constants"][size] for size in ("rho", "zeta", "epsilon", "epsilon_r")}
    if len(s.C) == 1:
        pairs["bound_theorem2"] = expected["shift_bound_corrected_capped"]
    if len(s.C) == 1 and s.T < 100:  # Later, nu^T would amplify the rounding in the measured zeta.
        pairs["printed_theorem2"] = expected["shift_bound_as_printed"]["value"]
    for metric, value in pairs.items():
        assert found[metric].value == pytest.approx(value, rel=1e-7, abs=1e-10), metric
    if "hybrid_terms" in expected:
        np.testing.assert_allclose(
            -found.arrays["hybrid_terms"][1:, 0], expected["hybrid_terms"], atol=1e-10
        )
    for constant in ("L_t1", "L_t2", "L_pi1"):
        for tier in ("estimated", "certified"):
            assert results["clean"].get(constant, tier=tier).value == pytest.approx(
                expected["constants"][constant]
            )
    for age, value in enumerate(expected["constants"]["L_phi"]):
        assert results["clean"][f"L_phi_{age}"].value == pytest.approx(value)


def test_the_regulator_has_certified_bounds_that_hold_and_are_not_vacuous():
    results = jaxgap.bounds("linear-regulator", episodes=30)
    for found in list(results.values())[1:]:
        assert any(row.tier == "certified" and ratio < 0.2 for _, row, ratio in found.bounds())
        assert all(found.bounded_gap(name) <= row.value for name, row, _ in found.bounds())
        gaps = np.abs(found.episodes["gap_discounted"])
        assert (gaps <= found.episodes["bound_paired"] + 1e-5).all() and (
            gaps <= found.episodes["bound_secant"] + 1e-5
        ).all()
    # Gaussian noise has no largest size, so nothing proves Theorem 2's rho.
    assert results["gaussian_noise:0.05"]["bound_theorem2"].tier == "estimated"


@pytest.fixture(scope="module")
def chain():
    given, expected = case("gumbel")
    world = GumbelWorld(*(jnp.array(given[name]) for name in ("P", "reward", "p0")))
    return (
        jaxgap.Env.of(world, given["T"] + 1),
        TablePolicy(params=jnp.eye(2)[jnp.array(given["policy"])]),
        given,
        expected,
    )


def test_gumbel_episodes_follow_their_noise(chain):
    env, policy, given, expected = chain
    noise = env.sample_noise(jax.random.key(0))
    noise = noise.replace(
        init=noise.init.replace(
            qpos=env.world.pick(env.world.start, jnp.array(given["gumbel_init"]))
        ),
        steps=noise.steps.replace(transition=jnp.array([*given["gumbel_steps"], [0, 0, 0]])),
    )
    for name, twin in (("train", env), ("test", env.with_shift("confuse:2"))):
        episode = jaxgap.rollout(twin, policy, noise)
        assert episode.states.qpos.argmax(1).tolist()[:-1] == expected[f"episode_states_{name}"]
        assert episode.discounted_return(given["gamma"]) == pytest.approx(
            expected[f"episode_return_{name}"]
        )


def test_gumbel_expectations_and_bound(chain):
    env, policy, given, expected = chain
    found = jaxgap.bounds(policy, env, ["confuse:2"], 3000, gamma=given["gamma"])["confuse:2"]
    assert found["gap_discounted"].value == pytest.approx(
        -expected["expected_gap_closed_loop"], abs=0.06
    )
    assert found["bound_total_variation"].value == pytest.approx(
        expected["total_variation_bound"], rel=1e-6
    )
    assert found["bound_total_variation"].tier == "certified" and not found.find("bound_theorem2")
    # The start has noise of its own. Reusing it for the first step would give 0.614.
    keys = jax.random.split(jax.random.key(0), 5000)
    visited = jax.vmap(
        lambda key: jaxgap.rollout(env, policy, env.sample_noise(key)).states.qpos.argmax(1)
    )(keys)
    assert np.mean(visited[:, 0] == visited[:, 1]) == pytest.approx(
        expected["prob_s1_equals_s0_independent_noise"], abs=0.025
    )
