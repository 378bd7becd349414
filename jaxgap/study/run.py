"""One run: train an agent, measure it and report."""

import contextlib
import dataclasses
import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxgap import envs
from jaxgap.agents import build, outside, store, teachers
from jaxgap.core import registry
from jaxgap.core.config import read_config
from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import Policy, UniformPolicy
from jaxgap.core.settings import Settings, merge, resolve_again
from jaxgap.core.table import Table, Tabular
from jaxgap.envs import Env
from jaxgap.measure import bounds
from jaxgap.measure.findings import Results
from jaxgap.measure.pairs import Setup
from jaxgap.report.cells import Cell
from jaxgap.study.folder import DEFAULT, Folder
from jaxgap.study.job import Job
from jaxgap.study.measuring import shifted
from jaxgap.study.publish import PAGE, publish
from jaxgap.training import loop, sizes
from jaxgap.training.checkpoints import Checkpoints

TEACHER = "teacher"  # A student's subfolder, and the variant of a study's own teachers.


@dataclasses.dataclass(frozen=True, repr=False)
class Run(Tabular):
    """A finished run. `variants` has the results of each variant of its policy, by name."""

    folder: Path
    settings: Settings
    variants: dict[str, Results]

    @classmethod
    def of(cls, folder: Path, settings: Settings, cells: Sequence[Cell]) -> "Run":
        return cls(folder, settings, {c.policy_variant: c.results for c in cells if c.is_latest})

    @property
    def results(self) -> Results:
        """Those of the default variant."""
        return next(iter(self.variants.values()))

    def tables(self) -> list[Table]:
        return [
            table
            for name, results in self.variants.items()
            for table in (Table((), (), [name] * (name != DEFAULT)), *results.tables())
        ]


@dataclasses.dataclass(frozen=True)
class Plan:
    """A run that has passed every check. Nothing has been written yet.

    Attributes:
      contents: a hash of what the shifts show.
      variant: a study's name for these settings.
      chosen: the settings that the command gives, and does not leave to defaults.
      teacher_folder: where a study trains this student's teacher, which others share.
    """

    settings: Settings
    folder: Folder
    env: Env
    train_env: Env
    tests: Sequence[Env]
    contents: str
    variant: str = DEFAULT
    agent: Any = None
    chosen: tuple[str, ...] = ()
    teacher_folder: Path | None = None

    def trained_frames(self) -> int:
        """The frames behind the folder's policy."""
        return store.frames_behind(self.folder.path / "policy")

    @property
    def trains(self) -> bool:
        return self.agent is not None and self.trained_frames() < self.settings.frames

    @property
    def stamp(self) -> str:
        """What the folder's record holds under `finished` once all of this plan is done."""
        text = json.dumps([dataclasses.asdict(self.settings), self.contents, self.variant])
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @property
    def teaches(self) -> bool:
        return self.variant.startswith(TEACHER)

    def patience(self, wait: float) -> float:
        """How long to wait for its folder: without end, if a student may be training it."""
        return -1 if self.teaches else wait

    def is_done(self) -> bool:
        record = self.folder.record()
        if record.get("finished") != self.stamp or self.trains:
            return False
        filed = (names for own in record["measurements"].values() for names in own.values())
        return (self.folder.path / PAGE).is_file() and all(
            self.folder.has_findings(name) for names in filed for name in names.values()
        )

    def check_memory(self) -> None:
        if self.trains:
            sizes.check_memory(self.agent)


def plan(
    settings: Settings,
    path: Path,
    assets: str | Path | None,
    known: dict[Any, Any],
    variant: str = DEFAULT,
    chosen: tuple[str, ...] = (),
    teacher_folder: Path | None = None,
) -> Plan:
    """Checks a run. `known` lets a study's runs share their shifts, and their seeds one check."""
    folder, names = Folder(path), (settings.train_shift, *settings.shifts)
    folder.check("run", settings.identity())
    if (key := (envs.arguments(settings), names)) not in known:
        build.expect_images(env := envs.from_settings(settings))
        train_env, *tests = every = shifted(env, names, assets)
        shown = [(store.fingerprint(own.shift), own.shift.assets) for own in every]
        known[key] = env, train_env, tests, str(shown)
    planned = Plan(settings, folder, *known[key], variant=variant)  # type: ignore[misc]
    planned = dataclasses.replace(planned, chosen=chosen, teacher_folder=teacher_folder)
    if settings.bounds:
        bounds.check_env(planned.env)
    if registry.find("agent", settings.agent).load().learner is None:
        return planned
    trained = planned.trained_frames()
    if 0 < trained < settings.frames and not Checkpoints(path).rows():
        raise JaxgapError(
            f"{path} has a policy but no checkpoints, so it cannot be trained further. Restore "
            "them, or choose another folder."
        )
    if settings.critic_bins and planned.train_env.shift.overrides("reward"):
        raise JaxgapError(
            f"train_shift={settings.train_shift} moves the return out of the range of the critic's "
            "bins. Set critic_bins=0."
        )
    make = build.for_training if trained < settings.frames else build.from_settings
    if (kind := (make, dataclasses.replace(settings, seed=0))) not in known:
        known[kind] = make(settings, planned.env.action_size, assets)
    if settings.teacher and trained < settings.frames:
        teachers.check(teacher := teachers.open_teacher(settings.teacher), settings)
        _expect_same_teacher(folder, teacher.policy)
    return dataclasses.replace(planned, agent=dataclasses.replace(known[kind], settings=settings))


