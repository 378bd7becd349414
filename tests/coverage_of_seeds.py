"""How often each interval over seeds holds the truth. Run as a script, it prints the whole table.

A seed scores N(800, 50²), or N(100, 30²) if it fails. The baseline's seeds score N(700, 50²),
and fail as often. Each further task scores 0.8 times the one before.
"""

import functools
import math

import numpy as np

from jaxgap.measure import seeds
from jaxgap.measure.intervals import Interval, mean_interval

QUANTITIES = ("Student's alone", "mean", "difference", "improvement", "IQM")
FAILURE_RATES = (0.0, 0.05, 0.1, 0.2, 0.3, 0.4)


def draw(rng, shape, rate, tasks, level):
    def one():
        failed = rng.random(shape) < rate
        return np.where(failed, rng.normal(100, 30, shape), rng.normal(level, 50, shape))

    return [0.8**task * one() for task in range(tasks)]


@functools.cache
def truths(rate, tasks):
    rng = np.random.default_rng(1)
    ours, theirs = (np.ravel(draw(rng, 200_000, rate, tasks, level)) for level in (800, 700))
    middle = np.sort(ours)[len(ours) // 4 : -len(ours) // 4]
    values = ours.mean(), ours.mean(), (ours - theirs).mean(), (ours > theirs).mean(), middle.mean()
    return dict(zip(QUANTITIES, values, strict=True))


def interval(quantity, ours, theirs):
    def mean(scores, of=seeds.mean):
        return seeds.over_tasks([of(own) for own in scores])

    return {
        "Student's alone": lambda: mean(ours, mean_interval),
        "mean": lambda: mean(ours),
        "difference": lambda: seeds.difference(mean(ours), mean(theirs)),
        "improvement": lambda: seeds.improvement(ours, theirs) or Interval(*[math.nan] * 3, 0),
        "IQM": lambda: seeds.interquartile_mean(ours, [0.0] * len(ours)),
    }[quantity]()


def coverage(quantity, count, rate, tasks=1, studies=1000):
    """The share of simulated studies of `count` seeds, or None if they get no interval."""
    rng, truth, held = np.random.default_rng(0), truths(rate, tasks)[quantity], 0
    groups = (np.stack(draw(rng, (studies, count), rate, tasks, level), 1) for level in (800, 700))
    for ours, theirs in zip(*groups, strict=True):
        _, lo, hi, _ = interval(quantity, ours, theirs)
        if math.isnan(lo):
            return None
        held += lo <= truth <= hi
    return held / studies


if __name__ == "__main__":
    for tasks in (1, 6):
        for quantity in QUANTITIES:
            cells = []
            for count in (2, 3, 5, 10):
                normal, *failing = (coverage(quantity, count, p, tasks) for p in FAILURE_RATES)
                cells.append("none" if normal is None else f"{normal:.1%} / {min(failing):.1%}")
            print(f"| {quantity} | {tasks} | {' | '.join(cells)} |")
