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


def cells(every_budget: bool = False, folders: Sequence[str] = ()) -> list[Cell]:
    """The learning agents of `folders`, or else of the study; by default at their last budget."""
    found = [
        cell
        for folder in folders or [STUDY.value]
        for cell in Folder(Path(folder)).cells(frames=False)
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


def save_table(name: str, records: Records) -> Path:
    path = Path(_OUT.value or Path(STUDY.value) / "figures") / f"{name}.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = list(dict.fromkeys(column for record in records for column in record))
    path.write_text(as_csv(columns, records), encoding="utf-8")
    return path


def save(name: str, figure: Figure, records: Records) -> None:
    path = save_table(name, records)
    for suffix in (".pdf", ".png"):
        figure.savefig(path.with_suffix(suffix), dpi=150)
    print(f"Wrote {path.with_suffix('.pdf')}, .png and .csv")


def print_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """As Markdown."""
    lines = [f"| {' | '.join(row)} |" for row in (heading, *rows)]
    print(lines[0], "|---" * len(heading) + "|", *lines[1:], "", sep="\n")


def run(draw: Callable[[str, list[Cell]], None], every_budget: bool = False) -> None:
    """Calls `draw` with each task and its cells. Folders as arguments replace `--study`."""

    def main(argv: list[str]) -> None:
        try:
            if folders := argv[1:]:
                flags.FLAGS.study = folders[0]
            found = cells(every_budget, folders)
            need(found, "measured agents. If it is a merged report, name the folders behind it")
            for task, group in by(found, lambda cell: cell.label.task).items():
                draw(task, group)
        except JaxgapError as error:
            sys.exit(str(error))

    app.run(main)


def need(records: Sequence[Any], what: str) -> None:
    if not records:
        raise JaxgapError(f"{STUDY.value} has no {what}.")
