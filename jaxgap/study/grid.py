"""From a study's file and flags to its runs: one per task, agent, variant and seed."""

import hashlib
import itertools
import math
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxgap.agents import teachers
from jaxgap.core import registry, values
from jaxgap.core import settings as setting
from jaxgap.core.errors import JaxgapError
from jaxgap.core.settings import Settings
from jaxgap.study.folder import DEFAULT, Folder
from jaxgap.study.run import TEACHER

MAX_RUNS = 10_000
_AXES = {"task": "walker-walk", "agent": "student,student-overlay,student-swap", "seed": "0"}
_BUDGETS = {"frames", "agent_steps"}
_LONGEST_NAME = 100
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
Layer = dict[str, Any]


class Entry(NamedTuple):
    """One run of the grid.

    Attributes:
      chosen: the settings that the study gives, and does not leave to defaults.
      teacher: for a student of a teacher that the study trains, the name of that run.
    """

    settings: Settings
    variant: str = DEFAULT
    chosen: tuple[str, ...] = ()
    teacher: str = ""

    @property
    def name(self) -> str:
        """Its folder within the study's. A variant's name cannot lead out of it."""
        return _name(self.settings.task, self.settings.agent, self.variant, self.settings.seed)


def _name(task: str, agent: str, variant: str, seed: int) -> str:
    own = "" if variant == DEFAULT else "+" + urllib.parse.quote(variant, "=,")
    if len(own) > _LONGEST_NAME:
        own = f"{own[:_LONGEST_NAME]}-{hashlib.sha256(own.encode()).hexdigest()[:8]}"
    return f"{task}/{agent}{own}/seed{seed}"


def _entry(given: Layer, variant: str, out: Path | None) -> Entry:
    """The run of these settings. If the study's folder `out` has it, it keeps its defaults."""
    chosen = setting.parse(given)
    name = _name(chosen["task"], chosen["agent"], variant, chosen["seed"])
    record = {} if out is None else Folder(out / name).record()
    return Entry(setting.resolve_again(chosen, record), variant, tuple(sorted(chosen)))


def _layer(raw: Mapping[str, Any], *also: str) -> Layer:
    """Checks the keys. `tasks`, `agents` and `seeds` become singular."""
    plurals = {f"{axis}s": axis for axis in _AXES}
    keys = {typed: setting.key_of(typed, (*plurals, *also)) for typed in raw}
    return {plurals.get(key, key): raw[t] for t, key in keys.items() if raw[t] is not None}


def _over(lower: Layer, upper: Layer) -> Layer:
    dropped = _BUDGETS if _BUDGETS & upper.keys() else ()
    return {key: value for key, value in lower.items() if key not in dropped} | upper


def _variants(named: Any, flags: Layer) -> dict[str, Layer]:
    if not isinstance(named, Mapping) or not all(isinstance(v, Mapping) for v in named.values()):
        raise JaxgapError("Each variant is a table of settings. Write [variants.NAME] above them.")
    layers = {str(name).strip(): _layer(own) for name, own in named.items()}
    if "" in layers or len(layers) < len(named):
        raise JaxgapError("Each variant needs a name of its own.")
    for name, layer in layers.items():
        if hidden := [key for key in layer if key not in _over(layer, flags) or key in flags]:
            raise JaxgapError(
                f"The variant {name} sets {hidden[0]}, which a flag would override. Drop one."
            )
    return layers or {DEFAULT: {}}


def _is_swept(key: str, value: Any) -> bool:
    return isinstance(value, list | tuple | range) and key not in (*setting.LISTS, *_AXES)


def _spelt(key: str, value: Any) -> str:
    """One spelling for each value, so that 500k and 5e5 name one variant."""
    typed = setting.parse({key: value})[key]
    return f"{key}={str(typed).lower() if isinstance(typed, bool) else typed}"


