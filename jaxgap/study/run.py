"""One run: train an agent, measure it and report."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxgap.agents import build, store
from jaxgap.core import registry
from jaxgap.core.policy import UniformPolicy
from jaxgap.core.settings import Settings, merge, read_config, resolve
from jaxgap.envs import Env
from jaxgap.envs import env as envs
from jaxgap.measure import bounds
from jaxgap.measure.findings import Results
from jaxgap.measure.pairs import Setup
from jaxgap.study.folder import Folder
from jaxgap.study.measuring import Job, shifted
from jaxgap.study.publish import publish
from jaxgap.training import loop


class Run(NamedTuple):
    """A finished run."""

    folder: Path
    settings: Settings
    results: Results


@dataclasses.dataclass(frozen=True)
class Plan:
    """A run that has passed every check. Nothing has been written yet."""

    settings: Settings
    folder: Folder
    env: Env
    tests: Sequence[Env]
    agent: Any

    def stored(self) -> store.Stored | None:
        """The folder's policy, if it has been trained for the whole budget."""
        if self.agent is None:
            return store.Stored(UniformPolicy(), self.settings.agent)
        if not (self.folder.path / "policy" / store.WEIGHTS).is_file():
            return None
        stored = store.open_policy(self.folder.path)
        return stored if stored.frames >= self.settings.frames else None


def plan(settings: Settings, path: Path, assets: str | Path | None, known: dict[Any, Any]) -> Plan:
    """Checks a run. `known` lets a study's runs share decoded clips."""
    env, folder = envs.from_settings(settings), Folder(path)
    build.expect_images(env)
    learns = registry.find("agent", settings.agent).load().learner is not None
    agent = build.from_settings(settings, env.action_size) if learns else None
    folder.check("run", settings.identity())
    key = (
        env.task,
        env.image_size,
        env.action_repeat,
        env.episode_steps,
        settings.actuator_noise,
        settings.shifts,
    )
    if key not in known:
        known[key] = shifted(env, settings.shifts, assets)
    planned = Plan(settings, folder, env, known[key], agent)
    if planned.stored() is None:
        loop.check_memory(settings)
    return planned


def execute(planned: Plan, progress: bool, drawn: dict[Any, Any] | None = None) -> Run:
    settings, folder = planned.settings, planned.folder
    with folder.locked():
        folder.check("run", settings.identity())
        label = settings.task, settings.agent, "default", settings.seed
        folder.update(
            kind="run",
            identity=settings.identity(),
            label=label,
            settings=dataclasses.asdict(settings),
        )
        if (stored := planned.stored()) is None:
            loop.run(planned.agent, planned.env, folder.path, progress)
            stored = store.open_policy(folder.path)
        options = {
            "switch_points": bounds.SWITCH_POINTS,
            "linearized_episodes": bounds.LINEARIZED_EPISODES,
        }
        setup = Setup(
            stored.policy, planned.env, settings.episodes, settings.seed, settings.discount
        )
        job = Job(
            stored, setup, planned.tests, options if settings.bounds and planned.agent else None
        )
        results = job.run_into(folder, progress)
        publish(folder.path, folder.cells(), drawn)
    return Run(folder.path, settings, results)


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
    resolved = resolve(
        **merge({"preset": "quick"}, read_config(config), settings, {"task": task, "agent": agent})
    )
    return execute(plan(resolved, Path(out).expanduser(), assets, {}), progress)
