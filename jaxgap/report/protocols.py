"""How the folders of a merged report differ in what they did."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jaxgap.core.settings import completed
from jaxgap.report.cells import Cell, made_of

# What agents must share for their returns to be compared. The rest is compared within an agent.
_SHARED = ("action_repeat", "episode_frames", "actuator_noise", "train_shift", "train_levels")
_LIBRARIES = ("jaxgap", "mujoco", "dm_control")


def _facts(cell: Cell) -> Iterator[tuple[str, str, Any]]:
    """Triples of what is compared, in which respect, and this cell's value."""
    task, settings = cell.label.task, cell.record.get("settings", {})
    yield task, "episodes", cell.results["clean"]["return"].n
    for found in cell.results.values():
        if contents := made_of(found.assets):
            yield task, f"the set {found.shift}", contents
    for name in _LIBRARIES:
        yield "All tasks", f"the version of {name}", cell.record.get("versions", {}).get(name)
    if settings and cell.label.agent != "random":
        yield task, "frames", settings["frames"]
        yield task, "preset", settings["preset"]
        for name, value in completed(settings).items():
            if name in _SHARED:
                yield task, name, value
            elif name in completed({}) and name != "seed":
                yield f"{cell.label.title} on {task}", name, value


def differences(by_folder: Mapping[str, Sequence[Cell]]) -> list[str]:
    """One sentence for each task or agent on which the folders disagree."""
    seen: dict[tuple[str, str], dict[str, dict[Any, None]]] = defaultdict(dict)
    for folder, cells in by_folder.items():
        for cell in filter(lambda cell: cell.is_latest, cells):
            for subject, name, value in _facts(cell):
                seen[subject, name].setdefault(folder, {})[value] = None
    found = defaultdict(list)
    for (subject, name), values in seen.items():
        if len(set(map(frozenset, values.values()))) > 1:
            each = (f"{' or '.join(map(str, own))} in {folder}" for folder, own in values.items())
            found[subject].append(f"{name} is {', '.join(each)}")
    return [f"Protocols differ. {subject}: {'; '.join(own)}." for subject, own in found.items()]
