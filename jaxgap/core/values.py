"""Values as users type them, turned into a setting's type."""

import math
from decimal import Decimal, InvalidOperation
from typing import Any

from jaxgap.core.errors import JaxgapError

_SUFFIXES = {"k": 10**3, "m": 10**6}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def number(name: str, value: Any, kind: type) -> Any:
    """Reads an int or a float. `500k`, `5e5` and `500_000` are one number."""
    text = str(value).strip().lower()
    scale = _SUFFIXES.get(text[-1:], 1)
    try:
        exact = Decimal(text[:-1] if scale > 1 else text) * scale
    except (InvalidOperation, ArithmeticError):
        exact = Decimal("nan")
    if not math.isfinite(exact) or (kind is int and exact != exact.to_integral_value()):
        wanted = "a whole number, such as 500, 500k or 5e5" if kind is int else "a finite number"
        raise JaxgapError(f"{name} must be {wanted}, not {value!r}.")
    return kind(exact)


def names(value: Any) -> tuple[str, ...]:
    """Reads a list, or a comma-separated string."""
    items = value if isinstance(value, list | tuple | range) else str(value).split(",")
    return tuple(text for item in items if (text := str(item).strip()))


def coerce(name: str, value: Any, like: Any) -> Any:
    """Returns `value` as the type of `like`."""
    if isinstance(value, dict) or (isinstance(value, list | tuple) and not isinstance(like, tuple)):
        raise JaxgapError(
            f"{name} takes one value here, not {value!r}. Only a study sweeps a list."
        )
    if isinstance(like, bool):
        if (text := str(value).strip().lower()) not in _TRUTH:
            raise JaxgapError(f"{name} must be true or false, not {value!r}.")
        return _TRUTH[text]
    if isinstance(like, int | float):
        return number(name, value, type(like))
    return names(value) if isinstance(like, tuple) else str(value).strip()
