"""The one exception for faults in a user's input."""

import difflib
from collections.abc import Iterable


class JaxgapError(ValueError):
    """A wrong name, setting or file. The message names the cause and the remedy."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> JaxgapError:
    """Returns the error for a name that is not among `choices`, with the nearest ones."""
    choices = list(choices)
    nearest = difflib.get_close_matches(name.lower(), choices, n=3, cutoff=0.6)
    if nearest:
        return JaxgapError(f"Unknown {kind} {name!r}. Did you mean {' or '.join(nearest)}?")
    return JaxgapError(f"Unknown {kind} {name!r}. Choose from: {', '.join(choices) or '(none)'}.")
