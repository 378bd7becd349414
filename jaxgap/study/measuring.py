"""`evaluate`, `bounds` and `lipschitz` for any policy, with or without a folder."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxgap.agents.store import Stored, fingerprint, open_policy
from jaxgap.core import registry, values
from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import Policy
from jaxgap.core.settings import SYNTHETIC_SHIFTS
from jaxgap.envs import Env, Shift
from jaxgap.envs import env as envs
from jaxgap.measure import bounds as bounding
from jaxgap.measure import evaluate as evaluating
from jaxgap.measure import lipschitz as constants
from jaxgap.measure.findings import Results
from jaxgap.measure.pairs import Setup
from jaxgap.study.folder import Folder

PolicyLike = Policy | str | Path
Shifts = str | Sequence[str | Shift] | None


@dataclasses.dataclass(frozen=True)
class Job:
    """One policy to measure. `options` is None for `evaluate`, otherwise those of `bounds`."""

    stored: Stored
    setup: Setup
    tests: Sequence[Env]
    options: dict[str, int] | None

    def run(self, tests: Sequence[Env], progress: bool) -> Results:
        if self.options is None:
            return evaluating.evaluate(self.setup, tests, progress)
        return bounding.bounds(
            self.setup, tests, self.stored.policy.training, progress=progress, **self.options
        )

    def name(self, test: Env) -> str:
        """A hash of all that decides the findings under one shift."""
        setup = self.setup
        parts = (
            fingerprint(self.stored.policy),
            test.shift.name,
            fingerprint(test.shift),
            test.shift.assets,
        )
        text = json.dumps([*parts, setup.episodes, setup.seed, setup.gamma])
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def run_into(self, folder: Folder, progress: bool, reuse: bool = True) -> Results:
        """Measures what `folder` lacks, or without `reuse` everything, and files the findings."""
        suffix = (
            "" if self.options is None else "-bounds-" + "-".join(map(str, self.options.values()))
        )
        tests = {
            test.shift.name: test for test in (self.setup.env.with_shift("clean"), *self.tests)
        }
        budget, filed = str(self.stored.frames), folder.record()["measurements"]
        before, names = (
            filed.get(budget, {}),
            {shift: self.name(test) for shift, test in tests.items()},
        )
        same = {shift for shift, name in names.items() if before.get(shift, "").startswith(name)}
        # Findings with bounds hold all that an evaluation would find, so they are never replaced.
        richer = {shift for shift in same if not suffix and before[shift] != names[shift]}
        names = {
            shift: before[shift] if shift in richer else name + suffix
            for shift, name in names.items()
        }
        missing = [
            shift for shift, name in names.items() if not (reuse and folder.has_findings(name))
        ]
        if missing:
            results = self.run([tests[shift] for shift in missing], progress)
            if not reuse and "clean" in same and folder.has_findings(before["clean"]):
                earlier = folder.load_findings(before["clean"]).episodes["return"]
                if not np.allclose(results["clean"].episodes["return"], earlier):
                    raise JaxgapError(
                        f"{folder.path} holds other returns for the same episodes, so the policy "
                        "or the "
                        "machine has changed. Choose another folder."
                    )
            for shift in missing:
                if shift not in richer or not folder.has_findings(names[shift]):
                    folder.save_findings(names[shift], results[shift])
        folder.update(measurements=filed | {budget: before | names})
        return Results({shift: folder.load_findings(name) for shift, name in names.items()})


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


def _environment(stored: Stored, env: Env | str | None) -> Env:
    if isinstance(env, Env):
        return env
    policy, settings = stored.policy, stored.settings
    if not (task := env or policy.task):
        raise JaxgapError(
            f"The policy {stored.name} names no task. Give one, as in --task=walker-walk."
        )
    if settings is not None:
        return envs.from_settings(
            dataclasses.replace(settings, task=registry.find("task", task).name)
        )
    return envs.make(task, policy.image_size or 84, policy.action_repeat)


def _measure(
    policy: PolicyLike,
    env: Env | str | None,
    shifts: Shifts,
    episodes: int,
    seed: int,
    gamma: float | None,
    assets: str | Path | None,
    out: str | Path | None,
    progress: bool,
    options: dict[str, int] | None,
) -> Results:
    stored = open_policy(policy)
    env = _environment(stored, env)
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
    gamma = (stored.settings.discount if stored.settings else 0.99) if gamma is None else gamma
    setup = Setup(stored.policy, env, episodes, seed, gamma)
    job = Job(
        stored,
        setup,
        shifted(env, values.names(shifts) if isinstance(shifts, str) else shifts, assets),
        options,
    )
    bounding.check_options(**(options or {}))
    if out is None:
        return job.run(job.tests, progress)

    from jaxgap.study.publish import publish  # Matplotlib is slow to import.

    folder = Folder(Path(out).expanduser())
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
        label = env.task, stored.name, "default", stored.settings.seed if stored.settings else seed
        settings = dataclasses.asdict(stored.settings) if stored.settings else {}
        folder.update(kind="evaluation", identity=identity, label=label, settings=settings)
        # A user's own code or environment may have changed in ways that no hash shows.
        results = job.run_into(folder, progress, reuse=False)
        publish(folder.path, folder.cells())
    return results


def evaluate(
    policy: PolicyLike,
    env: Env | str | None = None,
    shifts: Shifts = None,
    episodes: int = 100,
    seed: int = 0,
    *,
    gamma: float | None = None,
    assets: str | Path | None = None,
    out: str | Path | None = None,
    progress: bool = False,
) -> Results:
    """Measures returns, gaps and deviations on paired episodes.

    Args:
      policy: a `Policy`, or anything that `load_policy` opens.
      env: the clean environment, or a task's name; by default the one that the policy states.
      shifts: names or `Shift`s; by default the four synthetic sets. `clean` is always measured.
      episodes: per shift. Episode `i` has the same ξ under every shift.
      seed: of the episodes.
      gamma: the discount per agent step; by default the policy's own, or 0.99.
      assets: DMC-GB's data folder; by default `$JAXGAP_ASSETS`.
      out: a folder for `results.csv`, `episodes.csv` and `report.html`.
      progress: whether to show a progress bar.
    """
    return _measure(policy, env, shifts, episodes, seed, gamma, assets, out, progress, None)


def bounds(
    policy: PolicyLike,
    env: Env | str | None = None,
    shifts: Shifts = None,
    episodes: int = 10,
    seed: int = 0,
    *,
    gamma: float | None = None,
    assets: str | Path | None = None,
    out: str | Path | None = None,
    progress: bool = False,
    switch_points: int = bounding.SWITCH_POINTS,
    linearized_episodes: int = bounding.LINEARIZED_EPISODES,
) -> Results:
    """`evaluate`, with the Lipschitz constants and every bound that applies.

    `switch_points` is how finely the gap is split over time. `linearized_episodes` is how many
    clean episodes are differentiated at every step.
    """
    options = {"switch_points": switch_points, "linearized_episodes": linearized_episodes}
    return _measure(policy, env, shifts, episodes, seed, gamma, assets, out, progress, options)


def lipschitz(
    policy: PolicyLike, env: Env | str | None = None, episodes: int = 10, seed: int = 0
) -> Results:
    """The Lipschitz constants on clean episodes: `lipschitz(p)["clean"].get("L_t1", tier=...)`."""
    stored = open_policy(policy)
    setup = Setup(stored.policy, _environment(stored, env), episodes, seed)
    return constants.lipschitz(setup, bounding.LINEARIZED_EPISODES)
