"""The folder of a run, a study or an evaluation: its record, its lock and its measurements."""

import contextlib
import dataclasses
import json
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from jaxgap.core import files
from jaxgap.core.errors import JaxgapError
from jaxgap.core.settings import completed, privileged
from jaxgap.measure.findings import Findings, Results, Row
from jaxgap.report.cells import Cell, Label
from jaxgap.training import log

RECORD = "jaxgap.json"
DEFAULT = "default"
_LOCK, _TURNS = ".lock", ".turns"
_HALF_WRITTEN = f".*.{'[0-9a-f]' * 8}{files.PARTIAL}"  # As `files.replacing` names them.
_WHOLE_VIDEO_SET = re.compile(r"(?:synthetic|own files|DMC-GB [^:]+): (\d+)(?: of \d+)? clips(?!,)")


def _with_clips_played(found: Findings) -> str:
    """The label of stored findings, which may give only the size of a video set."""

    def amended(size: re.Match[str]) -> str:
        episodes = found["return"].n
        return size[0] + f", {episodes} played" * (episodes < int(size[1]))

    return _WHOLE_VIDEO_SET.sub(amended, found.assets)


@dataclasses.dataclass(frozen=True)
class Folder:
    path: Path

    def record(self) -> dict[str, Any]:
        """The folder's record, or an empty one if it has none."""
        return files.read_record(self.path / RECORD) if (self.path / RECORD).is_file() else {}

    def check(self, kind: str, identity: Mapping[str, Any]) -> None:
        """Refuses a folder that holds anything but this very run, study or evaluation."""
        # Listed first: the record is the first entry that any other process would add.
        filled = any(not entry.name.startswith(".") for entry in self.path.glob("*"))
        if not (record := self.record()):
            if self.path.exists() and not self.path.is_dir():
                raise JaxgapError(f"{self.path} is a file. Give a folder for the output.")
            if filled:
                raise JaxgapError(
                    f"{self.path} holds files that jaxgap did not write. Choose a new or empty "
                    "folder."
                )
            return
        if record["kind"] != kind:
            raise JaxgapError(
                f"{self.path} holds a jaxgap {record['kind']}, not a {kind}. Choose another folder."
            )
        before = completed(record["identity"]) if kind == "run" else record["identity"]
        if changed := [
            f"{k}={before[k]}, not {v}" for k, v in identity.items() if before.get(k, v) != v
        ]:
            raise JaxgapError(
                f"The {kind} in {self.path} has {'; '.join(changed)}. Keep its settings to "
                "continue it, or choose another folder."
            )

    @contextlib.contextmanager
    def locked(self, wait: float = 0) -> Iterator[None]:
        """Holds the folder for a whole command, waiting up to `wait` seconds for it."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / _LOCK).acquire(timeout=wait)
        except filelock.Timeout:
            raise JaxgapError(
                f"Another process is writing to {self.path}. Wait for it, or choose another folder."
            ) from None
        with lock:
            yield

    def turn(self) -> filelock.BaseFileLock:
        """Held briefly to change a study's record or tables, which its array's jobs share."""
        self.path.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(self.path / _TURNS)

    def sweep(self) -> None:
        """Removes the half-written files of a process that was killed."""
        for path in self.path.rglob(_HALF_WRITTEN):
            if not any(part.startswith(".") for part in path.parent.relative_to(self.path).parts):
                path.unlink()

    def update(self, **entries: Any) -> None:
        record = {"versions": files.versions(), "measurements": {}} | self.record() | entries
        files.write_record(
            self.path / RECORD, **{k: v for k, v in record.items() if k != "format_version"}
        )

    def unfinished(self) -> dict[str, str]:
        """Why each of a study's runs lacks results, by its name."""
        record, found = self.record(), {}
        for name in record.get("runs", ()):
            own = Folder(self.path / name).record()
            if failure := record.get("failures", {}).get(name):
                found[name] = f"failed: {failure}"
            elif not own.get("finished", own.get("measurements")):
                found[name] = "has not finished." if own else "has not started."
        return found

    def has_findings(self, name: str) -> bool:
        return self._findings_path(name).is_file()

    def save_findings(self, name: str, found: Findings) -> None:
        text = json.dumps(
            {
                "shift": found.shift,
                "assets": found.assets,
                "notes": found.notes,
                "rows": [r._asdict() for r in found.rows],
            }
        )
        arrays = {
            f"{group}.{key}": value
            for group in ("episodes", "arrays")
            for key, value in getattr(found, group).items()
        }
        with files.replacing(self._findings_path(name)) as file:
            np.savez_compressed(file, text=np.frombuffer(text.encode(), np.uint8), **arrays)

    def load_findings(self, name: str, frames: bool = True) -> Findings:
        """Without `frames`, the worst episode, which is most of the file, stays on disk."""
        path = self._findings_path(name)
        try:
            with np.load(path) as file:
                text = json.loads(file["text"].tobytes())
                found = Findings(
                    text["shift"],
                    text["assets"],
                    [Row(**r) for r in text["rows"]],
                    notes=text["notes"],
                )
                for group, _, key in (entry.partition(".") for entry in file if entry != "text"):
                    if frames or not key.startswith("worst"):
                        getattr(found, group)[key] = file[f"{group}.{key}"]
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise JaxgapError(
                f"Cannot read {path} ({error}). Remove it and repeat the command that measured it."
            ) from None
        return dataclasses.replace(found, assets=_with_clips_played(found))

    def cells(self, frames: bool = True) -> list[Cell]:
        """The results here and in a study's runs: one cell per variant and measured budget."""
        if not (record := self.record()):
            raise JaxgapError(
                f"{self.path} is not a folder of jaxgap's. Name a run, a study or an evaluation."
            )
        if record["kind"] == "study":
            cells: list[Cell] = []
            shown = set()  # Only the first seed of an agent is shown with its episodes.
            for run in (Folder(self.path / name) for name in record["runs"]):
                if run.record() and (own := run.cells(frames and run.path.parent not in shown)):
                    cells += own
                    shown.add(run.path.parent)
            return cells
        metrics = log.read(self.path)

        def cell(variant: str, budget: int, filed: Mapping[str, str]) -> Cell:
            results = Results({shift: self.load_findings(n, frames) for shift, n in filed.items()})
            names = [name for name in (record.get("variant", DEFAULT), variant) if name != DEFAULT]
            marked = privileged(record.get("settings", {})) or results["clean"].find("privileged")
            own = ", ".join(names) or DEFAULT
            return Cell(
                Label(record["task"], record["agent"], own, record["seed"], budget, bool(marked)),
                results,
                [line for line in metrics if line["frames"] <= budget],
                record | {"path": str(self.path), "policy_variant": variant},
            )

        return [
            cell(variant, int(budget), names)
            for variant, budgets in record["measurements"].items()
            for budget, names in budgets.items()
        ]

    def _findings_path(self, name: str) -> Path:
        return self.path / "measurements" / f"{name}.npz"
