"""Returns, gaps, and deviations at the same state."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxgap.envs import Env
from jaxgap.measure import pairs, play
from jaxgap.measure.findings import FAULTS, Findings, Results, Samples
from jaxgap.measure.pairs import Measurement, Pair, Setup

_PARTED = 0.1  # The distance in qpos from which twins count as having parted.
_ROUNDING = 1e-5  # How far past its limits an action may lie without a remark.


class Returns:
    """Each episode's return and gap, what the shift drew, and frames to look at."""

    def __init__(self) -> None:
        self._samples, self._arrays = Samples(), dict[str, np.ndarray]()
        self._worst, self._seen, self._faults = -np.inf, 0, Counter[str]()
        self._assets = ""

    def add(self, pair: Pair) -> None:
        n, weights = pair.count, pair.setup.weights
        rewards, gaps = pair.test.rewards[:, :n], (pair.clean.rewards - pair.test.rewards)[:, :n]
        for name, values in (("return", rewards), ("gap", gaps)):
            self._samples.add(name, values.sum(0))
            self._samples.add(f"{name}_discounted", weights @ values)
        if pair.setup.env.world.terminates:
            self._samples.add("episode_steps", pair.test.live[:, :n].sum(0))
        self._samples.add_curve("reward", rewards)
        self._samples.add("draw", _describe_draws(pair))
        self._faults.update({name: int(hit[:n].sum()) for name, hit in _faults(pair).items()})
        self._assets = pair.test_env.shift.assets_in(pair.setup.episodes)
        worst = int(gaps.sum(0).argmax())
        images = pair.test.frames[0].dtype == np.uint8
        if images and pair.test is not pair.clean and gaps[:, worst].sum() > self._worst:
            self._worst = gaps[:, worst].sum()
            self._arrays |= _twin_frames(pair, worst) | {
                "worst_episode": np.array(self._seen + worst)
            }
        if images and pair.first:
            self._arrays["examples"] = pair.examples()[0][..., -3:]
        self._seen += n

    def finish(self, findings: Findings) -> None:
        columns = self._samples.columns()
        findings.episodes |= {
            "episode": np.arange(self._seen),
            "draw": columns.pop("draw"),
        } | columns
        for name, values in columns.items():
            findings.add_mean(name, values)
        findings.arrays |= self._arrays | self._samples.curves()
        findings.assets = self._assets
        for name, count in (+self._faults).items():
            findings.add(name, count, "measured", self._seen)
            findings.notes.append(FAULTS[name].format(count=count, episodes=self._seen))


def _faults(pair: Pair) -> dict[str, np.ndarray]:
    """Which episodes have each of `FAULTS`."""
    run = pair.test
    actions = np.where(run.live[..., None], run.actions, 0.0)
    beyond = np.abs(actions - play.applied(pair.test_env, actions)) > _ROUNDING
    return {
        "broken_episodes": run.broken,
        "nan_action_episodes": np.isnan(actions).any(axis=(0, 2)),
        "clipped_episodes": beyond.any(axis=(0, 2)),
    }


def _describe_draws(pair: Pair) -> list[str]:
    shift = pair.test_env.shift
    draws = jax.device_get(jax.vmap(shift.draws)(pair.noise.shift))

    def describe(episode: int) -> str:
        own = jax.tree.map(lambda x: x[episode], draws)
        return " + ".join(
            filter(None, (p.describe(d) for p, d in zip(shift.parts, own, strict=True)))
        )

    return [describe(episode) for episode in range(pair.count)]


def _twin_frames(pair: Pair, episode: int) -> dict[str, np.ndarray]:
    """The policy's own inputs in one episode and its twin, and the step at which they part."""
    size = pair.clean.states[0].qpos.shape[-1]
    apart = (
        np.linalg.norm((pair.clean.before - pair.test.before)[:, episode, :size], axis=1) > _PARTED
    )
    steps = (pair.clean.live | pair.test.live)[:, episode].sum()
    runs = {"worst_clean": pair.clean, "worst_test": pair.test}
    frames = {
        name: np.array([np.asarray(frame)[episode] for frame in run.frames[:steps]])
        for name, run in runs.items()
    }
    return frames | {"worst_parts_at": np.array(apart.argmax() if apart.any() else -1)}


