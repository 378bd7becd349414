"""One run: train an agent, measure it and report."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxgap import envs
from jaxgap.agents import build, outside, store
from jaxgap.core import registry
from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import UniformPolicy
from jaxgap.core.settings import Settings, merge, read_config, resolve
from jaxgap.envs import Env
from jaxgap.measure import bounds
from jaxgap.measure.findings import Results
from jaxgap.measure.pairs import Setup
from jaxgap.study.folder import Folder
from jaxgap.study.job import Job
from jaxgap.study.measuring import shifted
from jaxgap.study.publish import publish
from jaxgap.training import loop
from jaxgap.training.checkpoints import Checkpoints


class Run(NamedTuple):
    """A finished run. `variants` has the results of each variant of its policy, by name."""

    folder: Path
    settings: Settings
    variants: dict[str, Results]

    @property
    def results(self) -> Results:
        """Those of the default variant."""
        return next(iter(self.variants.values()))


@dataclasses.dataclass(frozen=True)
class Plan:
    """A run that has passed every check. Nothing has been written yet."""

    settings: Settings
    folder: Folder
    env: Env
    train_env: Env
    tests: Sequence[Env]
    agent: Any

    def trained_frames(self) -> int:
        """The frames behind the folder's policy."""
        saved = (self.folder.path / "policy" / store.WEIGHTS).is_file()
        return store.open_policy(self.folder.path).frames if saved else 0


def plan(settings: Settings, path: Path, assets: str | Path | None, known: dict[Any, Any]) -> Plan:
    """Checks a run. `known` lets a study's runs share their shifts."""
    env, folder = envs.from_settings(settings), Folder(path)
    build.expect_images(env)
    learns = registry.find("agent", settings.agent).load().learner is not None
    folder.check("run", settings.identity())
    if settings.bounds:
        bounds.check_env(env)
    names = settings.train_shift, *settings.shifts
    key = (
        env.task,
        env.image_size,
        env.action_repeat,
        settings.episode_frames,
        settings.train_levels,
        settings.actuator_noise,
        names,
    )
    if key not in known:
        known[key] = shifted(env, names, assets)
    planned = Plan(settings, folder, env, known[key][0], known[key][1:], None)
    if not learns:
        return planned
    if planned.trained_frames() >= settings.frames:
        return dataclasses.replace(planned, agent=build.from_settings(settings, env.action_size))
    if planned.trained_frames() and not Checkpoints(path).rows():
        raise JaxgapError(
            f"{path} has a policy but no checkpoints, so it cannot be trained further. Restore "
            "them, or choose another folder."
        )
    loop.check_memory(agent := build.for_training(settings, env.action_size, assets))
    return dataclasses.replace(planned, agent=agent)


def _measure(planned: Plan, policies: Sequence[store.Stored], progress: bool) -> dict[str, Results]:
    settings, results = planned.settings, {}
    options = {
        "switch_points": bounds.SWITCH_POINTS,
        "linearized_episodes": bounds.LINEARIZED_EPISODES,
    }
    contexts = planned.train_env if planned.train_env.shift.parts else None
    for stored in policies:
        # A variant that adapts is costly to roll out, and the theorems do not cover it.
        bounded = settings.bounds and planned.agent is not None and stored is policies[0]
        setup = Setup(
            stored.policy, planned.env, settings.episodes, settings.seed, settings.discount
        )
        job = Job(stored, setup, planned.tests, options if bounded else None, trained_on=contexts)
        results[stored.variant] = job.run_into(planned.folder, progress)
    return results


def execute(planned: Plan, progress: bool, drawn: dict[Any, Any] | None = None) -> Run:
    settings, folder = planned.settings, planned.folder
    with folder.locked():
        folder.check("run", settings.identity())
        label = {
            "task": settings.task,
            "agent": settings.agent,
            "seed": settings.seed,
            "overlays": outside.source(settings),
        }
        folder.update(
            kind="run", identity=settings.identity(), settings=dataclasses.asdict(settings), **label
        )
        if planned.agent is None:
            results = _measure(planned, [store.Stored(UniformPolicy(), settings.agent)], progress)
        else:
            tests = list({env.shift.name: env for env in (planned.env, *planned.tests)}.values())
            for stage in range(1, settings.stages + 1):
                budget = -(-settings.frames * stage // settings.stages)
                if planned.trained_frames() < budget:
                    agent = dataclasses.replace(
                        planned.agent, settings=dataclasses.replace(settings, frames=budget)
                    )
                    loop.run(agent, planned.train_env, tests, folder.path, progress)
                results = _measure(planned, store.variants(folder.path), progress)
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
