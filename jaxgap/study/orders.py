"""One run of a study, in a form that another process or machine can carry out."""

import dataclasses
import logging
import os
from collections.abc import Callable
from pathlib import Path

from jaxgap.core import registry, settings
from jaxgap.core.errors import JaxgapError
from jaxgap.study import run as runs
from jaxgap.study.folder import Folder

ATTEMPTS = 3  # Of a run whose process dies. Each resumes from the last checkpoint.
LOCK_SECONDS = 60  # The process of an earlier attempt may still be saving.
_log = logging.getLogger("jaxgap")


def attempt(work: Callable[[], None]) -> str | None:
    """Does `work`. Returns why it failed, if it did."""
    try:
        work()
    except (JaxgapError, OSError) as error:
        return str(error)
    except Exception as error:
        _log.exception("A run raised an error.")
        return f"{type(error).__name__}: {error}"[:1000]
    return None


@dataclasses.dataclass(frozen=True)
class Order:
    """Plain data. Relative paths in it mean the same everywhere, since it names its directory."""

    name: str
    variant: str
    settings: dict[str, object]
    study: Path
    assets: str | Path | None
    plugins: tuple[Path, ...]
    directory: Path
    chosen: tuple[str, ...] = ()
    teacher_folder: Path | None = None

    @classmethod
    def of(cls, name: str, planned: runs.Plan, study: Path, assets: str | Path | None) -> "Order":
        return cls(
            name=name,
            variant=planned.variant,
            settings=dataclasses.asdict(planned.settings),
            study=study.resolve(),
            assets=assets,
            plugins=registry.plugins(),
            directory=Path.cwd(),
            chosen=planned.chosen,
            teacher_folder=planned.teacher_folder,
        )

    def carry_out(self) -> str | None:
        return attempt(self._execute)

    def _execute(self) -> None:
        if not (Folder(self.study).record() and self.directory.is_dir()):
            raise JaxgapError(
                f"A worker cannot see {self.study} or {self.directory}. Run the study from a "
                "file system that all nodes share."
            )
        os.chdir(self.directory)
        for plugin in self.plugins:
            registry.load_plugin(plugin)
        try:
            own = settings.restore(self.settings)
            named = self.variant, self.chosen, self.teacher_folder
            planned = runs.plan(own, self.study / self.name, self.assets, {}, *named)
        except JaxgapError as error:
            hint = " Workers know only the names that a plugin's file registers."
            raise JaxgapError(f"{error}{hint * str(error).startswith('Unknown')}") from None
        runs.execute(planned, progress=False, wait=LOCK_SECONDS)


Finished = Callable[[str, str | None], None]  # Takes a run's name, and why it failed.
