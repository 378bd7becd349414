"""`results.csv`, `episodes.csv`, and the rows of the summary over seeds."""

import csv
import io
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from jaxgap.core.table import Table
from jaxgap.measure.findings import Findings, Row, with_interval
from jaxgap.measure.intervals import Interval, mean_interval
from jaxgap.report.cells import Cell, Label, over_seeds

RESULT_COLUMNS = (*Label._fields, "shift", "assets", *Row._fields)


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


def results_csv(cells: Sequence[Cell]) -> str:
    return as_csv(
        RESULT_COLUMNS, (c.label._asdict() | r for c in cells for r in c.results.records())
    )


def episodes_csv(cells: Sequence[Cell]) -> str:
    found = [(cell.label, findings) for cell in cells for findings in cell.results.values()]
    names = dict.fromkeys(name for _, findings in found for name in findings.episodes)

    def records() -> Iterator[dict[str, Any]]:
        for label, findings in found:
            shared = label._asdict() | {"shift": findings.shift, "assets": findings.assets}
            for values in zip(
                *(column.tolist() for column in findings.episodes.values()), strict=True
            ):
                yield shared | dict(zip(findings.episodes, values, strict=True))

    return as_csv((*Label._fields, "shift", "assets", *names), records())


class Summary(NamedTuple):
    """One agent under one shift. Intervals are over seeds, or over one seed's episodes."""

    label: Label
    shift: str
    assets: str
    seeds: dict[int, Findings]
    record: dict[str, Any]

    @property
    def basis(self) -> str:
        """What the intervals are over."""
        first, *others = self.seeds.values()
        return f"{len(self.seeds)} seeds" if others else f"{first['return'].n} episodes"

    def interval(self, metric: str, **where: str) -> Interval | None:
        rows = [row for findings in self.seeds.values() if (row := findings.find(metric, **where))]
        if len(rows) < len(self.seeds):
            return None
        if len(rows) == 1:
            return Interval(rows[0].value, rows[0].lo, rows[0].hi, rows[0].n)
        return mean_interval([row.value for row in rows])


def summaries(cells: Sequence[Cell]) -> list[Summary]:
    rows = []
    for group in over_seeds(cells):
        by_shift: dict[tuple[str, str], dict[int, Findings]] = defaultdict(dict)
        for cell in group:
            for findings in cell.results.values():
                by_shift[findings.shift, findings.assets][cell.label.seed] = findings
        rows += [
            Summary(group[0].label, *key, seeds, group[0].record) for key, seeds in by_shift.items()
        ]
    return rows


def overview(cells: Sequence[Cell], notes: Sequence[str] = ()) -> Table:
    """Each agent's latest returns and gaps."""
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
        for row in summaries([cell for cell in cells if cell.is_latest])
        if row.label.agent != "random" or row.shift == "clean"
    ]
    heading = "task", "agent", "shift", "return [95%]", "gap [95%]", "policy deviation", "over"
    return Table((*heading, "assets"), rows, notes)
