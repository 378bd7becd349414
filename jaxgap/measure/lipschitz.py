"""Lipschitz constants in three tiers: Jacobian estimates, measured secants and proofs."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import optax
from scipy.spatial import distance

from jaxgap.envs import batched
from jaxgap.measure import derivatives, pairs, play
from jaxgap.measure.findings import Findings, Results
from jaxgap.measure.pairs import Pair, Setup
from jaxgap.measure.play import View
from jaxgap.theory import Linearization

BOOTSTRAP_PAIRS = 10_000
_SECANT_STEPS = 20  # Steps whose states, in every episode of the first batch, are paired.
_JACOBIAN_STEPS = 8
_IN_FEATURES = ("L_pi1", "L_enc", "L_phi")


def spread_steps(setup: Setup, count: int) -> list[int]:
    return np.unique(np.linspace(0, setup.T, count).round().astype(int)).tolist()


def can_differentiate(setup: Setup) -> bool:
    """Whether the closed loop has Jacobians: a memoryless JAX policy on continuous states."""
    policy = setup.policy
    return (
        policy.differentiable
        and not play.has_memory(policy)
        and not setup.env.world.discrete_states
    )


def _trained(setup: Setup) -> bool:
    return can_differentiate(setup) and bool(jax.tree.leaves(getattr(setup.policy, "params", None)))


def pixel_constants(pair: Pair, run: View) -> dict[str, list[float]]:
    """Jacobian norms in the pixels and the parameters, at a few of the run's observations."""
    policy, norms = pair.setup.policy, dict[str, list[float]]()
    for index, t in enumerate(spread_steps(pair.setup, _JACOBIAN_STEPS)):
        episode = index % pair.count
        point = (
            policy,
            run.stack(t, policy.frame_stack)[episode],
            pair.noise.steps.policy[episode, t],
        )
        for name, fn in (("L_enc", derivatives.representation), ("L_policy", derivatives.action)):
            norms.setdefault(name, []).append(
                derivatives.spectral_norm(fn, *point) * play.pixel_scale(point[1])
            )
        if _trained(pair.setup):
            norms.setdefault("L_pi2", []).append(
                derivatives.spectral_norm(derivatives.action, *point, True)
            )
    return norms


def bootstrap_distances(pair: Pair, run: View) -> dict[str, np.ndarray]:
    """Distances between random pairs of the run's states, as in the paper's Figure 2."""
    policy, steps = pair.setup.policy, spread_steps(pair.setup, _SECANT_STEPS)
    n, scale = min(pair.count, 10), play.pixel_scale(run.frames[0])
    tables = {
        "state": [run.before[t] for t in steps],
        "frame": [np.asarray(run.frames[t]) / scale for t in steps],
        "obs": [run.stack(t, policy.frame_stack) / scale for t in steps],
        "action": [run.actions[t] for t in steps],
    }
    if policy.levels:
        tables["features"] = [np.asarray(run.features[t][policy.levels[-1]]) for t in steps]
    first, second = np.random.default_rng(pair.setup.seed).integers(
        len(steps) * n, size=(2, BOOTSTRAP_PAIRS)
    )
    return {
        name: _between(np.concatenate([x[:n] for x in table]))[first, second]
        for name, table in tables.items()
    }


def _between(points: np.ndarray) -> np.ndarray:
    flat = points.reshape(len(points), -1).astype(np.float64)
    return distance.squareform(distance.pdist(flat))


def _scatter(apart: dict[str, np.ndarray]) -> np.ndarray:
    return np.array([apart["features"], apart["action"]], np.float32)


def steepest(rise: Any, run: Any) -> float:
    rise, run = np.ravel(rise), np.ravel(run)
    return float(np.max(rise[run > 0] / run[run > 0], initial=0.0))


def _step_secants(pair: Pair) -> Iterator[tuple[str, float]]:
    """Secants of dynamics and reward between steps of one episode: the other state, or action."""
    run, steps = pair.clean, spread_steps(pair.setup, _SECANT_STEPS)
    for t, other in zip(
        steps, np.random.default_rng(pair.setup.seed).permutation(steps), strict=True
    ):
        for suffix, state, taken, moved in (
            ("1", other, t, run.before[other] - run.before[t]),
            ("2", t, other, run.actions[other] - run.actions[t]),
        ):
            actions = run.actions[taken].astype(run.states[0].qpos.dtype)
            after, reward, _ = batched.step(
                pair.setup.env, run.states[state], actions, pair.noise.steps[:, t]
            )
            apart = np.linalg.norm(moved, axis=-1)
            reached = np.concatenate([after.qpos, after.qvel], axis=-1)
            yield f"L_t{suffix}", steepest(np.linalg.norm(reached - run.after[t], axis=-1), apart)
            yield f"L_r{suffix}", steepest(np.abs(np.asarray(reward) - run.rewards[t]), apart)


