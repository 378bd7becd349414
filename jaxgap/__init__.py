"""Measure, explain and bound the generalization gap of visual RL agents.

Names are imported on first use, so importing the package is instant.
"""

import importlib
import sys
import types
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "Env": "envs",
    "Game": "envs",
    "JaxgapError": "core.errors",
    "Method": "agents",
    "Policy": "core.policy",
    "Shift": "envs",
    "Task": "envs",
    "bench": "study.bench",
    "bounds": "study.measuring",
    "download_assets": "shifts.download",
    "evaluate": "study.measuring",
    "gymnasium_task": "envs.games.gym",
    "import_dmcgb": "agents.dmcgb_import",
    "jax_policy": "agents.foreign",
    "lipschitz": "study.measuring",
    "load_plugin": "core.registry",
    "load_policy": "agents.store",
    "make": "envs",
    "make_agent": "agents.build",
    "mjcf_task": "envs.mjcf",
    "names": "core.registry",
    "preview": "study.preview",
    "python_policy": "agents.foreign",
    "register": "core.registry",
    "rollout": "measure.rollout",
    "to_brax": "envs.adapters.brax",
    "to_dm_env": "envs.adapters.dm",
    "to_gymnasium": "envs.adapters.gym",
    "to_gymnasium_vector": "envs.adapters.gym",
    "train": "study.run",
}
_PACKAGES = ("agents", "augment", "envs", "render", "report", "study", "theory")
__all__ = [*_EXPORTS, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"jaxgap.{name}")
    if name in _EXPORTS:
        return getattr(importlib.import_module(f"jaxgap.{_EXPORTS[name]}"), name)
    raise AttributeError(f"module 'jaxgap' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def _make_callable(package: str, module: str, function: str) -> None:
    """Lets a subpackage be called as the command of the same name: `jaxgap.study(...)`."""

    class Callable(types.ModuleType):
        def __call__(self, *arguments: Any, **options: Any) -> Any:
            return getattr(importlib.import_module(module), function)(*arguments, **options)

    sys.modules[package].__class__ = Callable