class Deviations:
    """How far the shift moves features and actions, at clean states and at test states."""

    def __init__(self, at: tuple[str, ...] = ("clean", "test")) -> None:
        self._at, self._samples, self._invisible = at, Samples(), True
        self._moments: dict[str, Any] = defaultdict(float)

    def add(self, pair: Pair) -> None:
        for at in self._at:
            plain, shifted = (
                (pair.clean, pair.shifted_at_clean)
                if at == "clean"
                else (pair.clean_at_test, pair.test)
            )
            by_level = play.distances(plain.features, shifted.features)
            found = {
                ("representation_deviation", level): by_level[level]
                for level in pair.setup.policy.levels
            }
            own, other = (play.applied(pair.setup.env, run.actions) for run in (plain, shifted))
            found["policy_deviation", ""] = np.linalg.norm(own - other, axis=-1)
            live = plain.live[:, : pair.count]
            for (metric, level), values in found.items():
                values = np.where(live, values[:, : pair.count], 0.0)
                add_deviation(self._samples, (metric, level, at), values, live.all() or live)
                self._samples.add_curve(column_name(metric, level, at), values)
                self._samples.add_curve(f"{column_name(metric, level, at)}_squared", values**2)
        for level in pair.setup.policy.levels:
            for features, live in zip(pair.clean.features, pair.clean.live, strict=True):
                x = np.asarray(features[level], np.float64)[: pair.count][live[: pair.count]]
                self._moments[level] += np.stack(
                    [np.full(x.shape[1], len(x)), x.sum(0), (x * x).sum(0)]
                )
        visual = any(map(pair.test_env.shift.overrides, ("appearance", "pixels")))
        self._invisible &= visual and pair.setup.policy.observes == "pixels"
        if self._invisible:
            self._invisible = not play.distances(
                pair.clean.frames, pair.shifted_at_clean.frames
            ).any()

    def finish(self, findings: Findings) -> None:
        report_deviations(self._samples, findings)
        for level, (count, total, squares) in self._moments.items():
            # One means as far as an unrelated state. A collapsed encoder has no such scale.
            spread = (squares / count - (total / count) ** 2).sum()
            moved = findings.get(
                "representation_deviation", level=level, at="clean", stat="mean_square"
            )
            value = (
                math.sqrt(moved.value / (2 * spread))
                if spread > 1e-12 * (squares / count).sum()
                else math.nan
            )
            findings.add("relative_deviation", value, "measured", moved.n, level=level, at="clean")
        findings.arrays |= self._samples.curves()
        if self._invisible:
            findings.add("changes_no_pixel", 1, "measured")
            findings.assets += "; changes no pixel of this task"
            findings.notes.append("This shift changes no pixel of this task, so it tests nothing.")


def add_deviation(
    samples: Samples, key: tuple[str, str, str], values: np.ndarray, live: Any = True
) -> None:
    """Adds (steps, episodes) of a metric, level and place, over the steps that are `live`."""
    samples.add((*key, "mean"), values.mean(0, where=live))
    samples.add((*key, "mean_square"), (values**2).mean(0, where=live))
    samples.add((*key, "max"), values.max(0, where=live, initial=0))


def report_deviations(samples: Samples, findings: Findings) -> None:
    for (metric, level, at, stat), values in samples.columns().items():
        if stat == "max":
            findings.add(metric, values.max(), "measured", len(values), stat, level=level, at=at)
        else:
            findings.add_mean(metric, values, level=level, at=at, stat=stat)
        if stat == "mean":
            findings.episodes[column_name(metric, level, at)] = values


def column_name(metric: str, level: str, at: str) -> str:
    return "_".join(filter(None, (metric, level, "at", at)))


def evaluate(
    setup: Setup,
    test_envs: Sequence[Env],
    progress: bool = False,
    also: Callable[[], list[Measurement]] = list,
    one_thread: bool = False,
) -> Results:
    return pairs.run(
        setup,
        test_envs,
        on_clean=[Returns(), *also()],
        on_shift=lambda: [Returns(), Deviations(), *also()],
        progress=progress,
        one_thread=one_thread,
    )
