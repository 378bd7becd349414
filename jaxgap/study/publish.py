"""Writes a folder's `results.csv`, `episodes.csv` and `report.html` from its measurements."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxgap.core import files
from jaxgap.core.errors import JaxgapError
from jaxgap.report import page, summary, tables
from jaxgap.report.cells import Cell
from jaxgap.study.folder import Folder


def publish(
    path: Path,
    cells: Sequence[Cell],
    drawn: dict[Any, Any] | None = None,
    baseline: str | None = None,
) -> Path:
    """The tidy tables keep every budget that was measured; the rest shows each run's latest."""
    latest = [cell for cell in cells if cell.is_latest]
    over_runs = summary.records(latest, baseline)
    contents = {
        "results.csv": tables.results_csv(cells),
        "episodes.csv": tables.episodes_csv(cells),
        "summary.csv": summary.as_csv(over_runs),
        "summary.md": summary.as_markdown(over_runs),
        "summary.tex": summary.as_latex(over_runs),
        "report.html": page.render(latest, cells, over_runs, drawn),
    }
    for name, text in contents.items():
        files.write_text(path / name, text)
    return path / "report.html"


def report(
    *folders: str | Path, out: str | Path | None = None, baseline: str | None = None
) -> Path:
    """Rebuilds a folder's report, or merges several into `out`. Returns the page's path."""
    sources = [Folder(Path(folder).expanduser()) for folder in folders]
    if not sources:
        raise JaxgapError("Name at least one run, study or evaluation folder.")
    cells, seen = [], set()
    for source in sources:
        if not (found := source.cells()):
            raise JaxgapError(f"{source.path} has no results yet. Repeat its command to finish it.")
        # Two studies may both hold a `drq` with seed 0; the folder's name then tells them apart.
        clash = any(cell.label in seen and cell.label.agent != "random" for cell in found)
        for cell in found:
            if cell.label.agent != "random" or cell.label not in seen:
                variant = cell.label.variant
                if clash and cell.label.agent != "random":
                    variant = f"{variant}, {source.path}".removeprefix("default, ")
                cells.append(
                    Cell(
                        cell.label._replace(variant=variant),
                        cell.results,
                        cell.metrics,
                        cell.record,
                    )
                )
        seen |= {cell.label for cell in cells}
    if out is None and len(sources) == 1:
        with sources[0].locked():
            return publish(sources[0].path, cells, baseline=baseline)
    target = Folder(Path(out or "jaxgap-report").expanduser())
    target.check("report", {})
    with target.locked():
        target.update(kind="report", identity={})
        return publish(target.path, cells, baseline=baseline)
