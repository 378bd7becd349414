"""The one exception for faults in a user's input."""

import difflib
import importlib
from collections.abc import Iterable
from typing import Any


class JaxgapError(ValueError):
    """A wrong name, setting or file. The message names the cause and the remedy."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> JaxgapError:
    """Returns the error for a name that is not among `choices`, with the nearest ones."""
    choices = list(choices)
    nearest = difflib.get_close_matches(name.lower(), choices, n=3, cutoff=0.6)
    if nearest:
        return JaxgapError(f"Unknown {kind} {name!r}. Did you mean {' or '.join(nearest)}?")
    return JaxgapError(f"Unknown {kind} {name!r}. Choose from: {', '.join(choices) or '(none)'}.")


def optional(module: str, extra: str, user: str = "This task") -> Any:
    """Imports a module that an extra of jaxgap's installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise JaxgapError(
            f"{user} needs the extra {extra} ({error}). In a checkout of jaxgap, run: "
            f"pip install '.[{extra}]'"
        ) from None
