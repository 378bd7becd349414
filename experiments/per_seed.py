"""Returns, deviations and bounds with one row per seed and shift, and their means over seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from experiments import common
from jaxgap.measure.findings import Findings, figure
from jaxgap.report.cells import Cell

_METRICS = (
    "return",
    "gap",
    "return_dm_control",
    "policy_deviation",
    "representation_deviation",
    "relative_deviation",
)
_BOUNDS = ("gap_discounted", "return_range", "bound_paired", "bound_secant", "log10_bound_theorem2")
_PRINTED = ("return", "policy_deviation")


def numbers(found: Findings) -> dict[str, float]:
    """Means over episodes, with deviations at the clean run's states, and L_π1 in each tier."""
    wanted = (
        (*_METRICS, *_BOUNDS) if any(r.metric == "bound_paired" for r in found.rows) else _METRICS
    )
    means = {
        "_".join(filter(None, (row.metric, row.level))): row.value
        for row in found.rows
        if row.metric in wanted and row.at != "test" and row.stat in ("", "mean")
    }
    slopes = {f"L_pi1_{row.tier}": row.value for row in found.rows if row.metric == "L_pi1"}
    return {name: float(f"{value:.5g}") for name, value in (means | slopes).items()}


def records(cells: Sequence[Cell]) -> common.Records:
    return [
        {"task": cell.label.task, "agent": cell.label.title, "seed": cell.label.seed}
        | {"frames": cell.label.frames, "shift": common.shift_title(found.shift, found.assets)}
        | {"episodes": found["return"].n}
        | numbers(found)
        for cell in cells
        for found in cell.results.values()
    ]


def mean_and_spread(rows: Sequence[dict[str, Any]], column: str) -> str:
    if not (values := [row[column] for row in rows if column in row]):
        return ""
    spread = f" ± {figure(np.std(values, ddof=1))}" if len(values) > 1 else ""
    return figure(np.mean(values)) + spread


def draw(task: str, cells: list[Cell]) -> None:
    found = records(cells)
    runs = common.by(found, lambda row: (row["agent"], row["frames"]))
    for column in _PRINTED:
        shifts = list(dict.fromkeys(row["shift"] for row in found if column in row))
        rows = [
            [agent, f"{frames:,}", str(len({row["seed"] for row in own}))]
            + [mean_and_spread([r for r in own if r["shift"] == s], column) for s in shifts]
            for (agent, frames), own in runs.items()
        ]
        common.print_table([f"{task}, {column}", "Frames", "Seeds", *shifts], rows)
    print(f"Wrote {common.save_table(f'per_seed_{task}', found)}")


if __name__ == "__main__":
    common.run(draw)
