"""`results.csv`, `episodes.csv`, and the rows of the summary over seeds."""

import csv
import io
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxgap.core.table import Table
from jaxgap.measure import seeds as statistics
from jaxgap.measure.findings import FAULTS, PRIVILEGED, Findings, Row, with_interval
from jaxgap.measure.intervals import Interval
from jaxgap.report.cells import Cell, Label, over_seeds

_FIRST_COLUMNS = ("task", "agent", "variant", "seed", "frames", "shift", "assets")
RESULT_COLUMNS = (*_FIRST_COLUMNS, *Row._fields)
FEW_SEEDS = (
    f"Fewer than {statistics.MIN_SEEDS} seeds give no interval over seeds and no chance of beating "
    "a baseline: they too often all succeed or all fail, and so hide how far runs differ."
)


def _field(value: Any) -> Any:
    if isinstance(value, str):  # A spreadsheet would run text that starts like a formula.
        return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    return "" if math.isnan(value) else value


def as_csv(columns: Sequence[str], records: Iterable[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _field(value) for name, value in record.items()} for record in records)
    return text.getvalue()


def _first_columns(label: Label, shift: str, assets: str) -> dict[str, str | int]:
    marked = "; ".join(filter(None, [assets, "privileged" * label.privileged]))
    cells = label.task, label.agent, label.variant, label.seed, label.frames, shift, marked
    return dict(zip(_FIRST_COLUMNS, cells, strict=True))


def results_csv(cells: Sequence[Cell]) -> str:
    records = (
        row | _first_columns(cell.label, row["shift"], row["assets"])
        for cell in cells
        for row in cell.results.records()
    )
    return as_csv(RESULT_COLUMNS, records)


def episodes_csv(cells: Sequence[Cell]) -> str:
    found = [(cell.label, findings) for cell in cells for findings in cell.results.values()]
    names = dict.fromkeys(name for _, findings in found for name in findings.episodes)

    def records() -> Iterator[dict[str, Any]]:
        for label, findings in found:
            shared = _first_columns(label, findings.shift, findings.assets)
            for values in zip(
                *(column.tolist() for column in findings.episodes.values()), strict=True
            ):
                yield shared | dict(zip(findings.episodes, values, strict=True))

    return as_csv((*_FIRST_COLUMNS, *names), records())


class Summary(NamedTuple):
    """One agent under one shift. Every output takes its intervals from here.

    Attributes:
      floor: the return of a seed that fails.
    """

    label: Label
    shift: str
    assets: str
    seeds: dict[int, Findings]
    record: dict[str, Any]
    floor: float

    @property
    def basis(self) -> str:
        """What the intervals are over."""
        first, *others = self.seeds.values()
        return f"{len(self.seeds)} seeds" if others else f"{first['return'].n} episodes"

    @property
    def faults(self) -> list[str]:
        """A sentence for each way in which some of the episodes went wrong."""
        episodes = sum(findings["return"].n for findings in self.seeds.values())
        return [
            sentence.format(count=round(sum(row.value for row in rows)), episodes=episodes)
            for metric, sentence in FAULTS.items()
            if (rows := [row for found in self.seeds.values() if (row := found.find(metric))])
        ]

    def interval(self, metric: str, **where: str) -> Interval | None:
        """Over seeds, or over the episodes of a single one."""
        rows = [row for findings in self.seeds.values() if (row := findings.find(metric, **where))]
        if len(rows) < len(self.seeds):
            return None
        if len(rows) == 1:
            return Interval(rows[0].value, rows[0].lo, rows[0].hi, rows[0].n)
        return self.over_seeds(metric, **where)

    def over_seeds(self, metric: str, **where: str) -> Interval:
        return statistics.mean(self.values(metric, **where), self.if_failed(metric))

    def values(self, metric: str, **where: str) -> np.ndarray:
        """One for each seed."""
        return np.array([findings.get(metric, **where).value for findings in self.seeds.values()])

    def if_failed(self, metric: str) -> list[float]:
        """A seed that fails altogether has no gap. One that fails under the shift loses all."""
        if metric == "gap":
            return [0.0, (self.values("return") + self.values("gap")).mean() - self.floor]
        return [self.floor if metric in ("return", "return_dm_control") else 0.0]


def _floors(cells: Sequence[Cell]) -> dict[str, float]:
    """Zero for each task, or the least return of any policy on it, if that is negative."""
    floors: dict[str, float] = defaultdict(float)
    for cell in cells:
        returns = (findings["return"].value for findings in cell.results.values())
        floors[cell.label.task] = min(floors[cell.label.task], *returns)
    return floors


def summaries(cells: Sequence[Cell]) -> list[Summary]:
    rows, floors = [], _floors(cells)
    for group in over_seeds(cells):
        by_shift: dict[tuple[str, str], dict[int, Findings]] = defaultdict(dict)
        for cell in group:
            for findings in cell.results.values():
                by_shift[findings.shift, findings.assets][cell.label.seed] = findings
        label, record = group[0].label, group[0].record
        rows += [
            Summary(label, *key, seeds, record, floors[label.task])
            for key, seeds in by_shift.items()
        ]
    return rows


def faults(rows: Sequence[Summary]) -> list[str]:
    """Each row's faults, with its name."""
    return [
        f"{row.label.title} on {row.label.task}, {row.shift}: {sentence}"
        for row in rows
        for sentence in row.faults
    ]


def overview(cells: Sequence[Cell], notes: Sequence[str] = ()) -> Table:
    """Each agent's latest returns and gaps."""
    latest = summaries([cell for cell in cells if cell.is_latest])
    rows = [
        (
            row.label.task,
            row.label.title,
            row.shift,
            with_interval(row.interval("return")),
            "" if row.shift == "clean" else with_interval(row.interval("gap")),
            with_interval(row.interval("policy_deviation"), interval=False),
            row.basis,
            row.assets,
        )
        for row in latest
        if row.label.agent != "random" or row.shift == "clean"
    ]
    heading = "task", "agent", "shift", "return [95%]", "gap [95%]", "policy deviation", "over"
    few = any(1 < len(row.seeds) < statistics.MIN_SEEDS for row in latest)
    marked = any(row.label.privileged for row in latest)
    remarks = [*notes, *faults(latest), *[FEW_SEEDS] * few, *[PRIVILEGED] * marked]
    return Table((*heading, "assets"), rows, remarks)
