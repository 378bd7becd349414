"""Does a deviation predict the gap? Spearman's correlation over agents, checkpoints and shifts.

No predictor needs a test rollout. Points of one run are dependent, so the interval resamples whole
runs. Give the study `--set=stages=N` for checkpoints.
"""

import math
import warnings

import numpy as np
from scipy import stats

from experiments import common
from jaxgap.measure.findings import with_interval
from jaxgap.measure.intervals import Interval
from jaxgap.report.canvas import color_of, panels, plain, with_legend
from jaxgap.report.cells import Cell

PREDICTORS = {
    "representation, conv": (
        "representation_deviation",
        {"level": "conv", "at": "clean", "stat": "mean"},
    ),
    "representation, projection": (
        "representation_deviation",
        {"level": "projection", "at": "clean", "stat": "mean"},
    ),
    "scale-free, conv": ("relative_deviation", {"level": "conv"}),
    "scale-free, projection": ("relative_deviation", {"level": "projection"}),
    "policy deviation": ("policy_deviation", {"at": "clean", "stat": "mean"}),
    "first-order gap": ("first_order_gap", {}),
}
_MIN_RUNS = 3


def rank_correlation(runs: list[np.ndarray]) -> Interval:
    """Each run is an array of (predictor, gap) rows. Fewer than three runs give no interval."""

    def spearman(chosen: np.ndarray) -> float:
        with warnings.catch_warnings(action="ignore"):  # Constant input gives NaN.
            return float(stats.spearmanr(*np.concatenate([runs[i] for i in chosen]).T).statistic)

    lo = hi = math.nan
    if len(runs) >= _MIN_RUNS:
        resampled = np.random.default_rng(0).integers(len(runs), size=(2000, len(runs)))
        lo, hi = np.nanpercentile(list(map(spearman, resampled)), [2.5, 97.5])
    return Interval(spearman(np.arange(len(runs))), lo, hi, len(runs))


def draw(task: str, cells: list[Cell]) -> None:
    records = [
        {
            "predictor": name,
            "agent": cell.label.title,
            "seed": cell.label.seed,
            "frames": cell.label.frames,
        }
        | {
            "run": cell.record["path"],
            "shift": found.shift,
            "assets": found.assets,
            "value": row.value,
            "gap": found["gap"].value,
        }
        for name, (metric, where) in PREDICTORS.items()
        for cell in cells
        for found in cell.results.values()
        if (row := found.find(metric, **where)) and math.isfinite(row.value)
    ]
    common.need(records, "shifted results")
    groups = common.by(records, lambda r: r["predictor"])
    agents = list(common.by(records, lambda r: r["agent"]))
    canvas, axes = panels(list(groups), columns=3)
    for ax, (name, points) in zip(axes, groups.items(), strict=True):
        runs = [
            np.array([(r["value"], r["gap"]) for r in run])
            for run in common.by(points, lambda r: r["run"]).values()
        ]
        rho = rank_correlation(runs)
        summary = f"Spearman {with_interval(rho)}, {len(runs)} runs"
        print(f"{task}, {name}: {summary}, {len(points)} points")
        for agent, own in common.by(points, lambda r: r["agent"]).items():
            ax.plot(
                [r["value"] for r in own],
                [r["gap"] for r in own],
                "o",
                ms=4,
                color=color_of(agents.index(agent)),
                label=plain(agent),
            )
        ax.set_title(summary, fontsize=9)
        ax.set(xlabel=name, ylabel="gap")
        if name == "first-order gap":
            # Its values have any size and either sign, so only zero and the ends are marked.
            extreme = max(abs(r["value"]) for r in points) or 1.0
            edge = 10.0 ** math.ceil(math.log10(extreme))
            ax.set_xscale("symlog", linthresh=edge / 1000)
            ax.set_xticks([-edge, 0, edge])
            ax.minorticks_off()
        for record in points:
            record |= {"spearman": rho.value, "spearman_lo": rho.lo, "spearman_hi": rho.hi}
    common.save(f"thesis_{task}", with_legend(canvas), records)


if __name__ == "__main__":
    common.run(draw, every_budget=True)
