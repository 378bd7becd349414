"""The paper's lemmas and theorems, evaluated on measured episodes."""

import math
from typing import Any

import numpy as np
import optax

from jaxgap import theory
from jaxgap.core.policy import TrainingDraws
from jaxgap.envs.shift import Limits
from jaxgap.measure import derivatives, lipschitz, play
from jaxgap.measure.findings import Findings, Samples
from jaxgap.measure.lipschitz import Lipschitz
from jaxgap.measure.pairs import Pair, Setup

DELTA = 0.05
_TEST_STEPS = 8
_REPLAYED = 30  # A long run has thousands of training episodes.
_SYSTEM = ("L_t1", "L_t2", "L_pi1", "L_r1", "L_r2")


def obstacle(setup: Setup) -> str | None:
    """Why the Lipschitz theorems do not apply, if they do not."""
    if setup.env.world.discrete_states:
        return "the states are discrete"
    if setup.env.world.sparse:
        return "a sparse reward is not Lipschitz"
    if not setup.policy.differentiable:
        return "JAX cannot differentiate this policy, so only the measured tier is available"
    return (
        "the policy has memory, so the state is not Markov"
        if play.has_memory(setup.policy)
        else None
    )


class TrainingReplay:
    """The final policy's discounted returns on its training draws, for Theorems 3 to 5."""

    def __init__(self, setup: Setup, draws: TrainingDraws | None):
        self._setup, self._draws = setup, draws
        self.returns: np.ndarray | None = None
        self.params = getattr(setup.policy, "params", None)
        self.radius, self.count = (draws.radius, len(draws.keys)) if draws else (0.0, 0)

    def add(self, pair: Pair) -> None:
        setup = self._setup
        if pair.first and self._draws and lipschitz.parameter_norm(self.params) <= self.radius:
            count = min(self.count, max(_REPLAYED, setup.episodes))
            keys = np.asarray(self._draws.keys)[np.arange(count) * self.count // count]
            batches = play.rewards_under(setup.env, setup.policy, keys, setup.batch_size)
            self.returns = np.concatenate([setup.weights @ rewards for rewards in batches])

    def finish(self, findings: Findings) -> None:
        if self._draws is None:
            findings.notes.append(
                "Theorems 3 to 5 need the training draws, which this policy lacks."
            )
            return
        findings.add("parameter_count", optax.tree.size(self.params), "measured")
        findings.add("parameter_norm", lipschitz.parameter_norm(self.params), "measured")
        findings.add("parameter_radius", self.radius, "measured")
        if self.returns is None:
            findings.notes.append(
                "Theorems 3 to 5 do not apply: the parameters left the ball of radius K."
            )
        else:
            findings.add_mean("return_discounted_training", self.returns)


class Theorems:
    """Measures the size of one shift, then evaluates each statement with the constants."""

    def __init__(self, setup: Setup, clean: Lipschitz, training: TrainingReplay):
        self._setup, self._clean, self._training = setup, clean, training
        self._samples, self._at_test = Samples(), dict[str, float]()
        self._limits: Limits | None = None
        self._values, self._rounded, self._visual_only, self._broken = 0, False, False, False

    def add(self, pair: Pair) -> None:
        policy, clean, test, n = self._setup.policy, pair.clean, pair.test, pair.count
        self._broken |= bool(clean.broken.any() or test.broken.any())
        if self._broken:
            return
        shift, frame = pair.test_env.shift, np.asarray(test.frames[0])[0]
        changes_steps = shift.overrides("model") or shift.overrides("reward")
        if pair.first:
            self._limits, self._rounded = shift.limits(frame.size), frame.dtype == np.uint8
            self._values = frame.size * policy.frame_stack
            self._visual_only = not changes_steps and not shift.overrides("initial_state")
            self._at_test = self._estimate_at_test_states(pair)

        def features_apart(a: play.View, b: play.View) -> np.ndarray:
            return (
                play.distances(a.features, b.features)[policy.levels[-1]]
                if policy.levels
                else _apart(a.actions, b.actions)
            )

        after, rewards = (
            play.replay_actions(self._setup.env, test, pair.noise)
            if changes_steps
            else (test.after, test.rewards)
        )
        sizes = {
            "rho": features_apart(pair.clean_at_test, test),
            "zeta": _apart(after, test.after),
            "epsilon": _apart(clean.before[:1], test.before[:1]),
            "epsilon_r": np.abs(rewards - test.rewards),
        }
        for name, values in sizes.items():
            self._samples.add(name, values[:, :n].max(0))
        per_frame = play.distances(pair.clean_at_test.frames, test.frames) / play.pixel_scale(frame)
        stacks = [play.stack_steps(t, policy.frame_stack) for t in range(len(per_frame))]
        curves = {
            "distortion": np.linalg.norm(per_frame[stacks], axis=1),
            "twin_features": features_apart(clean, test),
            "twin_action": _apart(clean.actions, test.actions),
            "twin_state": _apart(clean.before, test.before),
            "twin_reward": np.abs(clean.rewards - test.rewards),
        }
        for name, values in curves.items():
            self._samples.add_curve(name, values[:, :n])

    def finish(self, findings: Findings) -> None:
        if self._broken:
            findings.notes.append("The theorems were not evaluated, because simulations broke.")
            return
        setup, curves = self._setup, self._samples.curves()
        findings.arrays |= curves
        sizes = {name: float(values.max()) for name, values in self._samples.columns().items()}
        for name, value in sizes.items():
            level = setup.policy.levels[-1] if name == "rho" and setup.policy.levels else ""
            findings.add(name, value, "measured", setup.episodes, "max", level=level, at="test")
        if obstacle(setup):
            return
        system, L_enc = self._system()
        c = self._with_sizes(system, L_enc, sizes)
        for name in (*_SYSTEM, "rho", "zeta", "epsilon", "epsilon_r", "B_phi", "nu", "lambda_"):
            findings.add(f"used_{name.rstrip('_')}", getattr(c, name), c.tier)
        for age, value in enumerate(np.ravel(c.L_phi)):
            findings.add(f"used_L_phi_{age}", value, c.tier)
        self._lemmas(findings, c, curves)
        self._shift_theorems(findings, c, system, L_enc, curves["distortion"])
        self._training_theorems(findings, c)

    def _estimate_at_test_states(self, pair: Pair) -> dict[str, float]:
        """The constants must hold on a set that contains both runs, so sample the test run too."""
        if obstacle(self._setup):
            return {}
        setup, norms = self._setup, lipschitz.pixel_constants(pair, pair.test)
        for index, t in enumerate(lipschitz.spread_steps(setup, _TEST_STEPS)):
            found = derivatives.linearize(
                setup.env, setup.policy, pair.clean_at_test, pair.noise, index % pair.count, [t]
            )
            for name, values in found.norms.items():
                norms.setdefault(name, []).extend(values)
        return {name: max(values) for name, values in norms.items()}

    def _system(self) -> tuple[theory.Constants, float]:
        """The constants of the clean system, certified if all of them can be, and `L_enc`."""
        k, (r_lo, r_hi) = self._setup.policy.frame_stack, self._setup.env.reward_range
        certified, estimated = self._clean.certified, self._clean.estimated
        if all(name in certified for name in (*_SYSTEM, "L_phi")):
            known, tier, by_age = certified, "certified", [certified["L_phi"]] * k
        else:
            known = {name: max(v, self._at_test[name]) for name, v in estimated.items()}
            tier = "estimated"
            by_age = [known[f"L_phi_{age}"] for age in range(k)]
        numbers: dict[str, Any] = {name: known[name] for name in _SYSTEM}
        slack = known["L_enc"] * math.sqrt(self._values) / 255 if self._rounded else 0.0
        return theory.Constants(
            **numbers,
            L_phi=by_age,
            L_phi_joint=known["L_phi"],
            L_pi2=known.get("L_pi2"),
            B_phi=slack,
            r_lo=r_lo,
            r_hi=r_hi,
            tier=tier,
        ), known["L_enc"]

    def _with_sizes(
        self, system: theory.Constants, L_enc: float, sizes: dict[str, float]
    ) -> theory.Constants:
        limits, policy = self._limits, self._setup.policy
        if system.tier != "certified" or limits is None or limits.sigma:
            return system.replace(**sizes, tier="estimated")  # A sampled maximum proves nothing.
        return system.replace(
            rho=L_enc * limits.eta * math.sqrt(policy.frame_stack),
            zeta=limits.zeta,
            epsilon=limits.epsilon,
            epsilon_r=limits.epsilon_r * self._setup.env.action_repeat,
        )

    def _lemmas(
        self, findings: Findings, c: theory.Constants, curves: dict[str, np.ndarray]
    ) -> None:
        """Right-hand sides are linear, so at the mean deviations they bound the mean left sides."""
        T, state, features = self._setup.T, curves["twin_state"], curves["twin_features"]
        findings.arrays |= {
            "lemma1": theory.lemma1(c, features),
            "lemma2": np.r_[c.epsilon, theory.lemma2(c, state, features)[:-1]],
            "lemma3": theory.lemma3(c, state, features),
            "log10_lemma4": theory.lemma4(c, T),
            "log10_lemma5": theory.lemma5(c, T),
        }
        for name, values in theory.recursion(c, T)._asdict().items():
            findings.arrays[f"log10_recursion_{name}"] = values / math.log(10)

    def _shift_theorems(
        self,
        findings: Findings,
        c: theory.Constants,
        system: theory.Constants,
        L_enc: float,
        distortion: np.ndarray,
    ) -> None:
        horizon, n = (self._setup.gamma, self._setup.T), self._setup.episodes
        findings.add_bound("theorem2", theory.shift_bound(c, *horizon), n)
        _add_printed(findings, "theorem2", theory.printed_shift_bound(c, *horizon), c.tier)
        for name, term in theory.shift_terms(c, *horizon).items():
            findings.add(f"log10_term_{name}", term.log10, c.tier)
        if not self._visual_only:
            return
        sampled = system.replace(tier=theory.weakest(system.tier, "measured"))
        findings.add_bound("theorem1", theory.theorem1(sampled, *horizon, L_enc, distortion), n)
        findings.add(
            "printed_theorem1",
            theory.printed_theorem1(c, *horizon, L_enc, distortion),
            sampled.tier,
        )
        if self._limits is not None:
            eta, sigma = (
                x * math.sqrt(self._setup.policy.frame_stack)
                for x in (self._limits.eta, self._limits.sigma)
            )
            name = "corollary2" if sigma else "corollary1"
            arguments = (system, *horizon, L_enc, eta, sigma)
            findings.add_bound(name, theory.corollary2(*arguments))
            if sigma:
                findings.add_bound("corollary2_per_episode", theory.corollary2(*arguments, DELTA))
            findings.add(
                f"printed_{name}", theory.printed_corollary(*arguments, DELTA), system.tier
            )

    def _training_theorems(self, findings: Findings, c: theory.Constants) -> None:
        setup, training = self._setup, self._training
        if training.returns is None:
            return
        horizon, n = (setup.gamma, setup.T), training.count
        m, K = optax.tree.size(training.params), training.radius
        c = c.replace(
            L_pi2=setup.policy.certified_constants(K).get("L_pi2", c.L_pi2), tier="estimated"
        )
        R, L_J = setup.W * setup.weights.sum(), theory.lemma7(c, *horizon)
        uniform = theory.uniform_deviation(L_J, K, m, n, R, DELTA)
        findings.add(
            "gap_training",
            training.returns.mean() - findings["return_discounted"].value,
            "measured" if len(training.returns) == n else "estimated",
            len(training.returns),
        )
        findings.add("log10_L_J", L_J.log10, c.tier)
        findings.add("rademacher", theory.lemma8(L_J, K, m, n, R), c.tier, n)
        findings.add("uniform_deviation", uniform.value, c.tier, n)
        deviations = (
            {"theorem3": uniform.via_rademacher, "theorem4": uniform.value}
            if not c.epsilon_r
            else {}
        )
        for name, deviation in (deviations | {"theorem5": uniform.value}).items():
            findings.add_bound(
                name, theory.generalization_bound(c, *horizon, n, deviation=deviation), n
            )
        _add_printed(
            findings,
            "theorem5",
            theory.printed_generalization_bound(c, *horizon, n, m, K, DELTA),
            c.tier,
        )


def _apart(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.linalg.norm(a - b, axis=-1)


def _add_printed(findings: Findings, name: str, printed: theory.Magnitude, tier: str) -> None:
    findings.add(f"printed_{name}", printed.value, tier)
    findings.add(f"log10_printed_{name}", printed.log10, tier)
