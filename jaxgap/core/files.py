"""Writing files so that a crash leaves the old version or the new one, never half of either."""

import contextlib
import importlib.metadata
import json
import os
import platform
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import platformdirs

from jaxgap.core.errors import JaxgapError

FORMAT_VERSION = 1
PARTIAL = ".partial"
_LIBRARIES = (
    "jaxgap",
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "orbax-checkpoint",
    "mujoco",
    "dm_control",
    "numpy",
)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Opens a temporary file that takes the place of `path` once it is complete and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.errno:  # A failed write names no file.
            error.filename = error.filename or str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def cache_folder() -> Path:
    return platformdirs.user_cache_path("jaxgap")


def default_assets() -> Path:
    """Where `jaxgap assets` puts DMC-GB's files."""
    return cache_folder() / "dmcgb"


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def write_record(path: Path, **content: Any) -> None:
    """Writes JSON that carries the format's version."""
    write_text(path, json.dumps({"format_version": FORMAT_VERSION} | content, indent=1) + "\n")


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        version = int(record["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise JaxgapError(f"{path} is damaged ({error}). Restore it from a copy.") from None
    if version > FORMAT_VERSION:
        raise JaxgapError(
            f"{path} has format version {version}, and this jaxgap reads up to {FORMAT_VERSION}. "
            "Upgrade jaxgap."
        )
    return record


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found
