"""Fetches DMC-GB's colours and clips from the benchmark's repository, at one commit."""

import hashlib
import http.client
import importlib.resources
import shutil
import urllib.error
import urllib.request
from pathlib import Path

import filelock

from jaxgap.core import files
from jaxgap.core.errors import JaxgapError
from jaxgap.core.progress import new_bar

COMMIT = "ff9c0aa8d47685ed972414c67f1b7225e37ff85e"
SOURCE = f"https://raw.githubusercontent.com/nicklashansen/dmcontrol-generalization-benchmark/{COMMIT}/src/env/data"


def manifest() -> dict[str, str]:
    """Each official file's path, and the id that git gives its content at `COMMIT`."""
    lines = (
        importlib.resources.files(__package__).joinpath("dmcgb_files.txt").read_text().splitlines()
    )
    return {path: checksum for checksum, path in map(str.split, lines)}


def git_id(path: Path) -> str:
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _continue(url: str, partial: Path) -> None:
    """Appends what `partial` lacks. A server that ignores the range sends the whole file."""
    have = partial.stat().st_size if partial.exists() else 0
    request = urllib.request.Request(url, headers={"Range": f"bytes={have}-"} if have else {})
    try:
        with (
            urllib.request.urlopen(request, timeout=60) as reply,
            partial.open("ab" if reply.status == 206 else "wb") as file,
        ):
            shutil.copyfileobj(reply, file)
            if reply.length:
                raise http.client.IncompleteRead(b"", reply.length)
    except (
        urllib.error.URLError,
        http.client.HTTPException,
        ConnectionError,
        TimeoutError,
    ) as error:
        if getattr(error, "code", None) != 416:  # That code means that nothing is left to send.
            raise JaxgapError(
                f"Cannot download {url} ({error}). Repeat the command to continue."
            ) from None


def download_assets(
    out: str | Path | None = None,
    source: str = SOURCE,
    progress: bool = True,
) -> Path:
    """Downloads what is missing into `out`, by default the cache where the official shifts look.

    `source` is the address of the data folder, for a mirror.
    """
    if not source.startswith(("http://", "https://")):
        raise JaxgapError(f"The source must be an http or https address, not {source!r}.")
    folder = Path(out).expanduser() if out else files.default_assets()
    wanted = manifest()
    folder.mkdir(parents=True, exist_ok=True)
    with (
        filelock.FileLock(folder / ".lock"),
        new_bar(progress, total=len(wanted), unit="file", desc="DMC-GB") as bar,
    ):
        for name, checksum in wanted.items():
            path = folder / name
            if path.exists() and git_id(path) != checksum:
                raise JaxgapError(
                    f"{path} is not the official file. Remove it, or choose another folder."
                )
            if not path.exists():
                path.parent.mkdir(exist_ok=True)
                _continue(
                    f"{source.rstrip('/')}/{name}",
                    partial := path.with_name(f".{path.name}{files.PARTIAL}"),
                )
                if git_id(partial) != checksum:
                    partial.unlink()
                    raise JaxgapError(
                        f"{name} from {source} has the wrong checksum, and was discarded. Repeat "
                        "the command."
                    )
                partial.replace(path)
            bar.update()
    return folder
