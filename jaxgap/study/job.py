"""One policy's measurement, and its place in a folder."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxgap.agents import outside
from jaxgap.agents.store import Stored, fingerprint
from jaxgap.core.errors import JaxgapError
from jaxgap.envs import Env, Game
from jaxgap.envs.shift import sets_of
from jaxgap.measure import bounds, evaluate, games
from jaxgap.measure.findings import Findings, Results
from jaxgap.measure.opengl import RealReturns, Simulator
from jaxgap.measure.pairs import Setup
from jaxgap.study.folder import Folder

_HASH = 16


@dataclasses.dataclass(frozen=True)
class Job:
    """A policy and its test environments.

    Attributes:
      options: those of `bounds`, or None to evaluate only.
      simulator: dm_control, if the episodes are to run there too.
      trained_on: the environment of the policy's training contexts, if it was shifted.
    """

    stored: Stored
    setup: Setup
    tests: Sequence[Any]
    options: dict[str, int] | None = None
    simulator: Simulator | None = None
    trained_on: Env | None = None

    @property
    def environments(self) -> dict[str, Any]:
        every = self.setup.env.with_shift("clean"), *filter(None, [self.trained_on]), *self.tests
        return {env.shift.name: env for env in every}

    def run(self, shifts: Sequence[str], progress: bool) -> Results:
        tests: list[Any] = [
            *filter(None, [self.trained_on]),
            *(self.environments[shift] for shift in shifts),
        ]
        if isinstance(self.setup.env, Game):
            results = games.evaluate(self.setup, tests, progress)
        elif self.options is not None:
            results = bounds.bounds(
                self.setup, tests, self.stored.policy.training, progress=progress, **self.options
            )
        else:
            simulator = self.simulator
            results = evaluate.evaluate(
                self.setup,
                tests,
                progress,
                also=lambda: [RealReturns(simulator)] if simulator else [],
                one_thread=simulator is not None,
            )
        for shift, found in results.items():
            self._add_provenance(found, self.environments[shift], results)
        return results

    def run_into(self, folder: Folder, progress: bool, reuse: bool = True) -> Results:
        """Measures what `folder` lacks, or without `reuse` everything, and files the findings."""
        variant, budget = self.stored.variant, str(self.stored.frames)
        filed = folder.record()["measurements"]
        before = filed.get(variant, {}).get(budget, {})
        names, kept = {}, set()
        for shift, test in self.environments.items():
            name, present = self._name(test), before.get(shift, "")
            extra = present.removeprefix(name) if present.startswith(name) else ""
            if extra and not self._extra:  # Those findings hold all that an evaluation would find.
                kept.add(shift)
            elif extra and extra.split("-")[1] != self._extra.split("-")[1]:
                raise JaxgapError(
                    f"{folder.path} cannot hold both bounds and dm_control's returns. Choose "
                    "another folder."
                )
            names[shift] = name + (self._extra or extra)
        stored = {shift for shift, name in names.items() if folder.has_findings(name)}
        if missing := [shift for shift in names if not reuse or shift not in stored]:
            results = self.run(missing, progress)
            earlier = before.get("clean", "")
            if (
                not reuse
                and earlier[:_HASH] == names["clean"][:_HASH]
                and folder.has_findings(earlier)
            ):
                _expect_same_returns(folder, results["clean"], folder.load_findings(earlier))
            for shift in set(missing) - (kept & stored):
                folder.save_findings(names[shift], results[shift])
        budgets = filed.get(variant, {}) | {budget: before | names}
        folder.update(measurements=filed | {variant: budgets})
        return Results({shift: folder.load_findings(name) for shift, name in names.items()})

    @property
    def _extra(self) -> str:
        """What the findings hold beyond an evaluation, as the end of their file's name."""
        if self.options is not None:
            return "-".join(["-bounds", *map(str, self.options.values())])
        return "-dm_control" if self.simulator else ""

    def _name(self, test: Env) -> str:
        """A hash of all that decides the findings under one shift."""
        setup, shift = self.setup, test.shift
        parts = (
            fingerprint(self.stored.policy),
            self.stored.variant,
            shift.name,
            fingerprint(shift),
            shift.assets,
        )
        text = json.dumps([*parts, setup.episodes, setup.seed, setup.gamma])
        return hashlib.sha256(text.encode()).hexdigest()[:_HASH]

    def _add_provenance(self, found: Findings, test: Env, results: Results) -> None:
        """Records what the policy saw in training, and whether this test set was part of that."""
        if self.stored.privileged:
            found.add("privileged", 1, "measured")
        if (settings := self.stored.settings) is None:
            return
        labels = [found.assets]
        seen = outside.overlaps(settings, [f for p in test.shift.parts for f in p.files])
        if source := outside.source(settings):
            labels.append(f"trained with overlays: {source}")
        if self.trained_on is not None:
            trained = self.trained_on.shift
            labels.append(f"trained on {trained.name}")
            files = {file for part in trained.parts for file in part.files}
            seen |= bool(set(trained.sets) & set(test.shift.sets)) or any(
                files.intersection(p.files) for p in test.shift.parts
            )
            gaps = results[trained.name].episodes["return"] - found.episodes["return"]
            found.episodes["gap_from_training_contexts"] = gaps
            found.add_mean("gap_from_training_contexts", gaps)
        if self.stored.frames < settings.stage_frames:
            labels.append("first stage only")
            found.notes.append(
                f"Training ended before its second stage, which begins at "
                f"{settings.stage_frames:,} frames (stage_frames)."
            )
        if settings.target_shift and self.stored.variant == "adapted":
            labels.append(f"adapted to frames of {settings.target_shift}")
            seen |= bool(sets_of(settings.target_shift) & set(test.shift.sets))
        if seen:
            labels.append("overlaps training")
            found.add("overlaps_training", 1, "measured")
            found.notes.append("Part of this test set was seen in training.")
        found.assets = "; ".join(filter(None, labels))


def _expect_same_returns(folder: Folder, now: Findings, earlier: Findings) -> None:
    if not np.allclose(now.episodes["return"], earlier.episodes["return"]):
        raise JaxgapError(
            f"{folder.path} holds other returns for the same episodes, so the policy or the "
            "machine has changed. Choose another folder."
        )
