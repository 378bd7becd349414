"""Lemmas 1 to 5 and 7: deviations of one step, and how they compound."""

import math

import numpy as np
from numpy.typing import ArrayLike

from jaxgap.core.errors import JaxgapError
from jaxgap.theory.constants import Constants, Magnitude, log, magnitude
from jaxgap.theory.recursion import recursion, shift_bound


def _parameter_constant(c: Constants) -> float:
    if c.L_pi2 is None:
        raise JaxgapError("This needs the policy's constant in its parameters. Set L_pi2.")
    return c.L_pi2


def lemma1(c: Constants, representation: ArrayLike, parameters: float = 0.0) -> np.ndarray:
    """Bounds |a' - a| from |φ' - φ| and |θ' - θ|."""
    moved = _parameter_constant(c) * parameters if parameters else 0.0
    return c.L_pi1 * np.asarray(representation, np.float64) + moved


def lemma2(c: Constants, state: ArrayLike, representation: ArrayLike) -> np.ndarray:
    """Bounds the next |s' - s| from this step's |s' - s| and |φ' - φ|, with ζ and the slack."""
    return (
        c.L_t1 * np.asarray(state, np.float64) + c.L_t2 * lemma1(c, representation) + c.zeta + c.B_T
    )


def lemma3(c: Constants, state: ArrayLike, representation: ArrayLike) -> np.ndarray:
    """Bounds |r' - r| from |s' - s| and |φ' - φ|, with ε_r."""
    return c.L_r1 * np.asarray(state, np.float64) + c.L_r2 * lemma1(c, representation) + c.epsilon_r


def lemma4(c: Constants, T: int) -> np.ndarray:
    """log10 of the bound on |s'_t - s_t| from ε alone: ν^t ε, without a frame stack."""
    return recursion(c.only(epsilon=c.epsilon), T).state / math.log(10)


def lemma5(c: Constants, T: int) -> np.ndarray:
    """log10 of the bound on |s'_t - s_t| from ζ alone: ζ Σ_{j<t} ν^j, without a frame stack."""
    return recursion(c.only(zeta=c.zeta), T).state / math.log(10)


def sensitivity(c: Constants, gamma: float, T: int) -> Magnitude:
    """S: the bound on the gap when every action is changed by one unit."""
    return Magnitude(shift_bound(c.only(), gamma, T, action_change=1.0).log10)


def lemma7(c: Constants, gamma: float, T: int) -> Magnitude:
    """L_J = L_pi2 S, the return's Lipschitz constant in the parameters. It needs zero slack."""
    return Magnitude(magnitude(log(_parameter_constant(c))).log10 + sensitivity(c, gamma, T).log10)
