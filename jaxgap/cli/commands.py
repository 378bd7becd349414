"""Each command's flags, and the library call that it makes."""

import dataclasses
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jaxgap
from jaxgap.core import registry, values
from jaxgap.core.errors import JaxgapError, unknown

FLAGS = {
    "agent": "an agent; see jaxgap list agents",
    "agents": "agents, comma-separated (default student,student-overlay,student-swap)",
    "assets": "DMC-GB's data folder, or a checkout that holds it (default $JAXGAP_ASSETS)",
    "augmentation": "for every observation, such as shift+cutout@0.5 (default the agent's)",
    "strong_augmentation": "for the strong view of a method that has one (default the agent's)",
    "augmentations": "augmentations, comma-separated, or all; see jaxgap list augmentations",
    "backend": "jaxgap, or dm_control to run each episode in the real simulator too (needs OpenGL)",
    "baseline": "the agent that others are compared with (default drq)",
    "source": "the address of a mirror of DMC-GB's data folder",
    "train_shift": "the contexts to train on, such as synth_color_hard#10 (default clean)",
    "variant": "a variant of the policy, such as PAD's adapted",
    "cluster": "the address of a Ray cluster, or auto; its nodes must share --out",
    "dry_run": "print the grid with its memory and disk, and run nothing",
    "index": "run this one row of the grid alone, as in --index=$SLURM_ARRAY_TASK_ID",
    "workers": "how many runs go at a time (default one per GPU)",
    "config": "a TOML file of settings",
    "episodes": "episodes per shift",
    "frames": "the training budget in frames, such as 500k",
    "out": "where to write",
    "parts": "all, or some of updates,steps,augmentations (the default),training,evaluation",
    "plugin": "a Python file of your own registrations; may be repeated",
    "policy": "a run's folder, FILE.py:NAME, or a name from jaxgap list policies",
    "preset": "a preset; see jaxgap list presets (default quick)",
    "seed": "the seed (default 0)",
    "seeds": "seeds, comma-separated (default 0)",
    "set": "KEY=VALUE overrides a setting; may be repeated",
    "shifts": "shifts, comma-separated; see jaxgap list shifts (default the task's own)",
    "task": "a task; see jaxgap list tasks",
    "tasks": "tasks, comma-separated (default walker-walk)",
}
REPEATED, SWITCHES = ("plugin", "set"), ("dry_run",)
Options = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Command:
    """`run` takes the given flags, the `--set` overrides and the positional arguments."""

    summary: str
    run: Callable[[Options, Options, Sequence[str]], None]
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    positional: str = ""
    defaults: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def flags(self) -> tuple[str, ...]:
        return *self.required, *self.optional, "plugin"

    def describe(self, flag: str) -> str:
        if flag not in self.defaults:
            return FLAGS[flag]
        return f"{FLAGS[flag].partition(' (default')[0]} (default {self.defaults[flag]})"


def _numbers(options: Options, overrides: Options, **kinds: type) -> Options:
    """Applies `--set` to a command that has a few numeric options in place of settings."""
    for key in overrides:
        if key not in (*kinds, "shifts"):
            raise unknown("setting", key, (*kinds, "shifts"))
    merged = options | overrides
    return merged | {
        key: values.number(key, merged[key], kind) for key, kind in kinds.items() if key in merged
    }


def _layered(*layers: Options) -> Options:
    """Later layers win, and a later budget replaces one in either unit."""
    merged: Options = {}
    for layer in layers:
        budgets = ("frames", "agent_steps") if layer.keys() & {"frames", "agent_steps"} else ()
        merged = {key: value for key, value in merged.items() if key not in budgets} | layer
    return merged


def _study(options: Options, overrides: Options, arguments: Sequence[str]) -> None:
    print(study := jaxgap.study(**_layered(options, overrides)))
    if options.get("dry_run"):
        return
    if study.failures:
        sys.exit(f"jaxgap: {len(study.failures)} run(s) failed. Repeat the command to try again.")
    _point_to(study.runs[0].folder if len(study.runs) == 1 else study.folder)


def _train(options: Options, overrides: Options, arguments: Sequence[str]) -> None:
    print(run := jaxgap.train(**_layered(options, overrides)))
    _point_to(run.folder)


def _evaluate(options: Options, overrides: Options, arguments: Sequence[str]) -> None:
    _measure(jaxgap.evaluate, _numbers(options, overrides, episodes=int, seed=int, gamma=float))


