"""jaxgap's speed on this machine."""

import dataclasses
import functools
import platform
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import psutil

from jaxgap import envs
from jaxgap.agents import build
from jaxgap.core import files, registry, values
from jaxgap.core.errors import JaxgapError, unknown
from jaxgap.core.progress import new_bar
from jaxgap.core.runtime import cache_programs_on_disk, on_cpu, reuse_freed_memory
from jaxgap.core.settings import Settings, check_range, resolve
from jaxgap.core.table import Table, Tabular
from jaxgap.core.timing import clock
from jaxgap.report.tables import as_csv
from jaxgap.study import workloads
from jaxgap.training.sizes import check_memory

Names = str | Sequence[str]
# Each part's unit, and its value from the seconds that one unit of work takes.
_PARTS: dict[str, tuple[str, Callable[[float], float]]] = {
    "updates": ("ms", lambda seconds: 1e3 * seconds),
    "steps": ("steps/s", lambda seconds: 1 / seconds),
    "augmentations": ("ms", lambda seconds: 1e3 * seconds),
    "training": ("frames/s", lambda seconds: 1 / seconds),
    "evaluation": ("s", lambda seconds: seconds),
}


class Timing(NamedTuple):
    """`value` is a median. `first_seconds` is the untimed first call, which compiles."""

    part: str
    name: str
    size: str
    value: float
    unit: str
    first_seconds: float


@dataclasses.dataclass(frozen=True, repr=False)
class Timings(Tabular):
    machine: str
    rows: list[Timing]

    def tables(self) -> list[Table]:
        rows = [
            (*row[:3], f"{row.value:,.{0 if row.value >= 100 else 2}f} {row.unit}")
            for row in self.rows
        ]
        return [Table(("part", "name", "size", "median"), rows, [self.machine])]


def machine() -> str:
    device = f"{platform.machine()} CPU" if on_cpu() else jax.devices()[0].device_kind
    return f"{device}, {psutil.cpu_count()} cores, JAX {jax.__version__}"


def _agents(given: Names | None, base: Settings) -> tuple[str, ...]:
    if given is None:
        return "drq", "ppo" if base.discrete else "svea"
    listed = registry.chosen("agent", given)
    if listed == values.names(given):
        return tuple(name for name in listed if name != "random")
    methods = {name: registry.find("agent", name).load().fitting(base.discrete) for name in listed}
    unready = ("random",) if base.annotations else ("random", "expand")
    return tuple(name for name, method in methods.items() if method and name not in unready)


def _planned(
    part: str, chosen: dict[str, tuple[str, ...]], count: int, assets: Any, given: dict[str, Any]
) -> Iterator[tuple[str, Callable[[], workloads.Workload]]]:
    """Each row's name and how to build its workload, once all of its input has been checked."""
    if part == "steps":
        env = envs.from_settings(resolve(**given))
        build.expect_images(env)
        for test in (env.with_shift(shift, assets) for shift in chosen["shifts"]):
            steps: Any = workloads.game_steps if isinstance(test, envs.Game) else workloads.steps
            yield test.shift.name, functools.partial(steps, test, count)
    elif part == "augmentations":
        for name in chosen["augmentations"]:
            settings = resolve(**given | {"augmentation": name})
            yield name, functools.partial(workloads.augmenting, settings)
    else:
        for settings in (resolve(**given | {"agent": name}) for name in chosen["agents"]):
            build.expect_images(env := envs.from_settings(settings))
            agent = build.for_training(settings, env.action_size)
            if part == "evaluation":
                tests = [env.with_shift(shift, assets) for shift in chosen["shifts"]]
                yield settings.agent, functools.partial(workloads.evaluation, settings, env, tests)
                continue
            if part == "training":
                check_memory(agent)
            yield settings.agent, functools.partial(getattr(workloads, part), settings)


def bench(
    parts: Names = ("updates", "steps", "augmentations"),
    *,
    agents: Names | None = None,
    shifts: Names | None = None,
    augmentations: Names = ("shift", "random_conv", "overlay"),
    environments: int | None = None,
    seconds: float = 2.0,
    out: str | Path | None = None,
    assets: str | Path | None = None,
    progress: bool = False,
    **settings: Any,
) -> Timings:
    """Times the `parts`, at the `reference` preset unless `settings` say otherwise.

    Args:
      parts: among `updates`, `steps`, `augmentations`, `training` and `evaluation`; or `all`.
      agents: for `updates`, `training` and `evaluation`; or `all` that suit the task. By default
        `drq` and `svea`, or for discrete actions `drq` and `ppo`.
      shifts: for `steps` and `evaluation`; by default `clean` and the last of the task's own.
      augmentations: for `augmentations`; or `all`.
      environments: stepped together in `steps`; by default 64 on a CPU, otherwise 1,024.
      seconds: the least time spent on each row.
      out: a new CSV file for the rows.
    """
    wanted = [part.lower() for part in values.names(parts)]
    wanted = list(_PARTS) if wanted == ["all"] else wanted
    for part in wanted:
        if part not in _PARTS:
            raise unknown("part", part, _PARTS)
    count = (64 if on_cpu() else 1024) if environments is None else environments
    check_range("environments", count, 1, 16_384)
    check_range("seconds", seconds, 0, 3600)
    path = None if out is None else Path(out).expanduser()
    if path and path.exists():
        raise JaxgapError(f"{path} exists. Remove it, or choose another name.")
    base = resolve(**settings)
    chosen = {
        "agents": _agents(agents, base),
        "augmentations": registry.chosen("augmentation", augmentations),
        "shifts": ("clean", base.shifts[-1]) if shifts is None else values.names(shifts),
    }
    plan = [(p, *row) for p in wanted for row in _planned(p, chosen, count, assets, settings)]
    if not plan:
        raise JaxgapError("There is nothing to time. Name at least one part, and what it needs.")
    cache_programs_on_disk()
    reuse_freed_memory()
    rows = []
    for part, name, make in new_bar(progress, iterable=plan, desc="bench", leave=False):
        work, (unit, convert) = make(), _PARTS[part]
        (took,) = clock([work.run], seconds, rounds=1)
        rows.append(
            Timing(part, name, work.size, convert(took.median / work.units), unit, took.first)
        )
        del work  # It may hold a whole replay.
    timings = Timings(f"{base.task} on {machine()}", rows)
    if path:
        records = ({"machine": timings.machine} | row._asdict() for row in rows)
        files.write_text(path, as_csv(("machine", *Timing._fields), records))
    return timings
