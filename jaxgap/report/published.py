"""Published returns, and every way in which a run's protocol differs from theirs."""

import csv
import dataclasses
import functools
import importlib.resources
from typing import Any

from jaxgap.core.settings import Settings, privileged, resolve
from jaxgap.measure.findings import Findings

_NOT_PROTOCOL = ("task", "agent", "seed", "overlay_folder", "overlay_images", "parameter_radius")


@functools.cache
def _table() -> list[dict[str, str]]:
    text = importlib.resources.files(__package__).joinpath("published.csv").read_text()
    return list(csv.DictReader(text.splitlines()))


def lookup(task: str, agent: str, shift: str) -> tuple[str, str] | None:
    """The published mean ± standard deviation over five seeds, and where it stands."""
    row = next(
        (r for r in _table() if (r["agent"], r["shift"]) == (agent, shift) and task in r), None
    )
    return row and (row[task].replace(" ", " ± "), row["source"])  # type: ignore[return-value]


def differences(
    record: dict[str, Any], frames: int, variant: str, found: Findings, seeds: int
) -> list[str]:
    """The step budget comes first. `record` is that of the run's folder."""
    ours = record["settings"]
    theirs = resolve(preset="dmcgb", task=ours["task"], agent=ours["agent"])
    notes = ["privileged, where theirs learned from pixels alone"] if privileged(ours) else []
    if not theirs.frames <= frames < theirs.frames + ours["num_envs"] * ours["action_repeat"]:
        notes.append(f"budget {frames:,} frames, not the released code's {theirs.frames:,}")
    if ours["agent"] == "pad" and variant.split(", ")[-1] != "adapted":
        notes.append("no adaptation at test time")
    if overlays := record.get("overlays"):
        notes.append(f"overlays {overlays}, where they used Places365")
    if "partial" in found.assets:
        notes.append(found.assets.split(";")[0])
    if (seeds, found["return"].n) != (5, 100):
        notes.append(f"{seeds} seed(s) of {found['return'].n} episodes, not 5 of 100")
    released = dataclasses.replace(theirs, num_envs=1, policy_lag=0).identity()
    defaults = dataclasses.asdict(Settings()) | ours
    notes += [
        f"{key} {defaults[key]}, not {value}"
        for key, value in released.items()
        if key not in _NOT_PROTOCOL and defaults[key] != value
    ]
    return [
        *notes,
        f"MuJoCo {record['versions'].get('mujoco')} and a ray caster, not MuJoCo 2.0 and OpenGL",
    ]
