"""Writes a folder's `results.csv`, `episodes.csv` and `report.html` from its measurements."""

import dataclasses
import logging
import os
import threading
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
_drawing = threading.Lock()  # Matplotlib is not safe on two threads.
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
    with _drawing:
        html = page.render(latest, cells, over_runs, drawn, notes)
    contents = {
        "results.csv": tables.results_csv(cells),
        "episodes.csv": tables.episodes_csv(cells),
        "summary.csv": summary.as_csv(over_runs),
        "summary.md": summary.as_markdown(over_runs, notes),
        "summary.tex": summary.as_latex(over_runs, notes),
        PAGE: html,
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


def _sources(name: str, folder: Folder) -> dict[str, Folder]:
    """The folder by its name, or those that were merged into it by theirs."""
    if (record := folder.record()).get("kind") != "report":
        return {name: folder}
    sources = {
        own: Folder((folder.path / path).resolve())
        for own, path in record.get("sources", {}).items()
    }
    if (lost := [own for own, source in sources.items() if not source.record()]) or not sources:
        cause = f"cannot find {', '.join(lost)}" if lost else "does not name its folders"
        raise JaxgapError(
            f"{name} is a merged report, and {cause}. Run jaxgap report FOLDER... --out={name}."
        )
    return sources


def report(
    *folders: str | Path, out: str | Path | None = None, baseline: str | None = None
) -> Path:
    """Rebuilds a folder's report, or merges several into `out`. Returns the page's path.

    Runs that are missing, and any difference between the folders' protocols, head the report.
    A merged report is rebuilt from the folders that went into it.
    """
    paths = [Path(folder).expanduser() for folder in folders]
    if not (named := [Folder(p) for p in {path.resolve(): path for path in paths}.values()]):
        raise JaxgapError("Name at least one run, study or evaluation folder.")
    sources: dict[str, Folder] = {}
    for folder in named:
        for name, source in _sources(str(folder.path), folder).items():
            if not any(source.path.resolve() == other.path.resolve() for other in sources.values()):
                sources[str(source.path.resolve()) if name in sources else name] = source
    by_folder, notes = {}, []
    for name, source in sources.items():
        by_folder[name], missing = source.cells(), shortfalls(source)
        if not (by_folder[name] or missing):
            raise JaxgapError(f"{name} has no results yet. Repeat its command to finish it.")
        notes += [f"{name}: " * (len(sources) > 1) + note for note in missing]
    notes += protocols.differences(by_folder)
    for note in notes:
        _log.warning("%s", note)
    if out is None and len(named) == 1:
        target, record = named[0], named[0].record()
        kind, baseline = record["kind"], baseline or record.get("baseline")
    else:
        target, kind = Folder(Path(out or "jaxgap-report").expanduser()), "report"
        target.check(kind, {})
    with target.turn() if kind == "study" else target.locked():
        if kind == "report":
            places = {
                name: os.path.relpath(source.path.resolve(), target.path.resolve())
                for name, source in sources.items()
            }
            target.update(kind=kind, identity={}, sources=places)
        written = publish(target.path, _merged(by_folder), baseline=baseline, notes=notes)
        if kind == "report":  # Only now is the baseline known to be one of the agents.
            target.update(baseline=baseline)
        return written
