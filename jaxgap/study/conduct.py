"""A study: its runs, here or on workers, and their merged results."""

import contextlib
import dataclasses
import functools
import json
import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxgap.core import registry, values
from jaxgap.core.config import read_config
from jaxgap.core.errors import JaxgapError
from jaxgap.core.settings import check_range
from jaxgap.core.table import Table, Tabular
from jaxgap.report import tables
from jaxgap.study import cluster as clusters
from jaxgap.study import grid, local
from jaxgap.study import run as runs
from jaxgap.study import workers as processes
from jaxgap.study.folder import Folder
from jaxgap.study.forecast import forecast
from jaxgap.study.orders import Order, attempt
from jaxgap.study.publish import publish, shortfalls

MAX_WORKERS = 1024
_log = logging.getLogger("jaxgap")


@dataclasses.dataclass(frozen=True, repr=False)
class Study(Tabular):
    """A study whose runs have ended.

    Attributes:
      runs: the finished ones; those of the learning agents, of their teachers, then of `random`.
      failures: why each of the others failed, by the name of its folder.
      summary: returns and gaps over seeds.
    """

    folder: Path
    runs: list[runs.Run]
    failures: dict[str, str]
    summary: Table

    def tables(self) -> list[Table]:
        return [self.summary]


def _note(folder: Folder, entries: Sequence[grid.Entry], outcomes: Mapping[str, Any]) -> None:
    """Records the grid, and why some of its runs failed or that they did not."""
    names = dict.fromkeys(entry.name for entry in entries)
    with folder.turn():
        record = folder.record()
        kept = [n for n in record.get("runs", []) if n in names or (folder.path / n).is_dir()]
        failures = record.get("failures", {}) | dict(outcomes)
        folder.update(
            kind="study",
            identity={},
            runs=list(dict.fromkeys([*kept, *names])),
            failures={name: why for name, why in failures.items() if why},
        )


def _conclude(
    folder: Folder, entries: Sequence[grid.Entry], drawn: dict[Any, Any] | None = None
) -> Study:
    with folder.turn():
        cells, notes = folder.cells(), shortfalls(folder)
        publish(folder.path, cells, drawn, notes=notes)
    by_path, failed = defaultdict(list), folder.record()["failures"]
    for cell in cells:
        by_path[Path(cell.record["path"])].append(cell)
    finished = [
        runs.Run.of(path, entry.settings, by_path[path])
        for entry in entries
        if entry.name not in failed and (path := folder.path / entry.name) in by_path
    ]
    failures = {entry.name: failed[entry.name] for entry in entries if entry.name in failed}
    return Study(folder.path, finished, failures, tables.overview(cells, notes))


def _has_ended(folder: Folder, entry: grid.Entry, failed: Mapping[str, str]) -> bool:
    record = Folder(folder.path / entry.name).record()
    wanted = json.loads(json.dumps(dataclasses.asdict(entry.settings)))
    return entry.name in failed or bool(record.get("finished") and record["settings"] == wanted)


def _alone(
    folder: Folder, entries: Sequence[grid.Entry], index: int, planned: runs.Plan, progress: bool
) -> Study:
    """One job of an array. The last to end writes the study's tables and report."""
    name = entries[index].name
    planned.check_memory()
    _note(folder, entries, {})
    # That another job has this run is no failure of the run.
    with planned.folder.locked(planned.patience(0)):
        _note(folder, entries, {name: None})
    failure = attempt(functools.partial(runs.execute, planned, progress))
    _note(folder, entries, {name: failure})
    failed = folder.record()["failures"]
    if not (left := sum(not _has_ended(folder, entry, failed) for entry in entries)):
        whole = _conclude(folder, entries)
        return dataclasses.replace(whole, failures={name: failure} if failure else {})
    notes = [f"{left} of the study's {len(entries)} runs are left. The last writes its report."]
    if failure:
        return Study(folder.path, [], {name: failure}, Table((), (), [f"{name} failed: {failure}"]))
    run = runs.Run.of(planned.folder.path, planned.settings, cells := planned.folder.cells())
    return Study(folder.path, [run], {}, tables.overview(cells, notes))


