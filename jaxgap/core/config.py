"""Files of settings."""

import re
import tomllib
from pathlib import Path
from typing import Any

from jaxgap.core.errors import JaxgapError

# Strings and comments, which stay as they are, or a bare value such as 500k, which TOML lacks.
_SUFFIXED = re.compile(
    r"""\"{3}.*?\"{3}|'{3}.*?'{3}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|\#[^\n]*|^[ \t]*\[[^\n]*"""
    r"""|(?<=[=\[,\s])([0-9][0-9_.]*[kKmM])(?=[ \t]*(?:[],}\#]|$))""",
    re.DOTALL | re.MULTILINE,
)


def read_config(file: str | Path | None) -> dict[str, Any]:
    """Reads a TOML file, in which a number may also be written as 500k or 1M."""
    if file is None:
        return {}
    try:
        text = Path(file).expanduser().read_text(encoding="utf-8-sig")
        return tomllib.loads(_SUFFIXED.sub(lambda m: f'"{m[1]}"' if m[1] else m[0], text))
    except (FileNotFoundError, IsADirectoryError):
        raise JaxgapError(f"The config file {file} does not exist.") from None
    except ValueError as error:
        raise JaxgapError(f"{file} is not TOML in UTF-8: {error}.") from None
