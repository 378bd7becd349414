"""Returns over seeds, beside a baseline and the published numbers, as Markdown, LaTeX and CSV."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxgap.core.errors import unknown
from jaxgap.measure import seeds
from jaxgap.measure.findings import PRIVILEGED, figure, with_interval
from jaxgap.measure.intervals import Interval
from jaxgap.report import published, tables
from jaxgap.report.cells import Cell, made_of

_ALL_TASKS = {"return": "all", "human_normalized": "all, human-normalised"}
_INTERVALS = ("mean", "iqm", "difference", "improvement")
_FEW_RUNS = (
    f"The IQM has an interval from {seeds.MIN_IQM_RUNS} runs, with at least {seeds.MIN_IQM_SEEDS} "
    "on each task."
)
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
}


def records(cells: Sequence[Cell], baseline: str | None = None) -> list[dict[str, Any]]:
    """One row per task, agent and shift, and one over all tasks where there are several.

    The baseline is an agent's name, with or without its variant; by default `drq`, or else the
    first that learns.
    """
    groups = defaultdict(list)
    for row in tables.summaries(cells):
        groups[row.label.title, row.shift, made_of(row.assets), row.label.task].append(row)
    scores: dict[tuple[str, str, str], dict[str, Any]] = defaultdict(dict)
    for (agent, shift, assets, task), alike in groups.items():
        for index, row in enumerate(alike):  # Runs of other budgets or settings are never pooled.
            scores[agent if len(alike) == 1 else f"{agent} [{index + 1}]", shift, assets][task] = (
                row
            )
    agents = {key[0]: row.label.agent for key, own in scores.items() for row in own.values()}
    if not agents:
        return []
    baseline = _baseline(agents, baseline)
    found = []
    for (agent, shift, assets), by_task in scores.items():
        for tasks in [[task] for task in by_task] + [list(by_task)] * (len(by_task) > 1):
            others = scores.get((baseline, shift, assets), {})
            against = (
                [others[task] for task in tasks]
                if agent != baseline and all(t in others for t in tasks)
                else []
            )
            own = [by_task[task] for task in tasks]
            head = {
                "task": tasks[0] if len(tasks) == 1 else _ALL_TASKS[_metric(own)],
                "agent": agent,
                "shift": shift,
            }
            found.append(head | _statistics(own, against) | {"baseline": baseline})
    return found


def _baseline(agents: dict[str, str], name: str | None) -> str:
    """One of the table's titles. `agents` has the agent behind each."""
    wanted = name or "drq"
    if wanted in agents:
        return wanted
    if variants := [title for title, agent in agents.items() if agent == wanted]:
        return variants[0]
    if name:
        raise unknown("baseline", name, agents)
    return min(agents, key=lambda title: agents[title] == "random")


def _metric(rows: Sequence[tables.Summary]) -> str:
    """Scores of several Atari games can be pooled only once they are normalised."""
    scaled = len(rows) > 1 and all(row.interval("human_normalized") for row in rows)
    return "human_normalized" if scaled else "return"


def _returns(rows: Sequence[tables.Summary]) -> list[np.ndarray]:
    metric = _metric(rows)
    return [row.values(metric) for row in rows]


def _mean(rows: Sequence[tables.Summary]) -> Interval:
    metric = _metric(rows)
    return seeds.over_tasks([row.over_seeds(metric) for row in rows])


def _statistics(
    rows: Sequence[tables.Summary], against: Sequence[tables.Summary]
) -> dict[str, Any]:
    scores, mean, first = _returns(rows), _mean(rows), rows[0]
    floors = [min(row.if_failed(_metric(rows))) for row in rows]
    found: dict[str, Any] = {
        "assets": first.assets,
        "mean": mean,
        "std": np.nan,
        "seeds": "",
        "iqm": seeds.interquartile_mean(scores, floors),
        "difference": seeds.difference(mean, _mean(against)) if against else None,
        "improvement": seeds.improvement(scores, _returns(against)) if against else None,
        "published": "",
        "source": "",
        "differences": "",
        "faults": tables.faults(rows),
        "privileged": first.label.privileged,
    }
    if len(rows) == 1:
        found["std"] = scores[0].std(ddof=1) if len(scores[0]) > 1 else np.nan
        found["seeds"] = "; ".join(
            f"{seed}: {score:.1f}" for seed, score in zip(first.seeds, scores[0], strict=True)
        )
        if first.record["kind"] == "run" and (
            known := published.lookup(first.label.task, first.label.agent, first.shift)
        ):
            own = next(iter(first.seeds.values()))
            notes = published.differences(
                first.record, first.label.frames, first.label.variant, own, len(first.seeds)
            )
            found |= {"published": known[0], "source": known[1], "differences": "; ".join(notes)}
    return found


