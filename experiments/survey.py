"""A table of Ma et al., with whichever of our returns exist beside the published ones.

The survey_*.csv files hold their means and standard deviations; `?` marks a figure in doubt.
"""

import csv
import math
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

from experiments import common
from jaxgap.core import registry
from jaxgap.core.errors import JaxgapError
from jaxgap.core.settings import Settings, resolve
from jaxgap.report.cells import Cell, over_seeds
from jaxgap.training.trainer import updates_due

_BENCH = flags.DEFINE_string("bench", None, "A CSV of jaxgap bench --parts=updates, for hours.")
_KEYS = ("table", "frames", "shift", "agent")
_NOT_PROTOCOL = ("seed", "overlay_folder", "parameter_radius", "precision")


def ours(
    cells: list[Cell], row: dict[str, str], task: str, digits: int = 0
) -> tuple[list[str], int]:
    """Each protocol's result for one cell, and how many seeds have the published protocol."""
    frames, shift, texts, seeds = int(row["frames"]), row["shift"], [], 0
    reference = resolve(agent=row["agent"], task=task).identity()
    matching = [
        cell
        for cell in cells
        if (cell.label.task, cell.label.agent) == (task, row["agent"])
        and cell.policy_variant != "not-adapted"
        and frames <= cell.label.frames < 1.01 * frames
        and shift in cell.results
    ]
    for group in over_seeds(matching):
        returns = [cell.results[shift]["return"].value for cell in group]
        own = group[0].record["settings"]
        same = all(own.get(k, v) == v for k, v in reference.items() if k not in _NOT_PROTOCOL)
        partial = "partial" in group[0].results[shift].assets
        notes = [
            f"{len(group)} seed{'s' * (len(group) > 1)}",
            *["other settings"] * (not same),
            *["partial set"] * partial,
        ]
        spread = f" ± {np.std(returns, ddof=1):.{digits}f}" if len(group) > 1 else ""
        texts.append(f"**{np.mean(returns):.{digits}f}{spread}** ({', '.join(notes)})")
        seeds = max(seeds, len(group) * (same and not partial))
    return texts, seeds


def _update_times() -> dict[str, float]:
    if _BENCH.value is None:
        return {}
    with Path(_BENCH.value).open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row.get("part") == "updates"]
    if not rows:
        raise JaxgapError(
            f"{_BENCH.value} holds no update times. Write it with jaxgap bench --out."
        )
    return {row["name"]: float(row["value"]) for row in rows}


def _updates(settings: Settings) -> int:
    method = registry.find("agent", settings.agent).load().fitting(settings.discrete)
    if method.learner.on_policy:
        return settings.agent_steps * settings.epochs // settings.batch_size
    return updates_due(settings, settings.agent_steps)


def print_cost(missing: dict[tuple[str, str], tuple[int, int]], wanted: int) -> None:
    """`missing` has the number of runs, and their frames, by agent and task."""
    times = _update_times()
    print(
        f"\nWhat remains for {wanted} seeds. Hours are of updates alone, at the rates of --bench.\n"
    )
    print("| Agent | Runs | Updates | Hours |\n|---|---|---|---|")
    for agent, items in common.by(list(missing.items()), lambda item: item[0][0]).items():
        updates = 0
        for (_, task), (runs, frames) in items:
            updates += runs * _updates(resolve(agent=agent, task=task, frames=frames))
        hours = updates * times.get(agent, math.nan) / 3.6e6
        total = sum(runs for _, (runs, _) in items)
        cost = "not timed" if math.isnan(hours) else f"{hours:,.1f}"
        print(f"| {agent} | {total} | {updates:,} | {cost} |")


def study_cells() -> list[Cell]:
    exists = flags.FLAGS["study"].present or Path(common.STUDY.value).exists()
    return common.cells(every_budget=True) if exists else []


def published(name: str) -> list[dict[str, str]]:
    with Path(__file__).with_name(f"survey_{name}.csv").open() as file:
        return list(csv.DictReader(file))


def spelt(cell: str) -> str:
    return re.sub(r" (?=\d)", " ± ", cell)


def print_table(number: int, seeds: int) -> None:
    cells = study_cells()
    rows = [row for row in published("tables") if row["table"] == str(number)]
    tasks = [task for task in rows[0] if task not in _KEYS and any(row[task] for row in rows)]
    missing: dict[tuple[str, str], tuple[int, int]] = {}
    print(f"Table {number} of Ma et al. Ours are in bold; ? marks a published figure in doubt.")
    for (frames, shift), block in common.by(
        rows, lambda row: (row["frames"], row["shift"])
    ).items():
        print(f"\n| {int(frames):,} frames, {shift} | {' | '.join(tasks)} |")
        print("|---" * (len(tasks) + 1) + "|")
        for row in block:
            texts = []
            for task in tasks:
                own, have = ours(cells, row, task)
                texts.append("; ".join(filter(None, [spelt(row[task]), *own])))
                if row[task] and have < seeds:
                    before = missing.get((row["agent"], task), (0, 0))
                    missing[row["agent"], task] = (
                        max(before[0], seeds - have),
                        max(before[1], int(frames)),
                    )
            print(f"| {row['agent']} | {' | '.join(texts)} |")
    print_cost(missing, seeds)
    shifts = ",".join(dict.fromkeys(row["shift"] for row in rows))
    print(
        f"\njaxgap study --preset=reference --out={common.STUDY.value} --set=stages=5 "
        f"--shifts={shifts} "
        f"--seeds={','.join(map(str, range(1, seeds + 1)))} --tasks={','.join(tasks)} "
        f"--agents={','.join(dict.fromkeys(row['agent'] for row in rows))}"
    )


def run(table: Callable[..., None], *arguments: Any) -> None:
    def main(argv: list[str]) -> None:
        try:
            table(*arguments)
        except (JaxgapError, OSError) as error:
            sys.exit(str(error))

    app.run(main)
