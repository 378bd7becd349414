"""Quantities that follow the episodes actually run, and so stay useful where contacts occur."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap import theory
from jaxgap.measure import play
from jaxgap.measure.findings import Findings, Samples
from jaxgap.measure.lipschitz import Lipschitz
from jaxgap.measure.pairs import Pair, Setup
from jaxgap.measure.theorems import DELTA


class EpisodeBounds:
    """The paired-deviation and secant bounds of each episode, and distribution-free intervals."""

    def __init__(self, setup: Setup):
        self._setup, self._samples = setup, Samples()

    def add(self, pair: Pair) -> None:
        setup, clean, test = self._setup, pair.clean, pair.test
        # Where the action for a clean view of each test state would have led, and its reward.
        tried, earned = play.replay_actions(setup.env, pair.clean_at_test, pair.noise)
        world, k = setup.env.world, setup.policy.frame_stack
        change = world.reward_change(clean.inputs, test.inputs)
        change = np.minimum(change, np.ptp(world.reward_range)).sum(-1)
        if pair.test_env.shift.overrides("reward"):
            unshifted = jax.vmap(world.reward)(
                jnp.reshape(test.inputs, (-1, test.inputs.shape[-1]))
            )
            change += np.abs(np.reshape(unshifted, test.inputs.shape[:-1]).sum(-1) - test.rewards)

        def squares(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return ((a - b) ** 2).sum(-1)

        # F moves the k - 1 newest states down the stack, and puts the next one on top.
        stacks = squares(clean.before, test.before)[
            [play.stack_steps(t, k) for t in range(setup.T + 1)]
        ]
        secants = {
            "distance": np.sqrt(stacks.sum(1)),
            "spread": np.sqrt(stacks[:, 1:].sum(1) + squares(tried, clean.after)),
            "forcing": np.sqrt(squares(test.after, tried)),
            "reward_spread": np.abs(earned - clean.rewards),
            "reward_forcing": np.abs(test.rewards - earned),
        }
        broken = clean.broken | test.broken | play.broke(tried, earned)
        anything = theory.paired_bound(np.full(setup.T + 1, setup.W), setup.gamma, setup.W)
        for e in range(pair.count):
            own = {name: values[:, e] for name, values in secants.items()}
            found = (
                {"paired": anything, "secant": anything}
                if broken[e]
                else {
                    "paired": theory.paired_bound(change[:, e], setup.gamma, setup.W),
                    "secant": theory.secant_bound(**own, gamma=setup.gamma, W=setup.W),
                }
            )
            for name, bound in found.items():
                self._samples.add(name, [(bound.capped, bound.log10)])

    def finish(self, findings: Findings) -> None:
        setup, gaps = self._setup, findings.episodes["gap_discounted"]
        R, n = setup.W * setup.weights.sum(), setup.episodes
        findings.add("return_range", R, "certified")
        findings.add_mean("gap_discounted_absolute", np.abs(gaps))
        for name, values in self._samples.columns().items():
            capped, log10 = values.T
            findings.episodes[f"bound_{name}"] = capped
            findings.add_mean(f"bound_{name}", capped)
            mean = (np.logaddexp.reduce(log10 * math.log(10)) - math.log(n)) / math.log(10)
            findings.add(f"log10_bound_{name}", mean, "measured", n, "mean")
        # Each interval gets half of δ, so the narrower may be chosen afterwards.
        variance = gaps.var(ddof=1) if n > 1 else 0.0
        for name, half in {
            "hoeffding": theory.hoeffding(2 * R, n, DELTA / 2),
            "bernstein": theory.empirical_bernstein(2 * R, n, variance, DELTA / 2),
        }.items():
            lo, hi = max(gaps.mean() - half, -R), min(gaps.mean() + half, R)
            findings.add(f"gap_discounted_{name}", gaps.mean(), "measured", n, "mean", lo=lo, hi=hi)


class FirstOrder:
    """The gap that the clean run's Jacobians predict, with no test rollout."""

    def __init__(self, setup: Setup, clean: Lipschitz):
        self._setup, self._clean = setup, clean
        self._predictions: list[tuple[float, float]] = []

    def add(self, pair: Pair) -> None:
        if not pair.first or self._setup.env.world.sparse:
            return
        clean, k, shift = pair.clean, self._setup.policy.frame_stack, pair.test_env.shift
        after, rewards = clean.after, clean.rewards
        if self._clean.paths and (shift.overrides("model") or shift.overrides("reward")):
            after, rewards = play.replay_actions(pair.test_env, clean, pair.noise)
        for e, path in enumerate(self._clean.paths):
            self._predictions.append(
                theory.first_order_gap(
                    path,
                    self._setup.gamma,
                    action_change=(pair.shifted_at_clean.actions - clean.actions)[:, e],
                    start_change=np.tile((pair.test.before - clean.before)[0, e], k),
                    state_change=np.pad(
                        (after - clean.after)[:, e], ((0, 0), (0, (k - 1) * after.shape[-1]))
                    ),
                    reward_change=(rewards - clean.rewards)[:, e],
                )
            )

    def finish(self, findings: Findings) -> None:
        if self._predictions:
            gaps, envelopes = np.array(self._predictions).T
            findings.add_mean("first_order_gap", -gaps, "estimated")
            findings.add_mean("first_order_envelope", envelopes, "estimated")


