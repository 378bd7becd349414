"""One policy's measurement, and its place in a folder."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence

import numpy as np

from jaxgap.agents import outside
from jaxgap.agents.store import Stored, fingerprint
from jaxgap.core.errors import JaxgapError
from jaxgap.envs import Env
from jaxgap.measure import bounds, evaluate
from jaxgap.measure.findings import Findings, Results
from jaxgap.measure.opengl import RealReturns, Simulator
from jaxgap.measure.pairs import Setup
from jaxgap.study.folder import Folder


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
    tests: Sequence[Env]
    options: dict[str, int] | None = None
    simulator: Simulator | None = None
    trained_on: Env | None = None

    @property
    def environments(self) -> dict[str, Env]:
        every = self.setup.env.with_shift("clean"), *filter(None, [self.trained_on]), *self.tests
        return {env.shift.name: env for env in every}

    def run(self, shifts: Sequence[str], progress: bool) -> Results:
        tests = [*filter(None, [self.trained_on]), *(self.environments[shift] for shift in shifts)]
        if self.options is not None:
            results = bounds.bounds(
                self.setup, tests, self.stored.policy.training, progress=progress, **self.options
            )
        else:
            simulator = self.simulator
            results = evaluate.evaluate(
                self.setup, tests, progress, lambda: [RealReturns(simulator)] if simulator else []
            )
        for shift, found in results.items():
            self._add_provenance(found, self.environments[shift], results)
        return results

    def run_into(self, folder: Folder, progress: bool, reuse: bool = True) -> Results:
        """Measures what `folder` lacks, or without `reuse` everything, and files the findings."""
        suffix = (
            "" if self.options is None else "-bounds-" + "-".join(map(str, self.options.values()))
        )
        suffix += "-dm_control" if self.simulator else ""
        variant, budget, filed = (
            self.stored.variant,
            str(self.stored.frames),
            folder.record()["measurements"],
        )
        before = filed.get(variant, {}).get(budget, {})
        names = {shift: self._name(test) for shift, test in self.environments.items()}
        same = {shift for shift, name in names.items() if before.get(shift, "").startswith(name)}
        # Findings with a suffix hold all that an evaluation would find, so it never replaces them.
        richer = {
            shift for shift in same if before[shift] not in (names[shift], names[shift] + suffix)
        }
        if suffix and any(
            ("-bounds" in before[shift]) != ("-bounds" in suffix) for shift in richer
        ):
            raise JaxgapError(
                f"{folder.path} cannot hold both bounds and dm_control's returns. Choose another "
                "folder."
            )
        names = {
            shift: before[shift] if shift in richer and not suffix else name + suffix
            for shift, name in names.items()
        }
        if missing := [
            shift for shift, name in names.items() if not (reuse and folder.has_findings(name))
        ]:
            results = self.run(missing, progress)
            if not reuse and "clean" in same and folder.has_findings(before["clean"]):
                earlier = folder.load_findings(before["clean"]).episodes["return"]
                if not np.allclose(results["clean"].episodes["return"], earlier):
                    raise JaxgapError(
                        f"{folder.path} holds other returns for the same episodes, so the policy "
                        "or the "
                        "machine has changed. Choose another folder."
                    )
            for shift in missing:
                if suffix or shift not in richer or not folder.has_findings(names[shift]):
                    folder.save_findings(names[shift], results[shift])
        folder.update(
            measurements=filed | {variant: filed.get(variant, {}) | {budget: before | names}}
        )
        return Results({shift: folder.load_findings(name) for shift, name in names.items()})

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
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def _add_provenance(self, found: Findings, test: Env, results: Results) -> None:
        """Records what the policy saw in training, and whether this test set was part of that."""
        if (settings := self.stored.settings) is None:
            return
        labels, seen = (
            [found.assets],
            outside.overlaps(settings, [f for p in test.shift.parts for f in p.files]),
        )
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
        if seen:
            labels.append("overlaps training")
            found.add("overlaps_training", 1, "measured")
            found.notes.append("Part of this test set was seen in training.")
        found.assets = "; ".join(filter(None, labels))
