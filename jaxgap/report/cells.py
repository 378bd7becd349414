"""What a report is made from: one cell per task, agent variant and seed."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from jaxgap.core.settings import completed
from jaxgap.measure.findings import Results

# How `assets` begins when the shift is made of no set, and it says only what the policy saw.
_OF_TRAINING = ("trained ", "first stage", "adapted to")


def made_of(assets: str) -> str:
    """The part of a result's `assets` that describes the test set, and not the policy."""
    first = assets.split(";")[0]
    return "" if first.startswith(_OF_TRAINING) else first


class Label(NamedTuple):
    """The first five columns of `results.csv`, and whether the policy is privileged."""

    task: str
    agent: str
    variant: str
    seed: int
    frames: int
    privileged: bool = False

    @property
    def title(self) -> str:
        marks = [self.variant] * (self.variant != "default") + ["privileged"] * self.privileged
        return f"{self.agent} ({', '.join(marks)})" if marks else self.agent


@dataclasses.dataclass(frozen=True)
class Cell:
    """One policy's results, with its training log and the record of its folder, if it has them."""

    label: Label
    results: Results
    metrics: Sequence[dict[str, Any]] = ()
    record: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def policy_variant(self) -> str:
        """What `load_policy` calls it. The label's variant may also have a study's name for it."""
        return self.record.get("policy_variant", self.label.variant)

    @property
    def is_latest(self) -> bool:
        """Whether its folder holds no results of a longer budget."""
        budgets = (int(b) for variant in self.record["measurements"].values() for b in variant)
        return self.label.frames == max(budgets)


def over_seeds(cells: Sequence[Cell]) -> list[list[Cell]]:
    """Groups cells that differ in their seed alone, and so may be averaged."""
    groups = defaultdict(list)
    for cell in cells:
        identity = completed(cell.record.get("identity", {}))
        protocol = frozenset((k, v) for k, v in identity.items() if k not in ("seed", "weights"))
        groups[cell.label._replace(seed=0), protocol].append(cell)
    return list(groups.values())