def text_table(found: Sequence[dict[str, Any]]) -> tuple[list[list[str]], list[str]]:
    """The heading and rows as text, and the numbered notes to which published returns refer."""
    baseline, notes = found[0]["baseline"] if found else "baseline", dict[str, int]()
    table = [
        [
            "Task",
            "Agent",
            "Shift",
            "Mean ± std",
            "Mean [95%]",
            "IQM [95%]",
            f"Minus {baseline}",
            f"P(beats {baseline})",
            "Seeds",
            "Published",
        ]
    ]
    for row in found:
        spread = "" if np.isnan(row["std"]) else f" ± {figure(row['std'])}"
        note = f"{row['source']}. Ours differs in: {row['differences']}."
        known = (
            row["published"] and f"{row['published']} ({notes.setdefault(note, len(notes) + 1)})"
        )
        shift = row["shift"] + (f" ({row['assets']})" if row["assets"] else "")
        intervals = [with_interval(row[name]) for name in _INTERVALS]
        table.append(
            [
                row["task"],
                row["agent"],
                shift,
                figure(row["mean"].value) + spread,
                *intervals,
                row["seeds"],
                known,
            ]
        )
    return table, [f"({number}) {note}" for note, number in notes.items()]


def remarks(found: Sequence[dict[str, Any]]) -> list[str]:
    """What went wrong in any episodes, and why any interval is missing."""
    return list(dict.fromkeys(remark for row in found for remark in _remarks(row)))


def _remarks(row: dict[str, Any]) -> list[str]:
    own = [*row["faults"], *[PRIVILEGED] * row["privileged"]]
    if row["mean"].n < seeds.MIN_SEEDS or (row["difference"] and not row["improvement"]):
        return [*own, tables.FEW_SEEDS]
    return [*own, *[_FEW_RUNS] * math.isnan(row["iqm"].lo)]


def as_markdown(found: Sequence[dict[str, Any]], warnings: Sequence[str] = ()) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.split()))

    (heading, *rows), notes = text_table(found)
    lines = [
        f"| {' | '.join(map(escaped, row))} |" for row in (heading, ["---"] * len(heading), *rows)
    ]
    return (
        "\n\n".join(["\n".join(lines), *map(escaped, [*warnings, *remarks(found), *notes])]) + "\n"
    )


def as_latex(found: Sequence[dict[str, Any]], warnings: Sequence[str] = ()) -> str:
    def escaped(text: str) -> str:
        return re.sub(
            r"[\\~^±<>|&%$#_{}]", lambda m: _LATEX.get(m[0], "\\" + m[0]), " ".join(text.split())
        )

    (heading, *rows), notes = text_table(found)
    lines = ["{}" + " & ".join(map(escaped, row)) + r" \\" for row in (heading, *rows)]
    body = [
        r"\begin{tabular}{lllrrrrrlr}",
        r"\hline",
        lines[0],
        r"\hline",
        *lines[1:],
        r"\hline",
        r"\end{tabular}",
    ]
    return (
        "\n\n".join(["\n".join(body), *map(escaped, [*warnings, *remarks(found), *notes])]) + "\n"
    )


def as_csv(found: Sequence[dict[str, Any]]) -> str:
    flat = []
    for row in found:
        flat.append({name: value for name, value in row.items() if name != "faults"})
        for name in ("iqm", "difference", "improvement", "mean"):
            flat[-1] |= zip(
                (name, f"{name}_lo", f"{name}_hi"), row[name] or (np.nan,) * 3, strict=False
            )
        flat[-1]["remarks"] = " ".join(_remarks(row))
    return tables.as_csv(list(flat[0]), flat) if flat else ""