class Growth:
    """How fast products of the clean closed loop's Jacobians grow."""

    def __init__(self, setup: Setup, clean: Lipschitz):
        self._setup, self._clean = setup, clean

    def add(self, pair: Pair) -> None:
        pass

    def finish(self, findings: Findings) -> None:
        if not self._clean.paths:
            return
        rates = np.array([theory.growth_rates(path.A) for path in self._clean.paths])
        findings.arrays["growth_rate"] = rates.mean(0)
        findings.add_mean("growth_rate", rates[:, -1], "estimated")
        if math.exp(rate := rates[:, -1].mean()) * self._setup.gamma > 1:
            findings.notes.append(
                f"Small errors grow by a factor of {math.exp(rate):.2f} a step, faster than the "
                "discount shrinks them, so the first-order gap is unreliable."
            )


class Hybrid:
    """Splits the gap of the first episodes over time, exactly, with and without the discount.

    H_h runs the test system before step h and the clean one from there on. Each term is the
    return lost by staying in the test system for one more stretch of steps.
    """

    def __init__(self, setup: Setup, switch_points: int, episodes: int = 10):
        edges = np.linspace(0, setup.T + 1, switch_points + 1)
        self._setup = setup
        self._edges = np.unique(edges.round().astype(int))
        self._wanted = episodes
        self._terms = np.zeros((2, len(self._edges), 0))  # Discounted, then undiscounted.

    def add(self, pair: Pair) -> None:
        if self._terms.shape[-1] >= self._wanted:
            return
        setup = self._setup
        remembers = play.has_memory(setup.policy)
        rewards = [pair.clean.rewards]
        for h in self._edges[:-1]:
            if h == 0 and not pair.test_env.shift.overrides("initial_state"):
                rewards.append(rewards[0])
                continue
            # The policy watches the test states clean from far enough back to refill its stack.
            start = 0 if remembers else max(h - setup.policy.frame_stack + 1, 0)
            run = play.play(
                setup.env, setup.policy, pair.noise, pair.test.states[: h + 1], False, start
            )
            rewards.append(np.concatenate([pair.test.rewards[:h], run.rewards[h - start :]]))
        lost = -np.diff([*rewards, pair.test.rewards], axis=0)[..., : pair.count]
        self._terms = np.concatenate([self._terms, [setup.weights @ lost, lost.sum(1)]], axis=-1)

    def finish(self, findings: Findings) -> None:
        stretches = [
            f"steps_{a}_to_{b - 1}" for a, b in zip(self._edges, self._edges[1:], strict=False)
        ]
        for prefix, terms in zip(("hybrid", "hybrid_undiscounted"), self._terms, strict=True):
            for name, term in zip(["init", *stretches], terms, strict=True):
                findings.add_mean(f"{prefix}_{name}", term)
            findings.add_mean(f"{prefix}_sum", terms.sum(0))
            findings.add_mean(f"{prefix}_absolute_sum", np.abs(terms).sum(0))
            findings.arrays[f"{prefix}_terms"] = terms
        findings.arrays["hybrid_edges"] = self._edges
