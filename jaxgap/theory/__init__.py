"""The bounds of Lyu et al. from constants and recorded arrays, in float64.

Steps are t = 0..T. Norms are Euclidean and not squared. docs/theory.md gives each statement.
"""

from jaxgap.theory.constants import Bound, Constants, Magnitude, discount_sum, weakest
from jaxgap.theory.lemmas import lemma1, lemma2, lemma3, lemma4, lemma5, lemma7, sensitivity
from jaxgap.theory.paths import (
    Linearization,
    adjoints,
    first_order_gap,
    growth_rates,
    paired_bound,
    secant_bound,
    total_variation_bound,
)
from jaxgap.theory.recursion import recursion, shift_bound
from jaxgap.theory.statistics import (
    empirical_bernstein,
    generalization_bound,
    hoeffding,
    lemma6,
    lemma8,
    printed_generalization_bound,
    uniform_deviation,
)
from jaxgap.theory.theorems import (
    corollary1,
    corollary2,
    printed_corollary,
    printed_shift_bound,
    printed_theorem1,
    shift_terms,
    theorem1,
)

__all__ = [
    "Bound",
    "Constants",
    "Linearization",
    "Magnitude",
    "adjoints",
    "corollary1",
    "corollary2",
    "discount_sum",
    "empirical_bernstein",
    "first_order_gap",
    "generalization_bound",
    "growth_rates",
    "hoeffding",
    "lemma1",
    "lemma2",
    "lemma3",
    "lemma4",
    "lemma5",
    "lemma6",
    "lemma7",
    "lemma8",
    "paired_bound",
    "printed_corollary",
    "printed_generalization_bound",
    "printed_shift_bound",
    "printed_theorem1",
    "recursion",
    "secant_bound",
    "sensitivity",
    "shift_bound",
    "shift_terms",
    "theorem1",
    "total_variation_bound",
    "uniform_deviation",
    "weakest",
]
