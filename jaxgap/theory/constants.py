"""The inputs and outputs of a bound."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from jaxgap.core.errors import JaxgapError, unknown

TIERS = ("estimated", "measured", "certified")  # Weakest first.
VACUOUS_RATIO = 0.9
SHIFT_SIZES = ("rho", "zeta", "epsilon", "epsilon_r", "B_T", "B_phi")


def weakest(*tiers: str) -> str:
    """A result takes the tier of its weakest input."""
    return min(tiers, key=TIERS.index)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Constants:
    """Lipschitz constants, and the size of each difference between training and test.

    Attributes:
      L_t1: of the transition, in the state.
      L_t2: of the transition, in the action.
      L_pi1: of the policy, in the representation.
      L_phi: of encoder∘render, in the state j steps back, newest first. One number if unstacked.
      L_r1: of the reward, in the state.
      L_r2: of the reward, in the action.
      rho: the largest representation deviation, at test states.
      zeta: the largest difference between the transitions.
      epsilon: the largest difference between the initial states.
      epsilon_r: the largest difference between the rewards.
      r_lo: the least reward of a step, in training or test.
      r_hi: the greatest.
      L_pi2: of the policy, in all of its parameters. Only Lemmas 1, 7 and 8 need it.
      B_T: additive slack in the transition's Lipschitz inequality.
      B_phi: additive slack in that of encoder∘render, such as 8-bit rounding.
      L_phi_joint: of encoder∘render in the whole stack, for the printed formulas. By default the
        Euclidean norm of `L_phi`.
      tier: `certified` only if every constant is a proven upper bound.
    """

    L_t1: float
    L_t2: float
    L_pi1: float
    L_phi: Sequence[float] | float
    L_r1: float
    L_r2: float
    rho: float = 0.0
    zeta: float = 0.0
    epsilon: float = 0.0
    epsilon_r: float = 0.0
    r_lo: float = 0.0
    r_hi: float = 1.0
    L_pi2: float | None = None
    B_T: float = 0.0
    B_phi: float = 0.0
    L_phi_joint: float | None = None
    tier: str = "estimated"

    def __post_init__(self) -> None:
        object.__setattr__(self, "L_phi", tuple(np.ravel(self.L_phi).astype(float).tolist()))
        if self.tier not in TIERS:
            raise unknown("tier", self.tier, TIERS)
        for name, value in vars(self).items():
            if name in ("tier", "r_lo", "r_hi") or value is None:
                continue
            if not np.size(value) or not np.all(np.isfinite(value) & (np.asarray(value) >= 0)):
                raise JaxgapError(f"{name} must be finite and at least 0, not {value}.")
        if not -math.inf < self.r_lo <= self.r_hi < math.inf:
            raise JaxgapError(f"Rewards need finite r_lo <= r_hi, not {self.r_lo} and {self.r_hi}.")

    @property
    def W(self) -> float:
        """The width of one step's reward range."""
        return self.r_hi - self.r_lo

    @property
    def joint(self) -> float:
        return float(np.linalg.norm(self.L_phi)) if self.L_phi_joint is None else self.L_phi_joint

    @property
    def nu(self) -> float:
        """The paper's growth factor per step. On a frame stack it bounds nothing."""
        return self.L_t1 + self.L_t2 * self.L_pi1 * self.joint

    @property
    def lambda_(self) -> float:
        """The paper's closed-loop constant of the reward."""
        return self.L_r1 + self.L_r2 * self.L_pi1 * self.joint

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def only(self, **sizes: float) -> Self:
        """The same system with every difference and slack zero, except those given."""
        return self.replace(**(dict.fromkeys(SHIFT_SIZES, 0.0) | sizes))


@dataclasses.dataclass(frozen=True)
class Magnitude:
    """A non-negative number that may be too large for a float. Zero has `log10 == -inf`."""

    log10: float

    @property
    def value(self) -> float:
        return math.inf if self.log10 > 308 else 10.0**self.log10


@dataclasses.dataclass(frozen=True)
class Bound(Magnitude):
    """A bound on |discounted gap|.

    Attributes:
      log10: of the uncapped bound.
      capped: the bound when no step may cost more than the reward's range.
      return_range: R, which the gap cannot exceed in any case.
      tier: that of the weakest input.
    """

    capped: float
    return_range: float
    tier: str

    @property
    def ratio(self) -> float:
        return self.capped / self.return_range if self.return_range else 0.0

    @property
    def vacuous(self) -> bool:
        return self.ratio >= VACUOUS_RATIO


def log(x: Any) -> Any:
    """The natural logarithm in float64, with log 0 = -inf."""
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(x, np.float64))


def magnitude(natural_log: float) -> Magnitude:
    return Magnitude(float(natural_log / math.log(10)))


def check_delta(delta: float, n: int = 1) -> float:
    if not 0 < delta < 1 or n < 1:
        raise JaxgapError(f"delta must lie in (0, 1) and n be at least 1, not {delta} and {n}.")
    return delta


def discounts(gamma: float, T: int) -> np.ndarray:
    """γ^t for t = 0..T."""
    if not 0 <= gamma <= 1 or T < 0 or int(T) != T:
        raise JaxgapError(f"gamma must lie in [0, 1] and T be a whole number, not {gamma} and {T}.")
    return np.float64(gamma) ** np.arange(T + 1)


def discount_sum(gamma: float, T: int) -> float:
    """G, the sum of γ^t for t = 0..T."""
    return float(discounts(gamma, T).sum())


def summed(log_steps: np.ndarray, gamma: float, W: float, tier: str) -> Bound:
    """The bound from the logarithm of each step's bound on the reward's deviation."""
    weights = discounts(gamma, len(log_steps) - 1)
    log_weights = np.r_[0.0, log(gamma) * np.arange(1, len(log_steps))]
    total = np.logaddexp.reduce(log_weights + log_steps)
    capped = weights @ np.exp(np.minimum(log_steps, log(W)))
    return Bound(magnitude(total).log10, float(capped), W * float(weights.sum()), tier)
