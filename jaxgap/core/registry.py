"""Names of tasks, agents, shifts, augmentations, encoders, presets and policies.

Built-in entries are import paths, so listing them imports nothing.
"""

import dataclasses
import importlib
import runpy
from pathlib import Path
from typing import Any

from jaxgap.core import catalog, values
from jaxgap.core.errors import JaxgapError, unknown

KINDS = tuple(catalog.BUILT_IN)
PLURALS = {"policies" if kind == "policy" else f"{kind}s": kind for kind in KINDS}


@dataclasses.dataclass(frozen=True)
class Entry:
    name: str
    description: str
    source: Any  # The object itself, or "module:attribute[:argument]" inside the package.
    local: bool = False  # Registered outside any plugin, so that other processes lack it.

    def load(self) -> Any:
        if not isinstance(self.source, str):
            return self.source
        module, attribute, *argument = self.source.split(":")
        found = getattr(importlib.import_module(f"jaxgap.{module}"), attribute)
        return found(*argument) if argument else found


def _folded(name: str) -> str:
    return name.strip().lower().replace("-", "_")


_entries: dict[str, dict[str, Entry]] = {
    kind: {_folded(name): Entry(name, description, source) for name, source, description in rows}
    for kind, rows in catalog.BUILT_IN.items()
}
_plugins: list[Path] = []
_loading: list[Path] = []


def entries(kind: str) -> list[Entry]:
    if kind not in KINDS:
        raise unknown("kind", kind, KINDS)
    return list(_entries[kind].values())


def names(kind: str) -> dict[str, str]:
    """Each name of a kind, such as `tasks`, with its description."""
    if (singular := PLURALS.get(kind.lower(), kind.lower())) not in KINDS:
        raise unknown("list", kind, PLURALS)
    return {entry.name: entry.description for entry in entries(singular)}


def chosen(kind: str, given: Any) -> tuple[str, ...]:
    """A list, or comma-separated names, as typed; `all` gives every name of the kind."""
    listed = values.names(given)
    return tuple(names(kind)) if [name.lower() for name in listed] == ["all"] else listed


def has(kind: str, name: str) -> bool:
    return _folded(name) in _entries[kind]


def find(kind: str, name: str) -> Entry:
    """Looks a name up, whatever its case and whether it uses hyphens or underscores."""
    if not has(kind, name):
        raise unknown(kind, name, [entry.name for entry in entries(kind)])
    return _entries[kind][_folded(name)]


def register(kind: str, name: str, value: Any, description: str = "") -> None:
    """Adds a user's `agent` (or `method`), `augmentation`, `encoder`, `shift`, `task` and so on.

    docs/extending.md says what each kind's `value` is. Built-in names cannot be replaced.
    """
    kind = "agent" if kind == "method" else kind
    entries(kind)
    if not name.isascii() or not _folded(name).replace("_", "").isalnum():
        raise JaxgapError(
            f"Cannot register {name!r}: use letters, digits, hyphens and underscores."
        )
    if has(kind, name) and isinstance(find(kind, name).source, str):
        raise JaxgapError(f"The {kind} {name!r} is built in. Register yours under another name.")
    _entries[kind][_folded(name)] = Entry(name.lower(), description, value, not _loading)


def load_plugin(file: str | Path) -> None:
    """Runs a user's Python file once, for the registrations that it makes."""
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise JaxgapError(f"The plugin {file} does not exist. Give the path of a Python file.")
    if path not in _plugins:
        _loading.append(path)
        try:
            runpy.run_path(str(path))
        finally:
            _loading.pop()
        _plugins.append(path)


def plugins() -> tuple[Path, ...]:
    """The plugins loaded so far, in order."""
    return tuple(_plugins)


def has_local_entries() -> bool:
    return any(entry.local for kind in KINDS for entry in entries(kind))
