"""What a study would do, and what that would take: `--dry_run`."""

import dataclasses
import shutil
from collections.abc import Sequence
from pathlib import Path

from jaxgap.core.table import Table
from jaxgap.study.run import Plan
from jaxgap.training.sizes import Sizes, sizes


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def _work(planned: Plan) -> str:
    if planned.is_done():
        return "done"
    if not planned.trains:
        return "measure"
    return "resume" if planned.folder.record() else "train"


def forecast(plans: Sequence[Plan], out: Path) -> Table:
    known, rows, left = dict[object, Sizes](), [], []
    for index, planned in enumerate(plans):
        s = planned.settings
        if (kind := dataclasses.replace(s, seed=0)) not in known:
            known[kind] = sizes(planned.agent) if planned.agent else Sizes()
        own, work = known[kind], _work(planned)
        cost = (f"{s.frames:,}", _size(own.memory), _size(own.disk)) if planned.agent else ("",) * 3
        rows.append((str(index), s.task, s.agent, planned.variant, str(s.seed), *cost, work))
        left += [own if planned.trains else Sizes()] * (work != "done")
    free = shutil.disk_usage(next(p for p in (out, *out.resolve().parents) if p.exists())).free
    memory, disk = max((own.memory for own in left), default=0), sum(own.disk for own in left)
    notes = [
        f"{len(plans):,} runs (--index=0 to {len(plans) - 1}); {len(left):,} with work left.",
        f"Memory: up to {_size(memory)} a run for replay, weights and optimisers. Compiled "
        "programs and their scratch come on top.",
        f"Disk: {_size(disk)} for replay, checkpoints and policies; {_size(free)} is free."
        + " It will not fit." * (disk > free),
    ]
    heading = "index", "task", "agent", "variant", "seed", "frames", "memory", "disk", "work"
    return Table(heading, rows, notes)
