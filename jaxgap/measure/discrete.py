"""The certified bound of a discrete MDP, found by enumerating its states."""

import jax
import jax.numpy as jnp

from jaxgap import theory
from jaxgap.envs.gumbel import Confusion, GumbelWorld, TablePolicy
from jaxgap.measure.findings import Findings
from jaxgap.measure.pairs import Pair


class TotalVariation:
    """Applies to a `TablePolicy` under `Confusion` alone, where the state decides everything."""

    def __init__(self) -> None:
        self._found = Findings("")

    def add(self, pair: Pair) -> None:
        setup, world, parts = pair.setup, pair.setup.env.world, pair.test_env.shift.parts
        exact = isinstance(setup.policy, TablePolicy) and all(
            isinstance(p, Confusion) for p in parts
        )
        if not (pair.first and exact and isinstance(world, GumbelWorld)):
            return
        state, kappa, dr = jax.tree.map(lambda x: x[0], pair.clean.states[0]), 0.0, 0.0
        for qpos in jnp.eye(world.discrete_states, dtype=state.qpos.dtype):
            frames = (env.render(state.replace(qpos=qpos)) for env in (setup.env, pair.test_env))
            (p, reward), (q, other) = (world.outcome(qpos, setup.policy(frame)) for frame in frames)
            kappa, dr = max(kappa, float(abs(p - q).sum()) / 2), max(dr, float(abs(reward - other)))
        self._found.add("kappa", kappa, "certified")
        self._found.add("reward_change", dr, "certified")
        self._found.add_bound(
            "total_variation",
            theory.total_variation_bound(kappa, dr, setup.W, setup.gamma, setup.T),
        )

    def finish(self, findings: Findings) -> None:
        findings.rows += self._found.rows
