"""Do the claims of Lyu et al. hold in a table that `per_seed` wrote?

They are that DrQ deviates most, that SODA, SVEA and PIE-G deviate least, and that deviation
predicts the gap. Only the paper's six agents take part, and PAD without adaptation.
"""

import csv
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from absl import app, flags

from experiments import common
from experiments.thesis import rank_correlation
from jaxgap.measure.findings import figure, with_interval

_TABLE = flags.DEFINE_string("table", "experiments/studies/paper.csv", "What per_seed wrote.")
_AGENTS = ("drq", "curl", "pad", "soda", "svea", "pieg")
_ROBUST = ("soda", "svea", "pieg")
_KINDS = {
    "policy": "policy_deviation",
    "projection": "representation_deviation_projection",
    "conv, scale-free": "relative_deviation_conv",
}


def verdicts(deviations: Mapping[str, float]) -> tuple[bool | None, bool | None]:
    """Whether the first two claims hold among these agents; None if there is nothing to compare."""

    def above(high: list[str], low: list[str]) -> bool | None:
        pairs = [deviations[a] > deviations[b] for a in high for b in low]
        return all(pairs) if pairs else None

    def split(names: tuple[str, ...]) -> tuple[list[str], list[str]]:
        return [a for a in deviations if a in names], [a for a in deviations if a not in names]

    return above(*split(("drq",))), above(*reversed(split(_ROBUST)))


def print_rankings(found: common.Records) -> None:
    """By the mean over seeds."""
    rows, words = [], {True: "holds", False: "fails", None: ""}
    for kind, column in _KINDS.items():
        for shift, under in common.by(found, lambda r: r["shift"]).items():
            agents = common.by([r for r in under if r[column]], lambda r: r["agent"])
            means = {a: np.mean([float(r[column]) for r in own]) for a, own in agents.items()}
            ranked = sorted(means, key=means.__getitem__, reverse=True)
            order = ", ".join(f"{agent} {figure(means[agent])}" for agent in ranked)
            rows.append([kind, shift, order, *(words[held] for held in verdicts(means))])
    common.print_table(["Deviation", "Shift", "Largest first", "DrQ most", "The three least"], rows)


def print_correlations(found: common.Records) -> None:
    """Over all shifts, and within each, where a harder shift cannot explain it."""
    groups = {"all shifts": found} | common.by(found, lambda r: r["shift"])

    def spearman(records: common.Records, column: str) -> str:
        runs = common.by([r for r in records if r[column]], lambda r: (r["agent"], r["seed"]))
        points = [np.array([(r[column], r["gap"]) for r in run], float) for run in runs.values()]
        return with_interval(rank_correlation(points))

    rows = [[kind, *(spearman(g, name) for g in groups.values())] for kind, name in _KINDS.items()]
    common.print_table(["Spearman with the gap", *groups], rows)


def main(argv: list[str]) -> None:
    rows = csv.DictReader(Path(_TABLE.value).read_text(encoding="utf-8-sig").splitlines())
    found = [
        row | {"agent": name}
        for row in rows
        if (name := row["agent"].split()[0]) in _AGENTS
        and row["shift"] != "clean"
        and not row["agent"].endswith((" adapted)", "(adapted)"))
    ]
    if not found:
        sys.exit(f"{_TABLE.value} has no shifted results of {', '.join(_AGENTS)}.")
    print_rankings(found)
    print_correlations(found)


if __name__ == "__main__":
    app.run(main)
