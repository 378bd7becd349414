"""Writes a folder's `results.csv`, `episodes.csv` and `report.html` from its measurements."""

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxgap.core import files
from jaxgap.core.errors import JaxgapError
from jaxgap.report import page, protocols, summary, tables
from jaxgap.report.cells import Cell
from jaxgap.study.folder import Folder

PAGE = "report.html"
_NAMED = 5
_log = logging.getLogger("jaxgap")


def publish(
    path: Path,
    cells: Sequence[Cell],
    drawn: dict[Any, Any] | None = None,
    baseline: str | None = None,
    notes: Sequence[str] = (),
) -> Path:
    """The tidy tables keep every budget that was measured; the rest shows each run's latest."""
    latest = [cell for cell in cells if cell.is_latest]
    over_runs = summary.records(latest, baseline)
    contents = {
        "results.csv": tables.results_csv(cells),
        "episodes.csv": tables.episodes_csv(cells),
        "summary.csv": summary.as_csv(over_runs),
        "summary.md": summary.as_markdown(over_runs, notes),
        "summary.tex": summary.as_latex(over_runs, notes),
        PAGE: page.render(latest, cells, over_runs, drawn, notes),
    }
    for name, text in contents.items():
        files.write_text(path / name, text)
    return path / PAGE


def shortfalls(folder: Folder) -> list[str]:
    """A sentence for each reason why some of a study's runs lack results."""
    by_reason = defaultdict(list)
    for name, reason in folder.unfinished().items():
        by_reason[reason].append(name)
    notes = []
    for reason, names in by_reason.items():
        shown = names if reason.startswith("failed") else names[:_NAMED]
        more = f" and {len(names) - len(shown)} more" * (shown != names)
        notes.append(f"{'Each of ' * (len(names) > 1)}{', '.join(shown)}{more} {reason}")
    return notes


def _merged(by_folder: dict[str, list[Cell]]) -> list[Cell]:
    """Two studies may both hold a `drq` with seed 0; the folder's name then tells them apart."""
    cells: list[Cell] = []
    for folder, found in by_folder.items():
        seen = {cell.label for cell in cells}
        clash = any(cell.label in seen and cell.label.agent != "random" for cell in found)
        for cell in found:
            if clash and cell.label.agent != "random":
                variant = f"{cell.label.variant}, {folder}".removeprefix("default, ")
                cell = dataclasses.replace(cell, label=cell.label._replace(variant=variant))
            cells += [cell] * (cell.label not in seen)
    return cells


def report(
    *folders: str | Path, out: str | Path | None = None, baseline: str | None = None
) -> Path:
    """Rebuilds a folder's report, or merges several into `out`. Returns the page's path.

    Runs that are missing, and any difference between the folders' protocols, head the report.
    """
    paths = [Path(folder).expanduser() for folder in folders]
    if not (sources := [Folder(p) for p in {path.resolve(): path for path in paths}.values()]):
        raise JaxgapError("Name at least one run, study or evaluation folder.")
    by_folder, notes = {}, []
    for source in sources:
        by_folder[str(source.path)], missing = source.cells(), shortfalls(source)
        if not (by_folder[str(source.path)] or missing):
            raise JaxgapError(f"{source.path} has no results yet. Repeat its command to finish it.")
        notes += [f"{source.path}: " * (len(sources) > 1) + note for note in missing]
    notes += protocols.differences(by_folder)
    for note in notes:
        _log.warning("%s", note)
    if out is None and len(sources) == 1:
        target = sources[0]
        lock: Any = target.turn() if target.record()["kind"] == "study" else target.locked()
    else:
        target = Folder(Path(out or "jaxgap-report").expanduser())
        target.check("report", {})
        lock = target.locked()
    with lock:
        if target is not sources[0]:
            target.update(kind="report", identity={})
        return publish(target.path, _merged(by_folder), baseline=baseline, notes=notes)