def _entries(name: str, layer: Layer, out: Path | None) -> Iterator[Entry]:
    axes = {axis: values.names(layer.get(axis, default)) for axis, default in _AXES.items()}
    swept = {key: layer[key] for key in sorted(layer) if _is_swept(key, layer[key])}
    if empty := [key for key, listed in (axes | swept).items() if not listed]:
        raise JaxgapError(f"The list of {empty[0]}{'s' * (empty[0] in axes)} is empty. Give one.")
    _check_size(math.prod(map(len, (axes | swept).values())))
    shared = {"preset": "quick"} | {k: v for k, v in layer.items() if k not in (*axes, *swept)}
    for task, agent in itertools.product(axes["task"], axes["agent"]):
        for chosen in itertools.product(*swept.values()):
            own = dict(zip(swept, chosen, strict=True))
            parts = [name] * (name != DEFAULT) + [_spelt(*pair) for pair in own.items()]
            for seed in axes["seed"]:
                given = shared | own | {"task": task, "agent": agent, "seed": seed}
                if registry.find("agent", agent).name == "random":
                    yield _floor(shared, task, seed, out)
                else:
                    yield _entry(given, ",".join(parts) or DEFAULT, out)


def _floor(layer: Layer, task: str, seed: Any, out: Path | None) -> Entry:
    own = {k: v for k, v in layer.items() if k in _FOR_RANDOM and not _is_swept(k, v)}
    given = {"preset": "quick"} | own | {"task": task, "agent": "random", "seed": seed}
    return _entry(given, DEFAULT, out)


def _teacher(student: Settings, taken: Mapping[str, Entry], out: Path | None) -> Entry:
    """The first of `teacher`, `teacher-2` and so on that is this student's, or is not in use."""
    given = teachers.default_run(vars(student))
    deciding = "frames", "preset", *student.identity()
    wanted = {key: value for key, value in setting.parse(given).items() if key in deciding}
    for number in itertools.count(1):
        variant = TEACHER if number == 1 else f"{TEACHER}-{number}"
        name = _name(student.task, wanted["agent"], variant, student.seed)
        stored = {} if out is None else Folder(out / name).record().get("settings", {})
        present = vars(taken[name].settings) if name in taken else stored
        if not present or all(present[key] == value for key, value in wanted.items()):
            break
    return taken.get(name) or _entry(given, variant, out)


def _with_teachers(learning: Sequence[Entry], out: Path | None) -> list[Entry]:
    """The entries, then the teachers that their students share."""
    found = {entry.name: entry for entry in learning}
    for entry in learning:
        if teachers.is_trained_for(entry.settings):
            teacher = _teacher(entry.settings, found, out)
            found |= {teacher.name: teacher, entry.name: entry._replace(teacher=teacher.name)}
    return list(found.values())


def _check_size(count: int) -> None:
    if count > MAX_RUNS:
        raise JaxgapError(f"A study holds at most {MAX_RUNS:,} runs. Split it.")


def expand(
    config: Mapping[str, Any], flags: Mapping[str, Any], out: Path | None = None
) -> list[Entry]:
    """The learning agents' runs, their teachers', then those of `random` for each task and seed.

    Runs that the study's folder `out` already holds keep the defaults that they had.
    """
    base, flags = _layer(config, "variants"), _layer(flags, "variants")
    named = flags.pop("variants", base.pop("variants", {}))
    found: dict[str, Entry] = {}
    for name, own in _variants(named, flags).items():
        for entry in _entries(name, _over(_over(base, own), flags), out):
            first = found.setdefault(entry.name, entry)
            if first.settings != entry.settings and entry.settings.agent != "random":
                raise JaxgapError(f"Two variants are named {entry.variant}. Rename one.")
            _check_size(len(found))
    pairs = dict.fromkeys((entry.settings.task, entry.settings.seed) for entry in found.values())
    learning = [entry for entry in found.values() if entry.settings.agent != "random"]
    # The floor shares the first variant's preset, if only the variants name one.
    shared = {"preset": next(iter(found.values())).settings.preset} | {
        key: value for key, value in _over(base, flags).items() if not _is_swept(key, value)
    }
    return _with_teachers(learning, out) + [_floor(shared, *pair, out) for pair in pairs]
