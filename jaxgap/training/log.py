"""A run's metrics, as lines of JSON and as TensorBoard's events."""

import json
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter

from jaxgap.core.errors import JaxgapError
from jaxgap.core.settings import Settings
from jaxgap.training.checkpoints import Progress
from jaxgap.training.trainer import TrainState

METRICS = "metrics.jsonl"
_COUNTERS = ("agent_steps", "updates")


def read(folder: Path) -> list[dict[str, Any]]:
    """The lines of a run's log. One that a crash cut short has no line end, and is left out."""
    if not (path := folder / METRICS).is_file():
        return []
    try:
        return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]
    except ValueError as error:
        raise JaxgapError(f"{path} is damaged ({error}). Restore it from a copy.") from None


def _scalars(line: dict[str, Any]) -> Iterator[tuple[str, float]]:
    if "returns" in line:
        yield f"return/{line.get('shift', 'training')}", statistics.fmean(line["returns"])
    elif line["kind"] == "learner":
        for name in line.keys() - {"kind", "frames"}:
            group = "progress" if name in (*_COUNTERS, "seconds") else "learner"
            yield f"{group}/{name}", line[name]


class Log:
    """Frames, agent steps and updates are three separate fields. TensorBoard's step is frames."""

    def __init__(self, folder: Path, settings: Settings, progress: Progress):
        self._file, self._settings = (folder / METRICS).open("ab"), settings
        self._began = time.time() - progress.seconds
        # Lines after the checkpoint will be written again.
        self._file.truncate(min(progress.log_bytes, self._file.seek(0, os.SEEK_END)))
        (board := folder / "tensorboard").mkdir(exist_ok=True)
        for earlier in board.glob("events.out.tfevents.*.jaxgap"):
            earlier.unlink()
        self._events = RecordWriter(str(board / f"events.out.tfevents.{time.time_ns()}.jaxgap"))
        self._events.write(Event(file_version="brain.Event:2").SerializeToString())
        for line in read(folder):
            self._plot(line)

    def write(self, kind: str, state: TrainState, **values: Any) -> None:
        counters = {name: getattr(state.counters, name) for name in _COUNTERS}
        frames = self._settings.frames_after(state.counters.agent_steps)
        line = {"kind": kind, "frames": frames} | counters
        line |= values | {"seconds": round(time.time() - self._began, 2)}
        self._file.write(json.dumps(line).encode() + b"\n")
        self._file.flush()
        self._plot(line)

    def progress(self) -> Progress:
        os.fsync(self._file.fileno())
        return Progress(self._file.seek(0, os.SEEK_END), time.time() - self._began)

    def close(self) -> None:
        with self._file:
            self._events.close()

    def _plot(self, line: dict[str, Any]) -> None:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in _scalars(line)]
        when = self._began + line["seconds"]
        event = Event(wall_time=when, step=line["frames"], summary=Summary(value=values))
        self._events.write(event.SerializeToString())
        self._events.flush()
