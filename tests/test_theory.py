"""The bounds against exact cases, closed forms and direct simulation."""

import math

import numpy as np
import pytest
from systems import LINEAR, System, case, random_system

from jaxgap import JaxgapError, theory


def close(actual, expected):
    if isinstance(expected, dict):
        assert actual.log10 == pytest.approx(
            -math.inf if expected["log10"] is None else expected["log10"], rel=1e-9, abs=1e-12
        )
        actual, expected = actual.value, expected["value"]
    assert actual == pytest.approx(expected, rel=1e-9, abs=1e-12)


def check_shift_bounds(c, gamma, T, expected):
    bound = theory.shift_bound(c, gamma, T)
    close(bound, expected["shift_bound_corrected"])
    close(bound.capped, expected["shift_bound_corrected_capped"])
    close(bound.return_range, expected["return_range_R"])
    close(theory.printed_shift_bound(c, gamma, T), expected["shift_bound_as_printed"])
    close(theory.sensitivity(c, gamma, T), expected["sensitivity_S"])
    close(
        math.exp(theory.recursion(c, T).state[-1]), expected["final_state_deviation_bound"]["value"]
    )
    close(
        (c.nu, c.lambda_, theory.discount_sum(gamma, T)),
        (expected["nu"], expected["lambda"], expected["G"]),
    )
    terms = theory.shift_terms(c, gamma, T)
    close(sum(term.value for term in terms.values()), bound.value)
    for name in terms.keys() & {key.removeprefix("term_") for key in expected}:
        close(terms[name], expected[f"term_{name}"])


@pytest.mark.parametrize("name", LINEAR)
def test_linear_cases(name):
    system, expected = System(LINEAR[name]["inputs"]), LINEAR[name]["expected"]
    check_shift_bounds(theory.Constants(**expected["constants"]), system.gamma, system.T, expected)
    paired, secant = system.path_bounds(system.run(0), system.run(1))
    close(paired.capped, expected["paired_deviation_bound"])
    assert secant.value == pytest.approx(expected["secant_bound"], rel=1e-7)


def test_the_statistics_case():
    given, expected = case("statistics")
    c, horizon = theory.Constants(**given["constants"]), (given["gamma"], given["T"])
    n, m, K, delta = (given[name] for name in ("n", "m", "K", "delta"))
    check_shift_bounds(c, *horizon, expected)
    R, L_J = expected["return_range_R"], theory.lemma7(c, *horizon)
    close(L_J, expected["L_J"])
    uniform, half = theory.uniform_deviation(L_J, K, m, n, R, delta), theory.hoeffding(R, n, delta)
    noise = c, *horizon, given["L_enc"], given["pixel_bias_eta"]
    found = {
        "rademacher_capped": theory.lemma8(L_J, K, m, n, R),
        "hoeffding_halfwidth": half,
        "empirical_bernstein_halfwidth": theory.empirical_bernstein(
            R, n, given["sample_variance"], delta
        ),
        "uniform_via_rademacher": uniform.via_rademacher,
        "uniform_via_cover": uniform.via_cover,
        "uniform_deviation_U": uniform.value,
        "theorem5_corrected": theory.generalization_bound(c, *horizon, n, m, K, delta).capped,
        "fixed_policy_total_hoeffding": theory.generalization_bound(
            c, *horizon, n, deviation=half
        ).capped,
        "corollary1_open_loop": theory.printed_corollary(*noise),
        "corollary1_closed_loop_capped": theory.corollary1(*noise).capped,
        "corollary2_open_loop_as_printed": theory.printed_corollary(
            *noise, given["pixel_noise_sigma"], delta
        ),
        "corollary2_closed_loop_expectation_capped": theory.corollary2(
            *noise, given["pixel_noise_sigma"]
        ).capped,
        "corollary2_closed_loop_high_probability_capped": theory.corollary2(
            *noise, given["pixel_noise_sigma"], delta
        ).capped,
    }
    for name, value in found.items():
        close(value, expected[name])


def test_the_printed_theorem_2_fails_on_the_documented_counterexample():
    system = System(LINEAR["scalar_printed_bound_is_zero"]["inputs"])
    gap = system.weights @ (system.run(1).rewards - system.run(0).rewards)
    assert gap == pytest.approx(0.5 * 0.1 + 0.25 * 0.15)
    assert theory.printed_shift_bound(system.constants(), 0.5, 2).value == 0
    assert theory.shift_bound(system.constants(), 0.5, 2).capped == pytest.approx(gap)


