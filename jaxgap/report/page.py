"""The self-contained HTML report."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np

from jaxgap.measure.findings import PRIVILEGED, Findings, Results, figure, with_interval
from jaxgap.render.appearance import FACTORS
from jaxgap.report import figures, images, summary, tables
from jaxgap.report.cells import Cell, over_seeds
from jaxgap.theory.constants import TIERS, VACUOUS_RATIO

_WORST_DRAWS = 3
_CONSTANTS = {
    "L_t1": "next state, in the state",
    "L_t2": "next state, in the action",
    "L_r1": "reward, in the state",
    "L_r2": "reward, in the action",
    "L_render": "frame, in the state",
    "L_enc": "representation, in the pixels",
    "L_phi": "representation, in the stacked state",
    "L_pi1": "action, in the representation",
    "L_policy": "action, in the pixels",
    "L_pi2": "action, in the parameters",
}
_FIGURES = ("deviations", "theorem_terms", "lemmas", "hybrid", "secants", "sensitivity")


def _power(log10: float) -> str:
    """A number from its logarithm, however large."""
    return figure(10**log10) if log10 < 6 else f"{10 ** (log10 % 1):.2g}e+{log10 // 1:.0f}"


def _worst_draws(found: Findings) -> list[tuple[str, float, int]]:
    """The clips or palettes with the largest mean gap, and how many episodes drew each."""
    gaps = defaultdict(list)
    for draw, gap in zip(found.episodes["draw"].tolist(), found.episodes["gap"], strict=True):
        gaps[draw].append(gap)
    ranked = sorted(
        ((draw, float(np.mean(g)), len(g)) for draw, g in gaps.items() if draw), key=lambda x: -x[1]
    )
    return ranked[:_WORST_DRAWS]


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxgap.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"figure": figure, "interval": with_interval, "power": _power}
    environment.globals |= {"worst_draws": _worst_draws, "TIERS": TIERS, "VACUOUS": VACUOUS_RATIO}
    environment.globals |= {"CONSTANTS": _CONSTANTS, "FACTORS": (*FACTORS, "pixels", "all")}
    environment.globals |= {"PRIVILEGED": PRIVILEGED}
    return environment.get_template("report.html")


def _pictures(results: Results) -> dict[str, Any]:
    drawn = {name: getattr(figures, name)(results) for name in _FIGURES}
    return {name: canvas and images.plot(canvas) for name, canvas in drawn.items()} | {
        "twins": {
            found.shift: images.twins(a["worst_clean"], a["worst_test"], int(a["worst_parts_at"]))
            for found in results.values()
            if "worst_test" in (a := found.arrays)
        }
    }


def render(
    cells: Sequence[Cell],
    stages: Sequence[Cell],
    over_runs: Sequence[dict[str, Any]],
    drawn: dict[Any, Any] | None = None,
    warnings: Sequence[str] = (),
) -> str:
    """The page for `cells`. Each agent's first seed gets a section with its figures.

    `stages` also has the runs' earlier budgets, and `over_runs` is `summary.records(cells)`.
    `drawn` remembers figures, for a study whose runs have just drawn them for their own pages.
    """
    drawn = {} if drawn is None else drawn
    detailed = [
        group[0]
        for group in over_seeds(cells)
        if group[0].label.agent != "random" or len(cells) == 1
    ]
    frames: dict[tuple[str, str, str], str] = {}
    for cell in detailed:
        for found in cell.results.values():
            view = cell.label.task, found.shift
            if "examples" in found.arrays and all(shown[:2] != view for shown in frames):
                frames[*view, found.assets] = images.still(list(found.arrays["examples"]))
        if cell.label not in drawn:
            drawn[cell.label] = _pictures(cell.results)
    curves, shifted = figures.learning_curves(cells), figures.shifted_curves(stages)
    tasks = list(dict.fromkeys(cell.label.task for cell in cells))
    return _template().render(
        title=f"Generalization gap on {tasks[0] if len(tasks) == 1 else f'{len(tasks)} tasks'}",
        warnings=warnings,
        shifted_curves=shifted and images.plot(shifted),
        over_runs=summary.text_table(
            [row for row in over_runs if row["agent"] != "random"] or over_runs
        ),
        summaries=tables.summaries(cells),
        frames=frames,
        unseen=any("unseen_levels" in shift for cell in cells for shift in cell.results),
        discrete=any(cell.record.get("settings", {}).get("discrete") for cell in cells),
        curves=curves and images.plot(curves),
        details=[(cell, drawn[cell.label]) for cell in detailed],
    )
