"""Returns over seeds, beside a baseline and the published numbers, as Markdown, LaTeX and CSV."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxgap.core.errors import unknown
from jaxgap.measure import seeds
from jaxgap.measure.findings import figure, with_interval
from jaxgap.report import published, tables
from jaxgap.report.cells import Cell

_ALL_TASKS = {"return": "all", "human_normalized": "all, human-normalised"}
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

    The baseline is an agent's name as the table gives it; by default `drq`, or else the first.
    """
    groups = defaultdict(list)
    for row in tables.summaries(cells):
        groups[row.label.title, row.shift, row.assets.split(";")[0], row.label.task].append(row)
    scores: dict[tuple[str, str, str], dict[str, Any]] = defaultdict(dict)
    for (agent, shift, assets, task), alike in groups.items():
        for index, row in enumerate(alike):  # Runs of other budgets or settings are never pooled.
            scores[agent if len(alike) == 1 else f"{agent} [{index + 1}]", shift, assets][task] = (
                row
            )
    if not (agents := list(dict.fromkeys(agent for agent, _, _ in scores))):
        return []
    if baseline is not None and baseline not in agents:
        raise unknown("baseline", baseline, agents)
    baseline = baseline or ("drq" if "drq" in agents else agents[0])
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


def _metric(rows: Sequence[tables.Summary]) -> str:
    """Scores of several Atari games can be pooled only once they are normalised."""
    scaled = len(rows) > 1 and all(row.interval("human_normalized") for row in rows)
    return "human_normalized" if scaled else "return"


def _returns(rows: Sequence[tables.Summary]) -> list[np.ndarray]:
    metric = _metric(rows)
    return [np.array([findings[metric].value for findings in row.seeds.values()]) for row in rows]


def _statistics(
    rows: Sequence[tables.Summary], against: Sequence[tables.Summary]
) -> dict[str, Any]:
    scores, first = _returns(rows), rows[0]
    found: dict[str, Any] = {
        "assets": first.assets,
        "mean": np.mean([s.mean() for s in scores]),
        "std": np.nan,
        "seeds": "",
    }
    found["iqm"] = seeds.bootstrap(seeds.interquartile_mean, scores)
    for name, statistic in (("difference", seeds.difference), ("improvement", seeds.improvement)):
        found[name] = seeds.bootstrap(statistic, scores, _returns(against)) if against else None
    found |= {"published": "", "source": "", "differences": ""}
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
        intervals = [with_interval(row[name]) for name in ("iqm", "difference", "improvement")]
        table.append(
            [
                row["task"],
                row["agent"],
                shift,
                figure(row["mean"]) + spread,
                *intervals,
                row["seeds"],
                known,
            ]
        )
    return table, [f"({number}) {note}" for note, number in notes.items()]


def as_markdown(found: Sequence[dict[str, Any]], warnings: Sequence[str] = ()) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.split()))

    (heading, *rows), notes = text_table(found)
    lines = [
        f"| {' | '.join(map(escaped, row))} |" for row in (heading, ["---"] * len(heading), *rows)
    ]
    return "\n\n".join(["\n".join(lines), *map(escaped, [*warnings, *notes])]) + "\n"


def as_latex(found: Sequence[dict[str, Any]], warnings: Sequence[str] = ()) -> str:
    def escaped(text: str) -> str:
        return re.sub(
            r"[\\~^±<>|&%$#_{}]", lambda m: _LATEX.get(m[0], "\\" + m[0]), " ".join(text.split())
        )

    (heading, *rows), notes = text_table(found)
    lines = ["{}" + " & ".join(map(escaped, row)) + r" \\" for row in (heading, *rows)]
    body = [
        r"\begin{tabular}{lllrrrrlr}",
        r"\hline",
        lines[0],
        r"\hline",
        *lines[1:],
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n\n".join(["\n".join(body), *map(escaped, [*warnings, *notes])]) + "\n"


def as_csv(found: Sequence[dict[str, Any]]) -> str:
    flat = []
    for row in found:
        flat.append(dict(row))
        for name in ("iqm", "difference", "improvement"):
            flat[-1] |= zip(
                (name, f"{name}_lo", f"{name}_hi"), row[name] or (np.nan,) * 3, strict=False
            )
    return tables.as_csv(list(flat[0]), flat) if flat else ""
