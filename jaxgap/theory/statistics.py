"""From n episodes to the expectation: Lemmas 6 and 8, Theorems 3 to 5, and two intervals.

`R` is the range of the quantity averaged: of a return, or twice that for a paired gap.
"""

import math
from typing import NamedTuple

import numpy as np

from jaxgap.core.errors import JaxgapError
from jaxgap.theory.constants import Bound, Constants, Magnitude, check_delta, log, magnitude
from jaxgap.theory.lemmas import lemma7
from jaxgap.theory.recursion import shift_bound
from jaxgap.theory.theorems import printed_shift_bound

_CHAINING = 4.2  # At least sum_{k>=1} 2^(1-k) sqrt(2 log(1 + 2^(k+1))) = 4.156.
_LN10 = math.log(10)


def hoeffding(R: float, n: int, delta: float = 0.05) -> float:
    """The two-sided half-width for a fixed policy on fresh episodes."""
    return R * math.sqrt(math.log(2 / check_delta(delta, n)) / (2 * n))


def empirical_bernstein(R: float, n: int, variance: float, delta: float = 0.05) -> float:
    """Maurer and Pontil's two-sided half-width, from the unbiased sample `variance`."""
    confidence = math.log(4 / check_delta(delta, n))
    if n < 2:
        return math.inf
    return math.sqrt(2 * variance * confidence / n) + 7 * R * confidence / (3 * (n - 1))


def lemma6(rademacher: float, R: float, n: int, delta: float = 0.05) -> float:
    """How far any policy's mean training return can be from its expectation."""
    return 2 * rademacher + hoeffding(R, n, delta)


def lemma8(L_J: Magnitude, K: float, m: int, n: int, R: float) -> float:
    """Bounds the Rademacher complexity of the returns of `m` parameters of norm at most `K`."""
    chained = L_J.log10 * _LN10 + log(_CHAINING * K * math.sqrt(m / n))
    return float(np.exp(min(chained, log(R / 2))))


class UniformDeviation(NamedTuple):
    """U, and the two thresholds of which, with R, it is the least."""

    value: float
    via_rademacher: float
    via_cover: float


def uniform_deviation(
    L_J: Magnitude, K: float, m: int, n: int, R: float, delta: float = 0.05
) -> UniformDeviation:
    """With probability 1 - `delta`, no policy in the ball is further than U from its mean."""
    rademacher = lemma6(lemma8(L_J, K, m, n, R), R, n, delta)
    if not R:
        return UniformDeviation(0.0, 0.0, 0.0)
    log_net = m * np.logaddexp(0.0, L_J.log10 * _LN10 + log(2 * K * n / R))
    cover = 2 * R / n + R * math.sqrt((log_net + math.log(2 / delta)) / (2 * n))
    return UniformDeviation(min(R, rademacher, cover), rademacher, cover)


def generalization_bound(
    c: Constants,
    gamma: float,
    T: int,
    n: int,
    m: int = 0,
    K: float = 0.0,
    delta: float = 0.05,
    deviation: float | None = None,
) -> Bound:
    """Theorems 3 to 5: bounds |expected test return - mean return on the n training draws|.

    By default this is Theorem 5, which is Theorem 4 when ε_r = 0; `c` must then hold on the whole
    ball of radius `K`. Pass `deviation=lemma6(...)` for Theorem 3 with your own Rademacher
    complexity, or `deviation=hoeffding(...)` for a fixed policy on fresh episodes.
    """
    shift = shift_bound(c, gamma, T)
    R = shift.return_range
    if deviation is None:
        if m < 1 or K <= 0:
            raise JaxgapError("Give the number of parameters m and their radius K, or a deviation.")
        deviation = uniform_deviation(lemma7(c, gamma, T), K, m, n, R, delta).value
    total = magnitude(np.logaddexp(shift.log10 * _LN10, log(deviation)))
    return Bound(total.log10, min(R, shift.capped + deviation), R, c.tier)


def printed_generalization_bound(
    c: Constants, gamma: float, T: int, n: int, m: int, K: float, delta: float = 0.05
) -> Magnitude:
    """Theorem 5 as printed, with each O(.) read as a factor of one. It is not a bound."""
    r_max = max(abs(c.r_lo), abs(c.r_hi))
    terms = (
        printed_shift_bound(c, gamma, T).log10 * _LN10,
        lemma7(c.replace(L_phi=c.joint), gamma, T).log10 * _LN10 + log(K * math.sqrt(m / n)),
        log(r_max * math.sqrt(math.log(1 / check_delta(delta, n)) / n)),
    )
    return magnitude(np.logaddexp.reduce(terms))