def _count(name: str, value: Any, lo: int, hi: int) -> int | None:
    if value is None:
        return None
    check_range(name, number := values.number(name, value, int), lo, hi)
    return number


def study(
    out: str | Path = "jaxgap-study",
    *,
    config: str | Path | None = None,
    assets: str | Path | None = None,
    progress: bool = True,
    workers: int | None = None,
    cluster: str | None = None,
    index: int | None = None,
    dry_run: bool = False,
    **settings: Any,
) -> Any:
    """Runs every task, agent, variant and seed into `out`, and returns a `Study`.

    Repeating a call runs only what is missing. A run that fails does not stop the others. The
    uniform policy is always measured too, as the floor.

    Args:
      out: the study's folder.
      config: a TOML file, which `settings` override.
      assets: DMC-GB's data folder; by default `$JAXGAP_ASSETS`.
      progress: whether runs in this process show a progress bar.
      workers: how many runs go at a time; by default one per GPU, or all that a cluster holds.
      cluster: the address of a Ray cluster, or `auto`.
      index: runs this one row of the grid alone, counted from 0.
      dry_run: returns a table of the grid with its memory and disk, and writes nothing.
      **settings: `tasks`, `agents` and `seeds`, by default walker-walk, the three students, and 0;
        `variants`, from names to settings; and those of docs/settings.md, where a list is swept.
    """
    folder, assets = Folder(Path(out).expanduser()), assets or os.environ.get("JAXGAP_ASSETS")
    entries, known = grid.expand(read_config(config), settings, folder.path), dict[Any, Any]()
    workers = _count("workers", workers, 1, MAX_WORKERS)
    index = _count("index", index, 0, len(entries) - 1)
    if index is not None and (cluster or workers):
        raise JaxgapError("index runs one run in this process. Drop it, or workers and cluster.")
    folder.check("study", {})
    gpus = processes.local_gpus() if index is None else []

    def plan(entry: grid.Entry) -> runs.Plan:
        named = entry.variant, entry.chosen, folder.path / entry.teacher if entry.teacher else None
        return runs.plan(entry.settings, folder.path / entry.name, assets, known, *named)

    if dry_run:
        return forecast(list(map(plan, entries)), folder.path)
    if index is not None:
        return _alone(folder, entries, index, plan(entries[index]), progress)
    plans = {entry.name: plan(entry) for entry in entries}
    for planned in () if cluster else plans.values():
        planned.check_memory()
    drawn: dict[Any, Any] = {}
    with (
        clusters.connected(cluster) if cluster else contextlib.nullcontext() as ray,
        folder.locked(),
    ):
        left = {name: planned for name, planned in plans.items() if not planned.is_done()}
        _note(folder, entries, dict.fromkeys(plans.keys() - left.keys()))
        ended: list[str] = []

        def finished(name: str, failure: str | None) -> None:
            ended.append(name)
            level, how = (
                (logging.ERROR, f"failed: {failure}") if failure else (logging.INFO, "done")
            )
            _log.log(level, "Run %d of %d, %s, %s", len(ended), len(left), name, how)
            _note(folder, entries, {name: failure})

        orders = [Order.of(name, planned, folder.path, assets) for name, planned in left.items()]
        count = workers or (1 if registry.has_local_entries() else min(len(gpus), len(left)))
        if ray:
            clusters.spread(ray, orders, workers, finished)
        elif count > 1:
            processes.spread(orders, count, gpus, finished)
        else:
            firsts = {p.folder.path.parent: name for name, p in reversed(plans.items())}.values()
            # The report shows the figures of no other seed.
            kept = {name: drawn if name in firsts else None for name in left}
            local.in_turn(left, progress, kept, finished)
        return _conclude(folder, entries, drawn)
