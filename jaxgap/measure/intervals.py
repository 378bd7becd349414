"""Confidence intervals of a mean."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


class Interval(NamedTuple):
    """A mean of `n` values. `lo` and `hi` are NaN when there is only one."""

    value: float
    lo: float
    hi: float
    n: int


def mean_interval(samples: ArrayLike, confidence: float = 0.95) -> Interval:
    """Student's interval over independent samples: episodes of one policy, or means of seeds."""
    values = np.asarray(samples, np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        mean, n = float(values.mean()), len(values)
        if n < 2:
            return Interval(mean, math.nan, math.nan, n)
        half = float(
            special.stdtrit(n - 1, (1 + confidence) / 2) * values.std(ddof=1) / math.sqrt(n)
        )
    return Interval(mean, mean - half, mean + half, n)
