"""Where DMC-GB's own files are, and whether they are what their names say."""

from pathlib import Path

from jaxgap.core import files
from jaxgap.core.errors import JaxgapError
from jaxgap.envs.shift import Request
from jaxgap.shifts import download

_SOURCE = "https://github.com/nicklashansen/dmcontrol-generalization-benchmark"


def official(request: Request, name: str) -> Path:
    """The file or folder `name` in the data folder, or in a checkout of the benchmark."""
    folder = request.assets or files.default_assets()
    if request.assets is None and not folder.is_dir():
        raise JaxgapError(
            f"{request.name} means DMC-GB's own files. Run jaxgap assets, or pass --assets=DIR (or "
            f"set JAXGAP_ASSETS), or use synth_{request.name}, which needs no files."
        )
    for inside in ("", "data", "env/data", "src/env/data"):
        if (path := folder / inside / name).exists():
            return path
    raise JaxgapError(
        f"{request.name} needs {name}, which is not in {folder}. Point --assets at a "
        f"checkout of {_SOURCE}, or at its src/env/data."
    )


def expect_official(path: Path, name: str) -> None:
    """Refuses a file whose content is not that of `name` in DMC-GB's data folder."""
    if not path.is_file() or download.git_id(path) != download.manifest()[name]:
        raise JaxgapError(
            f"{path} is not DMC-GB's {name}: its content differs. Get the real one with jaxgap "
            "assets. For clips of your own, use video:DIR."
        )


def label(name: str, found: int, whole: int, unit: str) -> str:
    if found == whole:
        return f"DMC-GB {name}: {whole} {unit}"
    return f"DMC-GB {name}, partial: {found} of {whole} {unit}"
