"""Statistics over seeds and tasks. `scores` has one array of seeds per task."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import stats

from jaxgap.measure.intervals import Interval

Scores = Sequence[np.ndarray]
_RESAMPLES = 2000


def interquartile_mean(scores: Scores) -> np.ndarray:
    """The mean of the middle half of all runs."""
    return stats.trim_mean(np.concatenate(scores, axis=-1), 0.25, axis=-1)


def difference(scores: Scores, baseline: Scores) -> np.ndarray:
    """The difference of means, averaged over tasks."""
    return np.mean([a.mean(-1) - b.mean(-1) for a, b in zip(scores, baseline, strict=True)], axis=0)


def improvement(scores: Scores, baseline: Scores) -> np.ndarray:
    """The chance that a run beats a run of the baseline on a random task; a tie counts half."""
    signs = (
        np.sign(a[..., :, None] - b[..., None, :]) for a, b in zip(scores, baseline, strict=True)
    )
    return np.mean([(1 + sign.mean((-2, -1))) / 2 for sign in signs], axis=0)


def bootstrap(statistic: Callable[..., np.ndarray], *groups: Scores) -> Interval:
    """A 95% percentile interval, resampling seeds within each task. One seed gives none."""
    value, n = float(statistic(*groups)), min(len(seeds) for group in groups for seeds in group)
    if n < 2:
        return Interval(value, math.nan, math.nan, n)
    rng = np.random.default_rng(0)
    resampled = [
        [rng.choice(seeds, (_RESAMPLES, len(seeds))) for seeds in group] for group in groups
    ]
    lo, hi = np.percentile(statistic(*resampled), [2.5, 97.5])
    return Interval(value, float(lo), float(hi), n)
