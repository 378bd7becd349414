"""Tighter quantities, computed along one recorded pair of episodes.

Arrays have one entry per step t = 0..T. F and c are the clean closed-loop transition and reward
on the stacked state x, and primes mark the test run.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxgap.theory.constants import Bound, discounts, log, summed


def paired_bound(reward_change: ArrayLike, gamma: float, W: float) -> Bound:
    """The bound from each step's L_r1 |s' - s| + L_r2 |a' - a| + ε_r, or any such bound."""
    return summed(log(reward_change), gamma, W, "measured")


def secant_bound(
    *,
    distance: ArrayLike,
    spread: ArrayLike,
    forcing: ArrayLike,
    reward_spread: ArrayLike,
    reward_forcing: ArrayLike,
    gamma: float,
    W: float,
) -> Bound:
    """The recursion with each step's own secants in place of global constants.

    Args:
      distance: |x'_t - x_t|.
      spread: |F(x'_t) - F(x_t)|.
      forcing: |x'_{t+1} - F(x'_t)|.
      reward_spread: |c(x'_t) - c(x_t)|.
      reward_forcing: |r'_t - c(x'_t)|.
      gamma: the discount.
      W: the width of the reward's range.
    """
    apart, spreads, forcings = log(distance), log(spread), log(forcing)
    # D_t / |x'_t - x_t| is how far the bound has drifted above the truth; 1 where they coincide.
    excess, bound = np.zeros(len(apart)), apart[0]
    for t in range(len(apart)):
        excess[t] = bound - apart[t] if apart[t] > -np.inf else 0.0
        bound = np.logaddexp(excess[t] + spreads[t], forcings[t])
    steps = np.logaddexp(excess + log(reward_spread), log(reward_forcing))
    return summed(steps, gamma, W, "measured")


class Linearization(NamedTuple):
    """Jacobians along the clean run.

    Attributes:
      A: dF/dx, (steps, x, x).
      B: the next x in the action, (steps, x, actions).
      c_x: dc/dx, (steps, x).
      r_a: the reward in the action, (steps, actions).
    """

    A: np.ndarray
    B: np.ndarray
    c_x: np.ndarray
    r_a: np.ndarray


def growth_rates(A: np.ndarray) -> np.ndarray:
    """log |A_{t-1} ... A_0| / t for t = 1..steps, to be read beside log ν and -log γ."""
    product, total, rates = np.eye(A.shape[-1]), 0.0, []
    for t, matrix in enumerate(np.asarray(A, np.float64), start=1):
        product = matrix @ product
        norm = np.linalg.norm(product, 2)
        product, total = product / (norm or 1.0), total + log(norm)
        rates.append(total / t)
    return np.array(rates)


def adjoints(path: Linearization, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    """The return from step t on, differentiated: p_t in x_t (with p_{T+1} = 0), and q_t in a_t."""
    p, q = np.zeros((len(path.A) + 1, path.A.shape[-1])), np.zeros(path.r_a.shape)
    with np.errstate(over="ignore", invalid="ignore"):  # Chaos can overflow; the result says so.
        for t in reversed(range(len(path.A))):
            q[t] = path.r_a[t] + gamma * p[t + 1] @ path.B[t]
            p[t] = path.c_x[t] + gamma * p[t + 1] @ path.A[t]
    return p, q


class FirstOrder(NamedTuple):
    """The linear prediction of test minus clean return, and the distractor's envelope."""

    gap: float
    envelope: float


def first_order_gap(
    path: Linearization,
    gamma: float,
    action_change: ArrayLike,
    start_change: ArrayLike = 0.0,
    state_change: ArrayLike = 0.0,
    reward_change: ArrayLike = 0.0,
) -> FirstOrder:
    """Predicts the gap from what the shift changes at the clean run's own states.

    The changes are of each action, of x_0, of each next x and of each reward.
    """
    p, q = adjoints(path, gamma)
    weights, change = discounts(gamma, len(q) - 1), np.asarray(action_change, np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        steps = (q * change).sum(1) + gamma * (p[1:] * state_change).sum(1) + reward_change
        envelope = weights @ (np.linalg.norm(q, axis=1) * np.linalg.norm(change, axis=-1))
        return FirstOrder(float((p[0] * start_change).sum() + weights @ steps), float(envelope))


def total_variation_bound(kappa: float, dr: float, W: float, gamma: float, T: int) -> Bound:
    """Bounds the expected gap of a discrete MDP, by maximal coupling.

    `kappa` and `dr` are the largest total variation between next states, and the largest change of
    reward, that the distractor causes in any state.
    """
    return summed(log(W - (W - dr) * (1 - kappa) ** np.arange(T + 1)), gamma, W, "certified")