def test_no_bound_is_violated_on_2000_random_systems():
    attained = printed_failures = 0
    for system in map(random_system, range(2000)):
        clean, test, c = system.run(0), system.run(1), system.constants()
        gap = abs(system.weights @ (test.rewards - clean.rewards))
        slack = 1e-9 * (1 + np.abs(test.stacks).max())
        bound = theory.shift_bound(c, system.gamma, system.T)
        assert all(
            gap <= b.capped + slack and b.capped <= b.value + slack
            for b in (bound, *system.path_bounds(clean, test))
        )

        state = np.linalg.norm((test.stacks - clean.stacks)[:, 0], axis=1)
        features = np.linalg.norm(
            np.einsum(
                "jfs,tjs->tf", system.C, (test.stacks + system.frame_shift - clean.stacks)[:-1]
            ),
            axis=1,
        )
        assert (
            np.linalg.norm(test.actions - clean.actions, axis=1)
            <= theory.lemma1(c, features) + slack
        ).all()
        assert (state[1:] <= theory.lemma2(c, state[:-1], features) + slack).all()
        assert (
            abs(test.rewards - clean.rewards) <= theory.lemma3(c, state[:-1], features) + slack
        ).all()
        assert (state[:-1] <= np.exp(theory.recursion(c, system.T).state) + slack).all()
        attained += gap > 0.999 * bound.value > 0
        printed_failures += (
            gap > theory.printed_shift_bound(c, system.gamma, system.T).value + slack
        )
    assert attained > 300 and printed_failures > 100


def test_lemma_7_bounds_a_change_of_the_gain():
    for seed in range(200):
        system = random_system(seed)
        before = system.run(0)
        seen = np.linalg.norm(np.einsum("jfs,tjs->tf", system.C, before.stacks), axis=1).max()
        change = np.random.default_rng(seed).normal(0, 0.05, system.K.shape)
        system.K = system.K + change
        L_J = theory.lemma7(system.constants().replace(L_pi2=seen), system.gamma, system.T)
        assert (
            abs(system.weights @ (system.run(0).rewards - before.rewards))
            <= L_J.value * np.linalg.norm(change) * (1 + 1e-9) + 1e-12
        )


UNIT = theory.Constants(
    L_t1=0.5, L_t2=1, L_pi1=1, L_phi=1, L_r1=1, L_r2=0, epsilon=0.1, zeta=0.01, r_hi=1
)


def test_lemmas_4_and_5_are_the_papers_closed_forms():
    t = np.arange(9)
    np.testing.assert_allclose(10 ** theory.lemma4(UNIT, 8), 0.1 * 1.5**t)
    np.testing.assert_allclose(10 ** theory.lemma5(UNIT, 8), 0.01 * (1.5**t - 1) / 0.5)
    np.testing.assert_allclose(10 ** theory.lemma5(UNIT.replace(L_t1=0), 8), 0.01 * t)


def test_slack_is_amplified_like_zeta_and_survives_without_a_distractor():
    like_zeta = theory.shift_bound(UNIT.only(zeta=0.2), 0.9, 10).value
    assert theory.shift_bound(UNIT.only(B_T=0.2), 0.9, 10).value == pytest.approx(like_zeta)
    assert theory.shift_terms(UNIT.replace(B_phi=0.2), 0.9, 10)["slack"].value == pytest.approx(
        like_zeta
    )


def test_log_space_survives_overflow_and_zeros():
    bound = theory.shift_bound(UNIT.only(epsilon=1.0).replace(L_t1=99), 1.0, 1000)
    assert bound.log10 == pytest.approx(2000 + math.log10(100 / 99)) and bound.value == math.inf
    assert bound.capped == pytest.approx(1001) and bound.vacuous
    nothing = theory.shift_bound(UNIT.only(), 0.0, 5)
    assert (nothing.log10, nothing.capped, nothing.vacuous) == (-math.inf, 0, False)


def test_jacobian_products_multiply_matrices_not_norms():
    swap = np.array([[0, 10.0], [0.1, 0]])
    np.testing.assert_allclose(
        theory.growth_rates(np.array([swap] * 4)),
        [math.log(10), 0, math.log(10) / 3, 0],
        atol=1e-12,
    )
    assert theory.growth_rates(np.full((500, 1, 1), 1e3))[-1] == pytest.approx(math.log(1e3))


def test_intervals_cover_a_worst_case_mean():
    returns = np.random.default_rng(0).choice([-1.0, 1.0], (4000, 30))
    misses = np.abs(returns.mean(1))
    assert np.mean(misses > theory.hoeffding(2, 30)) < 0.05
    assert (
        np.mean(misses > [theory.empirical_bernstein(2, 30, v) for v in returns.var(1, ddof=1)])
        < 0.05
    )


@pytest.mark.parametrize(
    "change", [{"L_t1": -1}, {"rho": math.nan}, {"L_phi": []}, {"r_lo": 2}, {"tier": "proved"}]
)
def test_impossible_constants_are_refused(change):
    with pytest.raises(JaxgapError, match=next(iter(change))):
        UNIT.replace(**change)
