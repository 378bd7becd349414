"""The one recursion behind every Lipschitz bound on the gap."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxgap.theory.constants import Bound, Constants, discounts, log, summed

_add = np.logaddexp.reduce


class Deviations(NamedTuple):
    """Natural logarithms of the bounds e_t, d_t and b_t, for t = 0..T."""

    action: np.ndarray
    state: np.ndarray
    reward: np.ndarray


def recursion(c: Constants, T: int, action_change: ArrayLike | None = None) -> Deviations:
    """Bounds each step's deviations between the closed-loop training and test runs.

        d_t     = epsilon for t <= 0
        e_t     = L_pi1 (sum_j L_phi[j] d_{t-j} + B_phi) + u_t
        d_{t+1} = L_t1 d_t + L_t2 e_t + zeta + B_T
        b_t     = L_r1 d_t + L_r2 e_t + epsilon_r

    `action_change` is u_t, the distractor's change of the action *at the test state*; one number
    or one per step. By default it is L_pi1 rho.
    """
    steps = len(discounts(1.0, T))
    change = np.broadcast_to(c.L_pi1 * c.rho if action_change is None else action_change, steps)
    forcing, feedback = log(change + c.L_pi1 * c.B_phi), log(c.L_pi1) + log(c.L_phi)
    transition, drift = log([c.L_t1, c.L_t2]), log(c.zeta + c.B_T)
    recent = np.full(len(feedback), log(c.epsilon))  # Newest first.
    action, state = np.empty(steps), np.empty(steps)
    for t in range(steps):
        state[t], action[t] = recent[0], np.logaddexp(_add(feedback + recent), forcing[t])
        following = np.logaddexp(_add(transition + [state[t], action[t]]), drift)
        recent = np.r_[following, recent[:-1]]
    reward = np.logaddexp(np.logaddexp(log(c.L_r1) + state, log(c.L_r2) + action), log(c.epsilon_r))
    return Deviations(action, state, reward)


def shift_bound(
    constants: Constants, gamma: float = 0.99, T: int = 249, action_change: ArrayLike | None = None
) -> Bound:
    """Theorem 2, corrected for feedback and extended by ε_r. It holds for every episode."""
    steps = recursion(constants, T, action_change).reward
    return summed(steps, gamma, constants.W, constants.tier)
