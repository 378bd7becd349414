"""Theorems 1 and 2 and the corollaries: corrected, term by term, and as printed.

The printed forms charge a distractor for its direct effect on the reward only. They hold when
actions are rescored on frozen states, and can fail once the actions move the state.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from jaxgap.theory.constants import (
    Bound,
    Constants,
    Magnitude,
    check_delta,
    discount_sum,
    discounts,
    log,
    magnitude,
)
from jaxgap.theory.recursion import shift_bound


def shift_terms(c: Constants, gamma: float, T: int) -> dict[str, Magnitude]:
    """The terms of the uncapped `shift_bound`, which sum to it.

    `distractor_feedback` is the one that the printed Theorem 2 omits.
    """
    direct = c.L_r2 * c.L_pi1 * c.rho * discount_sum(gamma, T)
    # The action changes reach later steps through the state, as a change of dynamics would.
    sources = {
        "distractor_feedback": c.only(zeta=c.L_t2 * c.L_pi1 * c.rho),
        "dynamics": c.only(zeta=c.zeta),
        "init": c.only(epsilon=c.epsilon),
        "reward": c.only(epsilon_r=c.epsilon_r),
        "slack": c.only(B_T=c.B_T, B_phi=c.B_phi),
    }
    rest = {name: Magnitude(shift_bound(part, gamma, T).log10) for name, part in sources.items()}
    return {"distractor_direct": magnitude(log(direct))} | rest


def printed_shift_bound(c: Constants, gamma: float, T: int) -> Magnitude:
    """Theorem 2 as printed, plus Theorem 5's ε_r G. It is not a bound."""
    direct = c.L_r2 * c.L_pi1 * c.rho + c.epsilon_r
    unstacked = c.replace(L_phi=c.joint).only(zeta=c.zeta, epsilon=c.epsilon, epsilon_r=direct)
    return Magnitude(shift_bound(unstacked, gamma, T).log10)


def theorem1(c: Constants, gamma: float, T: int, L_enc: float, distortion: ArrayLike) -> Bound:
    """Bounds the cost of a distractor alone from the pixel distance that it causes.

    `distortion` is that distance over the whole stack at test states, as one number or one per
    step; its expectation bounds the expected gap. `L_enc` is the encoder's constant in pixels.
    """
    change = c.L_pi1 * L_enc * np.asarray(distortion, np.float64)
    return shift_bound(c.only(B_T=c.B_T, B_phi=c.B_phi), gamma, T, action_change=change)


def printed_theorem1(
    c: Constants, gamma: float, T: int, L_enc: float, distortion: ArrayLike
) -> float:
    """Theorem 1 as printed. It holds in open loop only."""
    return float(c.L_r2 * c.L_pi1 * L_enc * (discounts(gamma, T) * distortion).sum())


def corollary1(c: Constants, gamma: float, T: int, L_enc: float, eta: float) -> Bound:
    """Pixel noise whose norm over the stack is at most `eta`."""
    return theorem1(c, gamma, T, L_enc, eta)


def _noise_size(eta: float, sigma: float, delta: float | None) -> float:
    if delta is None:
        return math.hypot(eta, sigma)
    return eta + sigma / math.sqrt(check_delta(delta))


def corollary2(
    c: Constants,
    gamma: float,
    T: int,
    L_enc: float,
    eta: float,
    sigma: float,
    delta: float | None = None,
) -> Bound:
    """Pixel noise whose mean has norm at most `eta`, and whose covariance has trace `sigma`².

    It bounds the expected gap, or with `delta`, an episode's gap with probability 1 - `delta`.
    """
    return theorem1(c, gamma, T, L_enc, _noise_size(eta, sigma, delta))


def printed_corollary(
    c: Constants,
    gamma: float,
    T: int,
    L_enc: float,
    eta: float,
    sigma: float = 0.0,
    delta: float = 0.05,
) -> float:
    """Corollary 1 as printed, or with `sigma`, Corollary 2. They hold in open loop only."""
    return printed_theorem1(c, gamma, T, L_enc, _noise_size(eta, sigma, delta))
