"""Statistics over training seeds, with 95% intervals. `scores` has one array of seeds per task.

docs/experiments.md gives the methods and their measured coverage.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special, stats

from jaxgap.measure.intervals import Interval, mean_interval

Scores = Sequence[np.ndarray]
MIN_SEEDS = 3
MIN_IQM_SEEDS, MIN_IQM_RUNS = 5, 10
_RESAMPLES = 2000


def mean(seeds: np.ndarray, failed: Sequence[float] = (0.0,)) -> Interval:
    """Student's interval, widened towards each value in `failed` that a failed seed could have.

    Seeds that all succeed agree closely, and say nothing of a failure that none of them drew. The
    allowance is for the highest rate of failure that so many seeds miss one time in twenty.
    """
    value, _, hi, n = mean_interval(seeds)
    if n < MIN_SEEDS:
        return Interval(value, math.nan, math.nan, n)
    unseen = 1 - 0.05 ** (1 / n)
    below = math.hypot(hi - value, unseen * (value - min(value, *failed)))
    above = math.hypot(hi - value, unseen * (max(value, *failed) - value))
    return Interval(value, value - below, value + above, n)


def over_tasks(means: Sequence[Interval]) -> Interval:
    """The average of independent means. Their margins on each side add in squares."""
    if len(means) == 1:
        return means[0]
    value = float(np.mean([own.value for own in means]))
    below = math.hypot(*(own.value - own.lo for own in means)) / len(means)
    above = math.hypot(*(own.hi - own.value for own in means)) / len(means)
    return Interval(value, value - below, value + above, min(own.n for own in means))


def difference(ours: Interval, baseline: Interval) -> Interval:
    """The difference of two independent means. Their margins add in squares."""
    value = ours.value - baseline.value
    below = math.hypot(ours.value - ours.lo, baseline.hi - baseline.value)
    above = math.hypot(ours.hi - ours.value, baseline.value - baseline.lo)
    return Interval(value, value - below, value + above, min(ours.n, baseline.n))


def improvement(scores: Scores, baseline: Scores) -> Interval | None:
    """The chance that a run beats a run of the baseline on a random task; a tie counts half.

    On a task it varies no more than a proportion over the smaller group of seeds, so it gets
    Clopper and Pearson's interval for so many trials. Too few seeds give None.
    """
    pairs = list(zip(scores, baseline, strict=True))
    counts = [min(len(a), len(b)) for a, b in pairs]
    if min(counts) < MIN_SEEDS:
        return None
    value = float(np.mean([(1 + np.sign(a[:, None] - b).mean()) / 2 for a, b in pairs]))
    trials = len(counts) ** 2 / sum(1 / count for count in counts)
    wins, losses = value * trials, (1 - value) * trials
    lo = special.betaincinv(wins, losses + 1, 0.025) if wins else 0.0
    hi = special.betaincinv(wins + 1, losses, 0.975) if losses else 1.0
    return Interval(value, float(lo), float(hi), min(counts))


def interquartile_mean(scores: Scores, floors: Sequence[float]) -> Interval:
    """The mean of the middle half of all runs, with a bootstrap of seeds within each task.

    Plain percentiles are too narrow for few runs. Each resample therefore has one seed fewer, and
    the percentiles are as far out as Student's. The lower end draws from one seed more on each
    task, which has failed and scores that task's entry in `floors`.
    """

    def of(runs: Scores) -> np.ndarray:
        return stats.trim_mean(np.concatenate(runs, axis=-1), 0.25, axis=-1)

    value, n, runs = float(of(scores)), min(map(len, scores)), sum(map(len, scores))
    if n < MIN_IQM_SEEDS or runs < MIN_IQM_RUNS:
        return Interval(value, math.nan, math.nan, n)
    rng = np.random.default_rng(0)
    pairs = zip(scores, floors, strict=True)
    low = [rng.choice([*seeds, floor], (_RESAMPLES, len(seeds) - 1)) for seeds, floor in pairs]
    high = [rng.choice(seeds, (_RESAMPLES, len(seeds) - 1)) for seeds in scores]
    tail = special.ndtr(special.stdtrit(runs - len(scores), 0.025))
    lo, hi = np.quantile(of(low), tail), np.quantile(of(high), 1 - tail)
    return Interval(value, float(lo), float(hi), n)
