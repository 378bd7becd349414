"""Saving and resuming: Orbax checkpoints, and replay in chunks that are written once."""

import errno
import logging
import os
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp

from jaxgap.core import files
from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import program
from jaxgap.training.replay import Replay, Row
from jaxgap.training.trainer import Counters, Totals, TrainState

KEPT = 2
_SUMS = "totals-sums-"
_CHUNK_BYTES = 64 * 2**20
_OVERHEAD = 2048  # Bytes of metadata per array.
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_log = logging.getLogger("jaxgap")


class Progress(NamedTuple):
    """What the loop keeps beside the `TrainState`: the metrics log's length, and time spent."""

    log_bytes: int = 0
    seconds: float = 0.0


def _named(state: TrainState, progress: Progress) -> tuple[dict[str, Any], Any]:
    """The checkpoint's arrays under stable names, and the structure that they flatten."""
    replay, priority = state.replay, state.replay.priority
    tree = {
        "learner": state.learner,
        "totals": state.totals,
        "collector": state.collector,
        "replay": {"added": replay.added, "newest": replay.newest},
        "priority": None if priority is None else np.asarray(priority)[: int(replay.added)],
        "counters": state.counters,
        "progress": progress,
    }
    leaves, structure = jax.tree.flatten_with_path(tree)
    return {
        jax.tree_util.keystr(path, simple=True, separator="-"): np.asarray(x) for path, x in leaves
    }, structure


_take = program(lambda rows, at: jax.tree.map(lambda ring: ring[at % len(ring)], rows))
_put = program(
    lambda rows, at, chunk: jax.tree.map(
        lambda ring, new: ring.at[at % len(ring)].set(new), rows, chunk
    ),
    donate_argnums=0,
)


def _try_room(folder: Path, size: int) -> None:
    folder.mkdir(exist_ok=True)
    if hasattr(os, "posix_fallocate"):
        with tempfile.TemporaryFile(dir=folder) as file:
            try:
                os.posix_fallocate(file.fileno(), 0, size)
            except OSError as error:
                if error.errno in _NO_ROOM:  # Some file systems cannot allocate ahead.
                    raise


