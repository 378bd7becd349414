"""What the figure binaries share: they read `--study` and write PDF, PNG and CSV to `--out`."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from absl import app, flags
from matplotlib.figure import Figure

from jaxgap.core.errors import JaxgapError
from jaxgap.report.cells import Cell
from jaxgap.report.tables import as_csv
from jaxgap.study.folder import Folder

STUDY = flags.DEFINE_string("study", "jaxgap-study", "A study's folder.")
_OUT = flags.DEFINE_string("out", None, "Where to write; by default figures/ in the study.")
Records = list[dict[str, Any]]


def cells(every_budget: bool = False) -> list[Cell]:
    """The study's learning agents, by default at their last budget."""
    found = [
        cell
        for cell in Folder(Path(STUDY.value)).cells(frames=False)
        if cell.label.agent != "random"
    ]
    return [cell for cell in found if every_budget or cell.is_latest]


def by(items: Sequence[Any], key: Callable[[Any], Any]) -> dict[Any, list[Any]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def shift_title(shift: str, assets: str) -> str:
    return f"{shift} (partial)" if "partial" in assets else shift


def save(name: str, figure: Figure, records: Records) -> None:
    folder = Path(_OUT.value or Path(STUDY.value) / "figures")
    folder.mkdir(parents=True, exist_ok=True)
    for suffix in ("pdf", "png"):
        figure.savefig(folder / f"{name}.{suffix}", dpi=150)
    (folder / f"{name}.csv").write_text(as_csv(list(records[0]), records), encoding="utf-8")
    print(f"Wrote {folder / name}.pdf, .png and .csv")


def run(draw: Callable[[str, list[Cell]], None], every_budget: bool = False) -> None:
    """Calls `draw` with each task and its cells."""

    def main(argv: list[str]) -> None:
        try:
            for task, group in by(cells(every_budget), lambda cell: cell.label.task).items():
                draw(task, group)
        except JaxgapError as error:
            sys.exit(str(error))

    app.run(main)


def need(records: Sequence[Any], what: str) -> None:
    if not records:
        raise JaxgapError(f"{STUDY.value} has no {what}.")
