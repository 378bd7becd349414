"""What a report is made from: one cell per task, agent variant and seed."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from jaxgap.core.settings import completed
from jaxgap.measure.findings import Results


class Label(NamedTuple):
    """The first five columns of `results.csv`."""

    task: str
    agent: str
    variant: str
    seed: int
    frames: int

    @property
    def title(self) -> str:
        return self.agent if self.variant == "default" else f"{self.agent} ({self.variant})"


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