def _bounds(options: Options, overrides: Options, arguments: Sequence[str]) -> None:
    kinds = {
        "episodes": int,
        "seed": int,
        "gamma": float,
        "switch_points": int,
        "linearized_episodes": int,
    }
    _measure(jaxgap.bounds, _numbers(options, overrides, **kinds))


def _measure(function: Callable[..., Any], options: Options) -> None:
    print(function(env=options.pop("task", None), progress=True, **options))
    if "out" in options:
        _point_to(options["out"])


def _point_to(folder: Any) -> None:
    print(f"\nWrote results.csv, episodes.csv and report.html in {folder}")


def _report(options: Options, overrides: Options, arguments: Sequence[str]) -> None:
    _point_to(jaxgap.report(*arguments, **options).parent)


def _render(options: Options, overrides: Options, arguments: Sequence[str]) -> None:
    print(f"Wrote {jaxgap.preview(**_numbers(options, overrides, image_size=int, seed=int))}")


def _import(options: Options, overrides: Options, arguments: Sequence[str]) -> None:
    if len(arguments) != 1:
        raise JaxgapError("Name one run of DMC-GB: jaxgap import RUN --out=DIR.")
    print(f"Wrote a policy to {jaxgap.import_dmcgb(arguments[0], **options)}")


def _assets(options: Options, overrides: Options, arguments: Sequence[str]) -> None:
    print(f"DMC-GB's files are in {jaxgap.download_assets(**options)}")


def _bench(options: Options, overrides: Options, arguments: Sequence[str]) -> None:
    given = _layered(options, overrides)
    for name, kind in (("environments", int), ("seconds", float)):
        given |= {name: values.number(name, given[name], kind)} if name in given else {}
    print(jaxgap.bench(progress=True, **given))


def _list(options: Options, overrides: Options, arguments: Sequence[str]) -> None:
    if len(arguments) != 1:
        raise JaxgapError(f"Name one list: jaxgap list {'|'.join(registry.PLURALS)}.")
    listed = jaxgap.names(arguments[0])
    width = max(map(len, listed))
    for name, description in listed.items():
        print(f"{name:{width}}  {description}".rstrip())


_MEASURING = ("shifts", "episodes", "out", "task", "seed", "variant", "assets", "set")
COMMANDS = {
    "study": Command(
        "Train, measure and report a grid of runs (default --out=jaxgap-study).",
        _study,
        optional=(
            "preset",
            "tasks",
            "agents",
            "seeds",
            "shifts",
            "frames",
            "train_shift",
            "augmentation",
            "strong_augmentation",
            "episodes",
            "config",
            "out",
            "dry_run",
            "workers",
            "cluster",
            "index",
            "assets",
            "set",
        ),
    ),
    "train": Command(
        "Train one agent, then measure and report it. Repeating the command resumes it.",
        _train,
        ("task", "agent", "out"),
        (
            "seed",
            "preset",
            "frames",
            "shifts",
            "train_shift",
            "augmentation",
            "strong_augmentation",
            "episodes",
            "config",
            "assets",
            "set",
        ),
    ),
    "evaluate": Command(
        "Measure a policy's returns, gaps and deviations.",
        _evaluate,
        ("policy",),
        (*_MEASURING, "backend"),
    ),
    "bounds": Command(
        "Put each bound beside a policy's measured gap.", _bounds, ("policy",), _MEASURING
    ),
    "report": Command(
        "Rebuild a folder's report, or merge several folders.",
        _report,
        (),
        ("out", "baseline"),
        "DIR...",
    ),
    "render": Command(
        "Draw a task under shifts or augmentations, as a .png, .gif or .mp4.",
        _render,
        ("task", "out"),
        ("shifts", "augmentations", "policy", "seed", "assets", "set"),
    ),
    "import": Command(
        "Turn a run of the released DMC-GB code into a policy.", _import, ("out",), (), "RUN"
    ),
    "assets": Command(
        "Download DMC-GB's colours and clips (default --out=your cache).",
        _assets,
        (),
        ("out", "source"),
    ),
    "bench": Command(
        "Time updates, pixel steps, augmentations, training or evaluation on this machine.",
        _bench,
        optional=(
            "parts",
            "task",
            "agents",
            "shifts",
            "augmentations",
            "preset",
            "episodes",
            "out",
            "assets",
            "set",
        ),
        defaults={
            "preset": "reference",
            "agents": "drq,svea",
            "shifts": "clean and the last of the task's own",
        },
    ),
    "list": Command("List the names of one kind.", _list, positional="|".join(registry.PLURALS)),
}
