"""What a measurement returns: tidy rows, per-episode columns, arrays and plain-language notes."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxgap.core.errors import JaxgapError, unknown
from jaxgap.core.table import Table, Tabular
from jaxgap.measure.intervals import Interval, mean_interval
from jaxgap.theory import Bound
from jaxgap.theory.constants import TIERS, VACUOUS_RATIO

# Metrics that count episodes in which something went wrong, and what every output then says.
FAULTS = {
    "broken_episodes": "{count} of {episodes} episodes ended in NaN, and earned nothing after.",
    "nan_action_episodes": "The policy returned NaN in {count} of {episodes} episodes.",
    "clipped_episodes": (
        "The policy's actions left [-1, 1] in {count} of {episodes} episodes. The task clips them, "
        "and the policy deviation is that of the clipped actions."
    ),
}
PRIVILEGED = (
    "A privileged policy learned from the simulator's state, or from a teacher that did. Its "
    "returns are not comparable with those of agents that learn from pixels alone."
)


class MissingRow(JaxgapError, LookupError):
    """No row matches."""


class Row(NamedTuple):
    """One number of `results.csv`. docs/files.md describes the columns."""

    metric: str
    level: str = ""
    at: str = ""
    stat: str = "mean"
    value: float = math.nan
    lo: float = math.nan
    hi: float = math.nan
    n: int = 0
    tier: str = "measured"


@dataclasses.dataclass
class Findings:
    """Everything measured for one policy under one shift.

    Attributes:
      assets: what the shift was made of.
      episodes: columns of `episodes.csv`, by name.
      arrays: means per step, frames, and the points of scatter plots, by name.
      notes: what a reader must know, such as why a bound does not apply.
    """

    shift: str
    assets: str = ""
    rows: list[Row] = dataclasses.field(default_factory=list)
    episodes: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    arrays: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)

    def find(self, metric: str, **where: str) -> Row | None:
        """The first row of `metric` with the given `level`, `at`, `stat` or `tier`."""
        rows = (row for row in self.rows if row.metric == metric)
        return next(
            (row for row in rows if all(getattr(row, k) == v for k, v in where.items())), None
        )

    def get(self, metric: str, **where: str) -> Row:
        if (row := self.find(metric, **where)) is not None:
            return row
        if self.find(metric) is None:
            raise MissingRow(
                *unknown("metric", metric, dict.fromkeys(row.metric for row in self.rows)).args
            )
        raise MissingRow(f"No row of {metric} has {where}. The rows are in .rows.")

    def __getitem__(self, metric: str) -> Row:
        return self.get(metric)

    def add(
        self, metric: str, value: float, tier: str, n: int = 0, stat: str = "", **where: Any
    ) -> None:
        self.rows.append(Row(metric, stat=stat, value=float(value), n=n, tier=tier, **where))

    def add_mean(self, metric: str, samples: Any, tier: str = "measured", **where: Any) -> None:
        self.rows.append(Row(metric, **where, **mean_interval(samples)._asdict(), tier=tier))

    def add_bound(self, name: str, bound: Bound, n: int = 0) -> None:
        self.add(f"bound_{name}", bound.capped, bound.tier, n)
        self.add(f"log10_bound_{name}", bound.log10, bound.tier, n)

    def bounded_gap(self, bound: str) -> float:
        """The size of the gap that a bound speaks of. Theorems 3 to 5 start from training draws."""
        on_training = bound in ("theorem3", "theorem4", "theorem5")
        return abs(self["gap_training" if on_training else "gap_discounted"].value)

    def bounds(self) -> Iterator[tuple[str, Row, float]]:
        """Each bound's name, its row, and its ratio to the return's range."""
        for row in sorted(self.rows, key=lambda row: row.metric):
            if row.metric.startswith("bound_"):
                yield (
                    row.metric.removeprefix("bound_"),
                    row,
                    row.value / (self["return_range"].value or 1.0),
                )


class Results(Tabular, Mapping[str, Findings]):
    """Findings by shift, `clean` first: `results["video_hard"]["gap"].value`."""

    def __init__(self, findings: Mapping[str, Findings]):
        self._findings = dict(findings)

    def __getitem__(self, shift: str) -> Findings:
        return self._findings[shift]

    def __iter__(self) -> Iterator[str]:
        return iter(self._findings)

    def __len__(self) -> int:
        return len(self._findings)

    def records(self) -> list[dict[str, Any]]:
        """Tidy rows, ready for `pandas.DataFrame`."""
        return [
            {"shift": found.shift, "assets": found.assets, **row._asdict()}
            for found in self.values()
            for row in found.rows
        ]

    def tables(self) -> list[Table]:
        notes = [f"{shift}: {note}" for shift, found in self.items() for note in found.notes]
        notes += [PRIVILEGED] * any(found.find("privileged") for found in self.values())
        real = "return", "return_dm_control", "return_minus_dm_control"
        return [
            self.gap_table(),
            self._table(real, "return in jaxgap", "in dm_control", "difference [95%]"),
            self._table(["human_normalized"], "human-normalised score [95%]"),
            self.bound_table(),
            self.constant_table(),
            Table((), (), notes),
        ]

    def gap_table(self) -> Table:
        rows = [
            (
                shift,
                with_interval(found["return"]),
                "" if shift == "clean" else with_interval(found["gap"]),
                with_interval(found.find("policy_deviation"), interval=False),
                found.assets,
            )
            for shift, found in self.items()
            if found.find("return")
        ]
        return Table(("shift", "return [95%]", "gap [95%]", "policy deviation", "assets"), rows)

    def bound_table(self) -> Table:
        rows = [
            (
                shift,
                figure(found.bounded_gap(name)),
                name,
                figure(row.value),
                f"{ratio:.1%}" + (" vacuous" if ratio >= VACUOUS_RATIO else ""),
                row.tier,
            )
            for shift, found in self.items()
            for name, row, ratio in found.bounds()
        ]
        return Table(("shift", "|discounted gap|", "bound", "value", "of range", "tier"), rows)

    def constant_table(self) -> Table:
        clean = self["clean"]
        names = dict.fromkeys(row.metric for row in clean.rows if row.metric.startswith("L_"))
        rows = [
            (name, *(with_interval(clean.find(name, tier=tier)) for tier in TIERS))
            for name in names
        ]
        return Table(("constant", *TIERS), rows)

    def _table(self, metrics: Sequence[str], *titles: str) -> Table:
        rows = [
            (shift, *(with_interval(found[metric]) for metric in metrics))
            for shift, found in self.items()
            if all(map(found.find, metrics))
        ]
        return Table(("shift", *titles), rows)


def figure(value: float) -> str:
    """A number with about three significant digits."""
    return f"{value:,.0f}" if 1e5 > abs(value) >= 100 else f"{value:.3g}"


def with_interval(row: Row | Interval | None, interval: bool = True) -> str:
    if row is None:
        return ""
    shown = interval and math.isfinite(row.lo) and row.lo != row.hi
    return figure(row.value) + (f" [{figure(row.lo)}, {figure(row.hi)}]" if shown else "")


class Samples:
    """Gathers batches of episodes. Only a few numbers per episode are kept."""

    def __init__(self) -> None:
        self._columns: dict[Any, list[np.ndarray]] = defaultdict(list)
        self._sums: dict[str, np.ndarray] = {}
        self._counts: dict[str, int] = defaultdict(int)

    def add(self, key: Any, per_episode: Any) -> None:
        self._columns[key].append(np.array(per_episode))

    def add_curve(self, name: str, values: np.ndarray) -> None:
        """Adds (steps, episodes) values to a running mean per step."""
        self._sums[name] = self._sums.get(name, 0.0) + values.sum(axis=1)
        self._counts[name] += values.shape[1]

    def columns(self) -> dict[Any, np.ndarray]:
        return {key: np.concatenate(parts) for key, parts in self._columns.items()}

    def curves(self) -> dict[str, np.ndarray]:
        return {name: total / self._counts[name] for name, total in self._sums.items()}
