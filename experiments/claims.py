"""Do the claims of Lyu et al. hold: that DrQ deviates most, and SODA, SVEA and PIE-G least?

Agents are ranked by their mean over seeds, for each shift and each kind of deviation. Only the
paper's six take part, and PAD without adaptation. `thesis` tests the third claim.
"""

from collections.abc import Mapping

import numpy as np

from experiments import common, per_seed
from jaxgap.measure.findings import figure
from jaxgap.report.cells import Cell

_AGENTS = ("drq", "curl", "pad", "soda", "svea", "pieg")
_ROBUST = ("soda", "svea", "pieg")
_KINDS = {
    "policy": "policy_deviation",
    "projection": "representation_deviation_projection",
    "conv, scale-free": "relative_deviation_conv",
}


def verdicts(deviations: Mapping[str, float]) -> tuple[bool | None, bool | None]:
    """Whether each claim holds among these agents; None if there is nothing to compare."""

    def above(high: list[str], low: list[str]) -> bool | None:
        pairs = [deviations[a] > deviations[b] for a in high for b in low]
        return all(pairs) if pairs else None

    def split(names: tuple[str, ...]) -> tuple[list[str], list[str]]:
        return [a for a in deviations if a in names], [a for a in deviations if a not in names]

    return above(*split(("drq",))), above(*reversed(split(_ROBUST)))


def draw(task: str, cells: list[Cell]) -> None:
    found = [
        record | {"agent": cell.label.agent}
        for cell in cells
        if cell.label.agent in _AGENTS and cell.policy_variant != "adapted"
        for record in per_seed.records([cell])
        if record["shift"] != "clean"
    ]
    common.need(found, "shifted results of the paper's agents")
    rows, words = [], {True: "holds", False: "fails", None: ""}
    for kind, column in _KINDS.items():
        for shift, under in common.by(found, lambda r: r["shift"]).items():
            agents = common.by([r for r in under if column in r], lambda r: r["agent"])
            means = {a: float(np.mean([r[column] for r in own])) for a, own in agents.items()}
            ranked = sorted(means, key=means.__getitem__, reverse=True)
            order = ", ".join(f"{agent} {figure(means[agent])}" for agent in ranked)
            rows.append([kind, shift, order, *(words[held] for held in verdicts(means))])
    heading = f"Deviation on {task}", "Shift", "Largest first", "DrQ most", "The three least"
    common.print_table(heading, rows)


if __name__ == "__main__":
    common.run(draw)