def _parameter_secants(pair: Pair) -> Iterator[float]:
    """Secants along random changes of about 1% of the parameters' norm."""
    policy: Any = pair.setup.policy
    leaves, structure = jax.tree.flatten(jax.device_get(policy.params))
    size = parameter_norm(policy.params) / math.sqrt(optax.tree.size(leaves))
    rng = np.random.default_rng(pair.setup.seed)
    for t in spread_steps(pair.setup, _JACOBIAN_STEPS):
        change = [
            0.01 * size * rng.standard_normal(x.shape, np.float32).astype(x.dtype) for x in leaves
        ]
        moved = policy.replace(
            params=jax.tree.unflatten(structure, list(map(np.add, leaves, change)))
        )
        _, actions, _ = play.act(
            moved, (), pair.clean.stack(t, policy.frame_stack), pair.noise.steps.policy[:, t]
        )
        rise = np.linalg.norm(np.asarray(actions) - pair.clean.actions[t], axis=-1)
        yield steepest(rise.max(), parameter_norm(change))


def parameter_norm(params: Any) -> float:
    return math.sqrt(
        sum(np.square(np.asarray(x, np.float64)).sum() for x in jax.tree.leaves(params))
    )


def certified_constants(setup: Setup) -> dict[str, float]:
    found = setup.env.world.certified_constants() | setup.policy.certified_constants()
    if setup.policy.observes == "state":
        found["L_render"] = 1.0
    for name, factors in {"L_policy": ("L_pi1", "L_enc"), "L_phi": ("L_enc", "L_render")}.items():
        if all(factor in found for factor in factors):
            found[name] = found[factors[0]] * found[factors[1]]
    return found


class Lipschitz:
    """The constants of the clean closed loop, from the first batch of episodes.

    Attributes:
      estimated: the largest Jacobian norm found, by constant.
      paths: the Jacobians along each of the first `episodes` episodes.
    """

    def __init__(self, episodes: int):
        self._episodes, self._found = episodes, Findings("")
        self.estimated: dict[str, float] = {}
        self.certified: dict[str, float] = {}
        self.paths: list[Linearization] = []

    def add(self, pair: Pair) -> None:
        if not pair.first:
            return
        setup, run = pair.setup, pair.clean
        self.certified, measured = certified_constants(setup), dict[str, list[float]]()
        norms = (
            self._jacobian_norms(pair) if can_differentiate(setup) and not run.broken.any() else {}
        )
        self.estimated = {name: max(values) for name, values in norms.items()}

        apart = bootstrap_distances(pair, run)
        ratios = {"L_render": ("frame", "state"), "L_policy": ("action", "obs")}
        if setup.policy.levels:
            ratios |= {"L_pi1": ("action", "features"), "L_enc": ("features", "obs")}
            self._found.arrays["secants"] = _scatter(apart)
        counts = dict.fromkeys(ratios, BOOTSTRAP_PAIRS)
        measured |= {
            name: [steepest(apart[rise], apart[over])] for name, (rise, over) in ratios.items()
        }
        for name, slope in _step_secants(pair):
            measured.setdefault(name, []).append(slope)
        if _trained(setup):
            measured["L_pi2"] = list(_parameter_secants(pair))

        for name in sorted({*norms, *measured, *self.certified}):
            level = (
                setup.policy.levels[-1]
                if setup.policy.levels and name.startswith(_IN_FEATURES)
                else ""
            )
            where: dict[str, Any] = {"stat": "max", "level": level, "at": "clean"}
            if name in norms:
                self._found.add(name, max(norms[name]), "estimated", len(norms[name]), **where)
            if name in measured:
                n = counts.get(name, len(measured[name]) * len(run.rewards[0]))
                self._found.add(name, max(measured[name]), "measured", n, **where)
            if name in self.certified:
                self._found.add(name, self.certified[name], "certified", level=level)

    def finish(self, findings: Findings) -> None:
        findings.rows += self._found.rows
        findings.arrays |= self._found.arrays

    def _jacobian_norms(self, pair: Pair) -> dict[str, list[float]]:
        setup, norms = pair.setup, pixel_constants(pair, pair.clean)
        for episode in range(min(self._episodes, pair.count)):
            path, found = derivatives.linearize(
                setup.env, setup.policy, pair.clean, pair.noise, episode, range(setup.T + 1)
            )
            self.paths.append(path)
            for name, values in found.items():
                norms.setdefault(name, []).extend(values)
        if setup.env.world.sparse:  # Its Jacobian is zero, which is no estimate of anything.
            del norms["L_r1"], norms["L_r2"]
        return norms


class ShiftedSecants:
    """The points of the paper's Figure 2 for the clean run's states, seen under the shift."""

    def __init__(self) -> None:
        self._arrays: dict[str, np.ndarray] = {}

    def add(self, pair: Pair) -> None:
        if pair.first and pair.setup.policy.levels:
            apart = bootstrap_distances(pair, pair.shifted_at_clean)
            self._arrays["secants"] = _scatter(apart)

    def finish(self, findings: Findings) -> None:
        findings.arrays |= self._arrays


def lipschitz(setup: Setup, linearized_episodes: int) -> Results:
    return pairs.run(setup, [], [Lipschitz(linearized_episodes)], list)