class Checkpoints:
    """The `checkpoints/` and `replay/` of one run. Both are named by replay row numbers."""

    def __init__(self, folder: Path):
        self._states, self._chunks = folder.resolve() / "checkpoints", folder / "replay"
        self._saved_rows = 0

    def rows(self) -> int:
        """How many replay rows the newest checkpoint has."""
        return max(self._steps(), default=0)

    def save(self, state: TrainState, progress: Progress) -> None:
        rows, count = state.replay.rows, int(state.replay.added)
        if count == self._saved_rows:
            return
        per_chunk = max(_CHUNK_BYTES * len(rows.t) // rows.frame.nbytes, 1)
        for first in range(max(self._saved_rows, count - len(rows.t)), count, per_chunk):
            at = np.arange(first, min(first + per_chunk, count))
            with files.replacing(self._chunks / f"{first:09d}-{at[-1] + 1:09d}.npz") as file:
                chunk = _take(rows, at)._asdict()
                np.savez(file, **{name: x for name, x in chunk.items() if x is not None})
        self._write(self._states / f"{count:09d}", _named(state, progress)[0])
        self._saved_rows = count
        kept = [step for step in self._steps() if step <= count][-KEPT:]
        for step in set(self._steps()) - set(kept):
            # Renamed first, so that a crash cannot leave half a checkpoint under its own name.
            (self._states / f"{step:09d}").rename(self._states / f"{step:09d}.old")
        self._sweep()
        for _, end, path in self._listed():
            if end <= kept[0] - len(rows.t):  # No kept checkpoint's ring reaches back to it.
                path.unlink()

    def newest(self, fresh: TrainState) -> tuple[TrainState, Progress]:
        """The newest checkpoint that is whole, or `fresh` if the run has none yet."""
        state, progress, faults = fresh, Progress(), []
        for count in reversed(self._steps()):
            try:
                chunks = self._whole_chunks(count, len(fresh.replay.rows.t))
                state, progress = self._read(count, fresh, chunks)
                break
            except Exception as error:  # Orbax and its storage raise many kinds.
                faults.append(f"checkpoint {count} is damaged ({str(error).splitlines()[0][:200]})")
        else:
            if faults:
                raise JaxgapError(
                    f"{self._states.parent} cannot be resumed: {'; '.join(faults)}. Restore it "
                    "from a copy, or train into a new folder."
                )
        for fault in faults:
            _log.warning("In %s, %s. Resuming from the one before.", self._states.parent, fault)
        return state, progress

    def restore(self, fresh: TrainState) -> tuple[TrainState, Progress]:
        """`newest`, with the folder made ready to continue from there."""
        state, progress = self.newest(fresh)
        self._saved_rows = int(state.replay.added) if state is not fresh else 0
        self._sweep()
        for first, _, path in self._listed():
            if first >= self._saved_rows:  # Written after the checkpoint; it will be written again.
                path.unlink()
        return state, progress

    def _write(self, path: Path, arrays: dict[str, Any]) -> None:
        try:
            # Orbax meets a full disk with pages of errors from its threads, so the room is tried.
            _try_room(self._states, sum(x.nbytes + _OVERHEAD for x in arrays.values()))
            with ocp.Checkpointer(ocp.StandardCheckpointHandler()) as checkpointer:
                checkpointer.save(path, arrays, force=True)
        except (OSError, ValueError) as error:  # Its storage reports a full disk as the second.
            self._sweep()
            for code in _NO_ROOM:
                if os.strerror(code) in str(error):
                    raise OSError(code, os.strerror(code), str(path)) from None
            raise

    def _sweep(self) -> None:
        """Removes checkpoints that were dropped, or never finished."""
        for path in self._states.glob("[0-9]" * 9 + ".*"):
            if path.suffix == ".old" or "orbax" in path.name:
                shutil.rmtree(path, ignore_errors=True)

    def _steps(self) -> list[int]:
        return sorted(int(path.name) for path in self._states.glob("*") if path.name.isdigit())

    def _listed(self) -> list[tuple[int, int, Path]]:
        paths = sorted(self._chunks.glob("[0-9]*-[0-9]*.npz"))
        return [(int(path.stem[:9]), int(path.stem[10:]), path) for path in paths]

    def _whole_chunks(self, count: int, capacity: int) -> list[tuple[int, int, Path]]:
        needed, end = [], count
        by_end = {chunk[1]: chunk for chunk in self._listed()}
        while end > max(count - capacity, 0):
            if end not in by_end:
                raise FileNotFoundError(f"its replay lacks the rows before {end}")
            with zipfile.ZipFile(by_end[end][2]) as archive:
                if archive.testzip():
                    raise OSError(f"{by_end[end][2].name} fails its checksum")
            needed.append(by_end[end])
            end = by_end[end][0]
        return needed[::-1]

    def _read(
        self, count: int, fresh: TrainState, chunks: list[tuple[int, int, Path]]
    ) -> tuple[TrainState, Progress]:
        path = self._states / f"{count:09d}"
        with ocp.Checkpointer(ocp.StandardCheckpointHandler()) as checkpointer:
            # Which metrics have totals depends on the updates since they were last logged.
            stored: Any = checkpointer.metadata(path).item_metadata
            names = [name.removeprefix(_SUMS) for name in stored if name.startswith(_SUMS)]
            zeros = dict.fromkeys(names, jnp.float32(0))
            fresh = fresh._replace(
                totals=Totals(zeros, zeros), replay=fresh.replay._replace(added=jnp.int32(count))
            )
            like, structure = _named(fresh, Progress())
            arrays = checkpointer.restore(path, ocp.args.StandardRestore(like))
        tree, rows = structure.unflatten(arrays[name] for name in like), fresh.replay.rows
        for first, end, path in chunks:
            with np.load(path) as chunk:
                rows = _put(rows, np.arange(first, end), Row(**chunk))
        priority = fresh.replay.priority
        priority = priority if priority is None else priority.at[:count].set(tree["priority"])
        replay = Replay(rows, **jax.tree.map(jnp.asarray, tree["replay"]), priority=priority)
        on_device = (
            jax.tree.map(jnp.array, tree[name]) for name in ("learner", "totals", "collector")
        )
        state = TrainState(*on_device, replay, Counters(*map(int, tree["counters"])))  # type: ignore[call-arg]
        return state, Progress(int(tree["progress"].log_bytes), float(tree["progress"].seconds))