def _expect_same_teacher(folder: Folder, teacher: Policy) -> str:
    """The hash of the teacher's weights, if the run has had no other."""
    weights = store.fingerprint(teacher)
    if folder.record().get("teacher_weights", weights) != weights:
        raise JaxgapError(
            f"The student in {folder.path} began with a teacher that had other weights. Restore "
            "that teacher, or choose another folder."
        )
    return weights


def _default_teacher(planned: Plan, progress: bool) -> Policy:
    """Trains it, unless another student has. The run keeps its policy in `teacher/`."""
    own = planned.folder.path / TEACHER
    if store.frames_behind(own / "policy") < planned.settings.teacher_frames:
        folder = Folder(planned.teacher_folder or own)
        given = teachers.default_run(vars(planned.settings))
        settings = resolve_again(given, folder.record())
        variant = folder.path.parent.name.partition("+")[2] if planned.teacher_folder else TEACHER
        execute(plan(settings, folder.path, None, {}, variant, tuple(sorted(given))), progress)
        if folder.path != own:
            store.copy_policy(folder.path / "policy", own / "policy")
    return store.load_policy(own)


def _teacher(planned: Plan, progress: bool) -> Policy:
    if source := planned.settings.teacher:
        teacher = teachers.open_teacher(source).policy
    else:
        teacher = _default_teacher(planned, progress)
    planned.folder.update(teacher_weights=_expect_same_teacher(planned.folder, teacher))
    return teacher


def _measure(planned: Plan, policies: Sequence[store.Stored], progress: bool) -> None:
    settings = planned.settings
    options = {
        "switch_points": settings.switch_points,
        "linearized_episodes": settings.linearized_episodes,
    }
    contexts = planned.train_env if planned.train_env.shift.parts else None
    for stored in policies:
        # A variant that adapts is costly to roll out, and the theorems do not cover it.
        bounded = settings.bounds and planned.agent is not None and stored is policies[0]
        setup = Setup(
            stored.policy, planned.env, settings.episodes, settings.seed, settings.discount
        )
        job = Job(stored, setup, planned.tests, options if bounded else None, trained_on=contexts)
        job.run_into(planned.folder, progress)


def _train(planned: Plan, budget: int, progress: bool) -> None:
    if planned.trained_frames() >= budget:
        return
    settings = dataclasses.replace(planned.settings, frames=budget)
    agent = dataclasses.replace(planned.agent, settings=settings)
    if agent.imitates:
        agent = dataclasses.replace(agent, teacher=_teacher(planned, progress))
    tests = list({env.shift.name: env for env in (planned.env, *planned.tests)}.values())
    loop.run(agent, planned.train_env, tests, planned.folder.path, progress)


def _begin(planned: Plan) -> None:
    """Records the run in its locked folder, as unfinished."""
    settings, folder = planned.settings, planned.folder
    folder.sweep()
    folder.update(
        kind="run",
        identity=settings.identity(),
        settings=dataclasses.asdict(settings),
        chosen=planned.chosen,
        task=settings.task,
        agent=settings.agent,
        variant=planned.variant,
        seed=settings.seed,
        overlays=outside.source(settings),
        finished="",
    )


@contextlib.contextmanager
def _holding(planned: Plan, wait: float) -> Iterator[None]:
    planned.check_memory()
    with planned.folder.locked(planned.patience(wait)):
        planned.folder.check("run", planned.settings.identity())
        yield


def train_ahead(planned: Plan, progress: bool, wait: float = 0) -> None:
    """Does the training of `execute` alone, unless the run is measured in stages."""
    if planned.trains and planned.settings.stages == 1:
        with _holding(planned, wait):
            _begin(planned)
            _train(planned, planned.settings.frames, progress)


def execute(
    planned: Plan, progress: bool, drawn: dict[Any, Any] | None = None, wait: float = 0
) -> None:
    """Does what the folder lacks. It waits up to `wait` seconds for another process to leave."""
    settings, folder = planned.settings, planned.folder
    with _holding(planned, wait):
        if planned.is_done():
            return
        _begin(planned)
        if planned.agent is None:
            _measure(planned, [store.Stored(UniformPolicy(), settings.agent)], progress)
        for stage in range(1, 1 + settings.stages) if planned.agent else ():
            own = math.ceil((settings.frames - settings.teacher_frames) * stage / settings.stages)
            _train(planned, settings.teacher_frames + own, progress)
            _measure(planned, store.variants(folder.path), progress)
        publish(folder.path, folder.cells(), drawn)
        folder.update(finished=planned.stamp)


def train(
    task: str,
    agent: str,
    out: str | Path,
    *,
    config: str | Path | None = None,
    assets: str | Path | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Trains, measures and reports one agent in the folder `out`. Repeating a call resumes it.

    `settings` are those of docs/settings.md, such as `preset` (by default `quick`), `seed`,
    `frames` and `shifts`. They override those of the TOML file `config`.
    """
    given = merge(
        {"preset": "quick"}, read_config(config), settings, {"task": task, "agent": agent}
    )
    folder = Folder(Path(out).expanduser())
    resolved = resolve_again({"seed": 0} | given, folder.record())
    variant = folder.record().get("variant", DEFAULT)  # A study's run keeps its name.
    execute(plan(resolved, folder.path, assets, {}, variant, tuple(sorted(given))), progress)
    return Run.of(folder.path, resolved, folder.cells())
