"""How presets, agents, tasks, a user's overrides and a stored run combine into `Settings`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jaxgap.core import recipes, registry, values
from jaxgap.core.errors import JaxgapError, unknown
from jaxgap.core.settings.fields import Settings, check_range, weak_names

_DEFAULTS = {field.name: field.default for field in dataclasses.fields(Settings)} | {
    "agent_steps": 0
}
_NAMED = {
    "task": "task",
    "agent": "agent",
    "encoder": "encoder",
    "selector": "selector",
}
LISTS = ("shifts", "candidates")
_RECIPES = ("augmentation", "strong_augmentation", "feature_augmentation", "acting_augmentation")


def _typed(key: str, value: Any) -> Any:
    if key == "candidates":
        return ",".join(map(recipes.canonical, values.names(value)))
    value = values.coerce(key, value, _DEFAULTS[key])
    if key in _RECIPES:
        return recipes.canonical(value)
    return registry.find(_NAMED[key], value).name if key in _NAMED else value


def key_of(typed: str, also: tuple[str, ...] = ()) -> str:
    """The name of a setting, or one of `also`, whatever its case and hyphens."""
    if (key := typed.strip().lower().replace("-", "_")) not in (known := (*_DEFAULTS, *also)):
        raise unknown("setting", typed, known)
    return key


def parse(raw: Mapping[str, Any]) -> dict[str, Any]:
    """Checks the keys of one layer of settings and gives its values their types. None is unset."""
    layer = {}
    for typed, value in raw.items():
        key = key_of(typed)
        if value is not None:
            layer[key] = _typed(key, value)
    if "frames" in layer and "agent_steps" in layer:
        raise JaxgapError("Give the budget as frames or as agent_steps, not both.")
    return layer


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Combines layers of settings, lowest first. A later budget replaces one in either unit."""
    merged: dict[str, Any] = {}
    for layer in map(parse, layers):
        if "frames" in layer or "agent_steps" in layer:
            merged = {k: v for k, v in merged.items() if k not in ("frames", "agent_steps")}
        merged |= layer
    return merged


def restore(stored: Mapping[str, Any]) -> Settings:
    """Settings as a folder recorded them. No preset or default of today's changes them."""
    return Settings(**parse(stored))


def cropped(preset: Mapping[str, Any]) -> dict[str, Any]:
    """Renders 100 pixels for every 84 that the preset's networks take."""
    size = preset["image_size"]
    return {"augmentation": "crop", "crop_size": size, "image_size": round(size * 100 / 84)}


def _fitted_to_recipe(merged: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Turns cropping on or off for a user's own `augmentation`, keeping the networks' input."""
    size = merged["crop_size"] or merged["image_size"]
    if "crop" not in weak_names(merged["augmentation"], merged["candidates"]):
        return {"crop_size": 0, "image_size": chosen.get("image_size", size)}
    if "image_size" in chosen:
        return {"crop_size": merged["crop_size"] or round(size * 84 / 100)}
    return {"crop_size": size, "image_size": cropped({"image_size": size})["image_size"]}


def resolve(**overrides: Any) -> Settings:
    """Applies, from low to high: the preset, the agent, the task and `overrides`."""
    chosen = parse(overrides)
    preset, agent, task = (
        registry.find(kind, chosen.get(kind, _DEFAULTS[kind]))
        for kind in ("preset", "agent", "task")
    )
    source = task.load()
    own = merge(source.defaults, getattr(source, "by_preset", {}).get(preset.name, {}))
    for name in ("discrete", "channels"):
        if chosen.get(name, fact := (_DEFAULTS | own)[name]) != fact:
            raise JaxgapError(f"{task.name} has {name}={fact}. Leave {name} unset.")
    method = agent.load().suited(own.get("discrete", False), agent.name, task.name)
    base = parse(preset.load()) | {"preset": preset.name}
    base = merge(base, method.learner_defaults(_DEFAULTS | base))
    context = _DEFAULTS | base | own
    for_task = own, method.task_settings(context, task.name)
    merged = merge(base, method.defaults(context), *for_task, chosen, {"preset": preset.name})
    if chosen.keys() & {"augmentation", "candidates"} and "crop_size" not in chosen:
        merged = merge(merged, _fitted_to_recipe(_DEFAULTS | merged, chosen))
    if "agent_steps" in merged:
        repeat = merged.get("action_repeat", _DEFAULTS["action_repeat"])
        check_range("agent_steps", merged["agent_steps"], 1)
        merged["frames"] = merged.pop("agent_steps") * repeat
    return Settings(**merged | parse(method.derived(_DEFAULTS | merged, chosen)))


def resolve_again(given: Mapping[str, Any], record: Mapping[str, Any]) -> Settings:
    """`resolve` for a folder whose `record` may hold a run already.

    That run keeps each value that it took from a default, whatever the default is now. What its
    command chose, or this one does, is resolved afresh, so that a change to it shows.
    """
    chosen = parse(given)
    if record.get("kind") != "run":
        return resolve(**chosen)
    stored = dataclasses.asdict(restore(record["settings"]))
    preset = registry.find("preset", chosen.get("preset", _DEFAULTS["preset"])).name
    fixed = Settings().identity().keys() & chosen.keys()
    if preset != stored["preset"] or any(stored[key] != chosen[key] for key in fixed):
        return resolve(**chosen)
    afresh = {*record.get("chosen", ()), "shifts", "bounds", "stages"}
    afresh |= {"frames"} if "agent_steps" in afresh else set()
    return resolve(**merge({k: v for k, v in stored.items() if k not in afresh}, chosen))
