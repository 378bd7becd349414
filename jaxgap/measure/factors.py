"""Where in the picture a deviation comes from."""

import jax
import numpy as np

from jaxgap.core.runtime import same_structure
from jaxgap.envs import batched
from jaxgap.measure import derivatives, lipschitz, play
from jaxgap.measure.findings import Findings
from jaxgap.measure.pairs import Pair
from jaxgap.render.appearance import FACTORS

_STEPS = 8


def _sees_images(pair: Pair) -> bool:
    return pair.first and pair.clean.frames[0].dtype == np.uint8


class Factors:
    """The deviations when only one visual factor is shifted, at some of the clean run's states.

    The shift's changes to finished pixels, such as keying in a video, apply to each factor; the
    factor `pixels` has them alone. Effects interact, so they need not sum to that of `all`.
    """

    def __init__(self) -> None:
        self._found = Findings("")

    def add(self, pair: Pair) -> None:
        setup, clean, policy = pair.setup, pair.clean, pair.setup.policy
        visual = any(map(pair.test_env.shift.overrides, ("appearance", "pixels")))
        if not (_sees_images(pair) and visual) or play.has_memory(policy):
            return
        steps = lipschitz.spread_steps(setup, _STEPS)
        needed = sorted({i for t in steps for i in play.stack_steps(t, policy.frame_stack)})
        plain, shifted = (
            {t: batched.look(env, clean.states[t]) for t in needed}
            for env in (setup.env, pair.test_env)
        )
        for factor in ("pixels", *FACTORS, "all"):
            looks = {"pixels": plain, "all": shifted}.get(factor) or {
                t: plain[t].with_factor(factor, shifted[t]) for t in needed
            }
            if factor in FACTORS and _same(looks, plain):
                continue
            frames = {t: batched.render(pair.test_env, clean.states[t], looks[t]) for t in needed}
            if factor == "pixels" and _same(frames, {t: clean.frames[t] for t in needed}):
                continue
            stacks = [
                np.concatenate([frames[i] for i in play.stack_steps(t, policy.frame_stack)], -1)
                for t in steps
            ]
            seen = [
                play.act(policy, (), obs, pair.noise.steps.policy[:, t])
                for t, obs in zip(steps, stacks, strict=True)
            ]
            tried = play.applied(setup.env, np.array([action for _, action, _ in seen]))
            moved = np.linalg.norm(tried - play.applied(setup.env, clean.actions[steps]), axis=-1)
            self._found.add_mean(
                f"factor_{factor}_policy_deviation", moved[:, : pair.count].mean(0), at="clean"
            )
            by_level = play.distances(
                [features for *_, features in seen], [clean.features[t] for t in steps]
            )
            for level in policy.levels:
                values = by_level[level][:, : pair.count].mean(0)
                self._found.add_mean(
                    f"factor_{factor}_representation_deviation", values, level=level, at="clean"
                )

    def finish(self, findings: Findings) -> None:
        findings.rows += self._found.rows


def _same(a: object, b: object) -> bool:
    return same_structure(a, b) and jax.tree.all(jax.tree.map(np.array_equal, a, b))


class Sensitivity:
    """How strongly each pixel moves the action, for the frames shown as examples."""

    def __init__(self) -> None:
        self._maps: list[np.ndarray] = []

    def add(self, pair: Pair) -> None:
        if _sees_images(pair) and lipschitz.can_differentiate(pair.setup):
            examples = zip(*pair.examples(), strict=True)
            self._maps = [
                derivatives.sensitivity_map(pair.setup.policy, *example) for example in examples
            ]

    def finish(self, findings: Findings) -> None:
        if self._maps:
            findings.arrays["sensitivity"] = np.array(self._maps)
