"""A study: one run per task, agent and seed, and their merged results."""

import itertools
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxgap.core import registry, values
from jaxgap.core import settings as setting
from jaxgap.core.errors import JaxgapError
from jaxgap.study import run as runs
from jaxgap.study.folder import Folder
from jaxgap.study.publish import publish

MAX_RUNS = 10_000
_AXES = {"task": "walker-walk", "agent": "drq,svea", "seed": "0"}
_FOR_RANDOM = (
    "preset",
    "image_size",
    "action_repeat",
    "episode_frames",
    "actuator_noise",
    "train_levels",
    "discount",
    "shifts",
    "episodes",
)
_log = logging.getLogger("jaxgap")


class Study(NamedTuple):
    """A finished study. `runs` holds the learning agents' runs, then those of `random`."""

    folder: Path
    runs: list[runs.Run]


def _split(
    layers: Iterable[Mapping[str, Any]],
) -> tuple[dict[str, tuple[str, ...]], dict[str, Any]]:
    """Separates the grid's axes from the settings that all runs share."""
    axes = {name: values.names(default) for name, default in _AXES.items()}
    shared: list[dict[str, Any]] = []
    for layer in layers:
        shared.append({})
        for key, value in layer.items():
            if (axis := key.strip().lower().removesuffix("s")) not in axes:
                shared[-1][key] = value
            elif value is not None:
                axes[axis] = values.names(value)
    if empty := [name for name, entries in axes.items() if not entries]:
        raise JaxgapError(f"The list of {empty[0]}s is empty. Give at least one.")
    return axes, {"preset": "quick"} | setting.merge(*shared)


def study(
    out: str | Path = "jaxgap-study",
    *,
    config: str | Path | None = None,
    assets: str | Path | None = None,
    progress: bool = True,
    **settings: Any,
) -> Study:
    """Runs every task, agent and seed into `out`. Repeating a call runs only what is missing.

    `settings` override the `config` file's. `tasks`, `agents` and `seeds` are lists, by default
    walker-walk, DrQ and SVEA, and seed 0; the rest are those of docs/settings.md. The uniform
    policy is always measured too, as the floor.
    """
    axes, shared = _split([setting.read_config(config), settings])
    agents = dict.fromkeys(registry.find("agent", name).name for name in (*axes["agent"], "random"))
    if len(axes["task"]) * len(agents) * len(axes["seed"]) > MAX_RUNS:
        raise JaxgapError(f"A study holds at most {MAX_RUNS:,} runs. Split it.")
    folder, plans, known = Folder(Path(out).expanduser()), {}, dict[Any, Any]()
    folder.check("study", {})
    for task, agent, seed in itertools.product(axes["task"], agents, axes["seed"]):
        own = {k: v for k, v in shared.items() if agent != "random" or k in _FOR_RANDOM}
        resolved = setting.resolve(**own, task=task, agent=agent, seed=seed)
        name = f"{resolved.task}/{resolved.agent}/seed{resolved.seed}"
        plans[name] = runs.plan(resolved, folder.path / name, assets, known)
    finished, drawn = [], dict[Any, Any]()
    with folder.locked():
        folder.update(
            kind="study",
            identity={},
            runs=list(dict.fromkeys([*folder.record().get("runs", []), *plans])),
        )
        for number, (name, planned) in enumerate(plans.items(), start=1):
            _log.info("Run %d of %d: %s", number, len(plans), name)
            run = runs.execute(planned, progress, drawn)
            # The worst episodes stay on disk; a large study could not hold them all.
            for found in (found for results in run.variants.values() for found in results.values()):
                found.arrays = {
                    key: value for key, value in found.arrays.items() if not key.startswith("worst")
                }
            finished.append(run)
        publish(folder.path, folder.cells(), drawn)
    return Study(folder.path, finished)
