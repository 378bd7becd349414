"""`evaluate`, `bounds` and `lipschitz` for any policy, with or without a folder."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxgap import envs
from jaxgap.agents.store import Stored, fingerprint, open_policy
from jaxgap.core import registry, values
from jaxgap.core.errors import JaxgapError, unknown
from jaxgap.core.policy import Policy
from jaxgap.core.settings import SYNTHETIC_SHIFTS
from jaxgap.envs import AnyEnv, Env, Game, Shift
from jaxgap.envs.env import domain
from jaxgap.measure import bounds as bounding
from jaxgap.measure import lipschitz as constants
from jaxgap.measure.findings import Results
from jaxgap.measure.opengl import Simulator
from jaxgap.measure.pairs import Setup
from jaxgap.study.folder import Folder
from jaxgap.study.job import Job

PolicyLike = Policy | str | Path
Shifts = str | Sequence[str | Shift] | None


def shifted(env: Env, shifts: Sequence[str | Shift], assets: str | Path | None) -> list[Env]:
    tests = [env.with_shift(shift, assets) for shift in shifts]
    objects = [
        test.shift.name
        for test, shift in zip(tests, shifts, strict=True)
        if isinstance(shift, Shift)
    ]
    if len(set(objects)) < len(objects):
        raise JaxgapError(
            "Two shifts are of one class, and so have one name. Register each under its own."
        )
    return tests


def _environment(stored: Stored, env: AnyEnv | str | None) -> Any:
    if isinstance(env, Env | Game):
        return env
    policy, settings = stored.policy, stored.settings
    if not (task := env or policy.task):
        raise JaxgapError(
            f"The policy {stored.name} names no task. Give one, as in --task=walker-walk."
        )
    name = registry.find("task", task).name
    if settings is not None:
        if domain(name) != domain(settings.task):
            envs.make(name).check(policy)  # Its refusal is clearer than one of the settings.
        return envs.from_settings(dataclasses.replace(settings, task=name))
    return envs.make(task, policy.image_size, policy.action_repeat)


def _job(
    stored: Stored,
    env: AnyEnv | str | None,
    shifts: Shifts,
    assets: str | Path | None,
    episodes: int,
    seed: int,
    gamma: float | None,
) -> Job:
    env, settings = _environment(stored, env), stored.settings
    if env.shift.parts:
        raise JaxgapError(
            f"The environment is already under {env.shift.name}. Pass the clean one, and name that "
            "in shifts."
        )
    if shifts is None:
        own = (
            registry.find("task", env.task).load().defaults
            if registry.has("task", env.task)
            else {}
        )
        shifts = own.get("shifts", SYNTHETIC_SHIFTS if env.image_size else ())
    gamma = (settings.discount if settings else 0.99) if gamma is None else gamma
    tests = shifted(env, values.names(shifts) if isinstance(shifts, str) else shifts, assets)
    contexts = env.with_shift(settings.train_shift if settings else "clean", assets)
    return Job(
        stored,
        Setup(stored.policy, env, episodes, seed, gamma),
        tests,
        trained_on=contexts if contexts.shift.parts else None,
    )


def _run(job: Job, out: str | Path | None, progress: bool) -> Results:
    if out is None:
        return job.run(list(job.environments), progress)

    from jaxgap.study.publish import publish  # Matplotlib is slow to import.

    stored, env, folder = job.stored, job.setup.env, Folder(Path(out).expanduser())
    identity: dict[str, Any] = {
        "policy": stored.name,
        "weights": fingerprint(stored.policy),
        "task": env.task,
    }
    identity |= {
        name: getattr(env, name) for name in ("image_size", "action_repeat", "episode_steps")
    }
    folder.check("evaluation", identity)
    with folder.locked():
        label = {
            "task": env.task,
            "agent": stored.name,
            "seed": (stored.settings or job.setup).seed,
        }
        settings = dataclasses.asdict(stored.settings) if stored.settings else {}
        folder.update(kind="evaluation", identity=identity, settings=settings, **label)
        # A user's own code or environment may have changed in ways that no hash shows.
        results = job.run_into(folder, progress, reuse=False)
        publish(folder.path, folder.cells())
    return results


def evaluate(
    policy: PolicyLike,
    env: AnyEnv | str | None = None,
    shifts: Shifts = None,
    episodes: int = 100,
    seed: int = 0,
    *,
    gamma: float | None = None,
    assets: str | Path | None = None,
    out: str | Path | None = None,
    progress: bool = False,
    variant: str | None = None,
    backend: str = "jaxgap",
) -> Results:
    """Measures returns, gaps and deviations on paired episodes.

    Args:
      policy: a `Policy`, or anything that `load_policy` opens.
      env: the clean environment, or a task's name; by default the one that the policy states.
      shifts: names or `Shift`s; by default the task's own. `clean` is always measured.
      episodes: per shift. Episode `i` has the same ξ under every shift.
      seed: of the episodes.
      gamma: the discount per agent step; by default the policy's own, or 0.99.
      assets: DMC-GB's data folder; by default `$JAXGAP_ASSETS`.
      out: a folder for `results.csv`, `episodes.csv` and `report.html`.
      progress: whether to show a progress bar.
      variant: of a stored policy that has several, such as PAD's `adapted`.
      backend: `dm_control` also runs each episode in the real simulator, which needs OpenGL.
    """
    if backend not in (backends := ("jaxgap", "dm_control")):
        raise unknown("backend", backend, backends)
    job = _job(open_policy(policy, variant), env, shifts, assets, episodes, seed, gamma)
    if backend == "dm_control":
        if isinstance(job.setup.env, Game):
            raise job.setup.env.refusal("dm_control cannot run it")
        job = dataclasses.replace(
            job, simulator=Simulator(job.setup.env, list(job.environments.values()))
        )
    return _run(job, out, progress)


def bounds(
    policy: PolicyLike,
    env: AnyEnv | str | None = None,
    shifts: Shifts = None,
    episodes: int = 10,
    seed: int = 0,
    *,
    gamma: float | None = None,
    assets: str | Path | None = None,
    out: str | Path | None = None,
    progress: bool = False,
    variant: str | None = None,
    switch_points: int = bounding.SWITCH_POINTS,
    linearized_episodes: int = bounding.LINEARIZED_EPISODES,
) -> Results:
    """`evaluate`, with the Lipschitz constants and every bound that applies.

    `switch_points` is how finely the gap is split over time. `linearized_episodes` is how many
    clean episodes are differentiated at every step.
    """
    options = {"switch_points": switch_points, "linearized_episodes": linearized_episodes}
    bounding.check_options(**options)
    job = _job(open_policy(policy, variant), env, shifts, assets, episodes, seed, gamma)
    bounding.check_env(job.setup.env)
    return _run(dataclasses.replace(job, options=options), out, progress)


def lipschitz(
    policy: PolicyLike, env: AnyEnv | str | None = None, episodes: int = 10, seed: int = 0
) -> Results:
    """The Lipschitz constants on clean episodes: `lipschitz(p)["clean"].get("L_t1", tier=...)`."""
    stored = open_policy(policy)
    setup = Setup(stored.policy, _environment(stored, env), episodes, seed)
    bounding.check_env(setup.env)
    return constants.lipschitz(setup, bounding.LINEARIZED_EPISODES)
