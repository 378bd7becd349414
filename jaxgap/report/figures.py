"""Each figure of the report, as a function from results to a Matplotlib figure."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator

from jaxgap.measure.findings import Findings, Results, figure
from jaxgap.report.canvas import COLORS, color_of, grid, panels, plain, with_legend
from jaxgap.report.cells import Cell

_CURVE_POINTS = 60
_TERMS = {
    "distractor_direct": "distractor, direct",
    "distractor_feedback": "distractor, through the state",
    "dynamics": "dynamics",
    "init": "initial state",
    "reward": "reward",
    "slack": "8-bit slack",
}


def _having(results: Results, array: str) -> list[Findings]:
    return [found for found in results.values() if array in found.arrays]


def _legend_entry(title: str) -> str:
    """In full, since the names of two variants may differ anywhere."""
    return "\n".join(map(plain, textwrap.wrap(title, 20, break_long_words=False)))


def _run_title(cell: Cell) -> str:
    """Without the policy's own variant, such as PAD's `adapted`, which shares the run."""
    own = cell.record.get("policy_variant")
    names = [name for name in cell.label.variant.split(", ") if name != own]
    return cell.label._replace(variant=", ".join(names) or "default").title


def learning_curves(cells: Sequence[Cell]) -> Figure | None:
    """The returns of training episodes."""
    runs = {
        (c.label.task, _run_title(c), c.label.seed, str(c.record["identity"])): c
        for c in cells
        if c.metrics
    }
    if not (
        cells := [
            cell
            for cell in runs.values()
            if any(line["kind"] == "episodes" for line in cell.metrics)
        ]
    ):
        return None
    tasks = list(dict.fromkeys(cell.label.task for cell in cells))
    titles = list(dict.fromkeys(map(_run_title, cells)))
    canvas, axes = panels(tasks)
    for cell in cells:
        ax, title = axes[tasks.index(cell.label.task)], _run_title(cell)
        lines = [line for line in cell.metrics if line["kind"] == "episodes"]
        size = -(-len(lines) // _CURVE_POINTS)
        points = [
            (part[-1]["frames"], np.mean([x for line in part for x in line["returns"]]))
            for part in (lines[i : i + size] for i in range(0, len(lines), size))
        ]
        ax.plot(
            *zip(*points, strict=True),
            ".-",
            color=color_of(titles.index(title)),
            lw=1.2,
            ms=4,
            label=_legend_entry(title),
        )
        ax.set(xlabel="frames", ylabel="return")
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    return with_legend(canvas)


def shifted_curves(cells: Sequence[Cell]) -> Figure | None:
    """Each shift's return along training, from periodic evaluations and from measured stages."""
    points: dict[tuple[str, str], dict[tuple[str, int], dict[int, float]]] = {}
    for cell in cells:
        task, seed, frames = cell.label.task, cell.label.seed, cell.label.frames
        found = [
            (line["shift"], line["frames"], np.mean(line["returns"]))
            for line in cell.metrics
            if line["kind"] == "evaluation"
        ]
        found += [
            (shift, frames, findings["return"].value) for shift, findings in cell.results.items()
        ]
        for shift, at, value in found:
            points.setdefault((task, shift), {}).setdefault((cell.label.title, seed), {})[at] = (
                value
            )
    points = {
        key: lines for key, lines in points.items() if any(len(line) > 1 for line in lines.values())
    }
    if not points:
        return None
    titles = list(dict.fromkeys(cell.label.title for cell in cells))
    canvas, axes = panels([f"{task}, {shift}" for task, shift in points])
    for ax, lines in zip(axes, points.values(), strict=True):
        for (title, _), line in lines.items():
            if len(line) > 1:
                ax.plot(
                    *zip(*sorted(line.items()), strict=True),
                    ".-",
                    color=color_of(titles.index(title)),
                    lw=1.2,
                    label=_legend_entry(title),
                )
        ax.set(xlabel="frames", ylim=(min(ax.get_ylim()[0], 0), None))
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes[0].set_ylabel("return")
    return with_legend(canvas)


def deviations(results: Results) -> Figure | None:
    shifted = _having(results, "policy_deviation_at_clean")
    if not shifted:
        return None
    names = [
        name
        for name in shifted[0].arrays
        if name.endswith("deviation_at_clean")
        or name.startswith("representation")
        and name.endswith("at_clean")
    ]
    canvas, axes = panels(
        [
            name.removesuffix("_at_clean").replace("deviation_", "deviation, ").replace("_", " ")
            for name in names
        ]
    )
    for ax, name in zip(axes, names, strict=True):
        for index, found in enumerate(shifted):
            ax.plot(found.arrays[name], color=color_of(index), lw=1, label=plain(found.shift))
        ax.set(xlabel="agent step", ylim=(0, None))
    return with_legend(canvas)


def theorem_terms(results: Results) -> Figure | None:
    """Each theorem's capped bound, split in proportion to its uncapped terms."""
    shifted = [found for found in results.values() if found.find("bound_theorem2")]
    if not shifted:
        return None
    canvas, axes = panels([found.shift for found in shifted])
    for ax, found in zip(axes, shifted, strict=True):
        R, shift_part = found["return_range"].value, found["bound_theorem2"].value
        logs = np.array([found[f"log10_term_{name}"].value for name in _TERMS])
        shares = 10 ** (logs - logs.max()) if np.isfinite(logs.max()) else np.zeros(len(logs))
        shares /= shares.sum() or 1.0
        bars = [(name, row.value) for name, row, _ in found.bounds() if name != "secant"]
        for y, (name, total) in enumerate(bars):
            if name in ("theorem2", "theorem3", "theorem4", "theorem5"):
                pieces = dict(zip(_TERMS.values(), shares * shift_part, strict=True)) | {
                    "sampling, U": total - shift_part
                }
            else:
                pieces = dict.fromkeys([*_TERMS.values(), "sampling, U"], 0.0) | {
                    "whole bound": total
                }
            for index, (left, (label, width)) in enumerate(
                zip(np.cumsum([0, *pieces.values()]), pieces.items(), strict=False)
            ):
                if width > 1e-4 * total:
                    ax.barh(
                        y,
                        width,
                        left=left,
                        color=color_of(index) if index < 7 else "#c9ced6",
                        label=label,
                    )
        ax.axvline(
            abs(found["gap_discounted"].value), color="black", lw=1.5, label="|discounted gap|"
        )
        longest = max(total for _, total in bars)
        if longest > 0.2 * R:
            ax.axvline(R, color="black", ls=":", label="range of the return")
        ax.set_yticks(range(len(bars)), [name.replace("_", " ") for name, _ in bars])
        ax.set_xlabel(f"discounted return (range {figure(R)})", fontsize=8)
        ax.invert_yaxis()
    return with_legend(canvas)


def lemmas(results: Results) -> Figure | None:
    """Both sides of Lemmas 1 to 3 at each step, and the compounded bounds on the state."""
    shifted = _having(results, "lemma1")
    if not shifted:
        return None
    canvas, axes = grid(len(shifted), 4, height=1.8)
    titles = ("Lemma 1: action", "Lemma 2: state", "Lemma 3: reward", "Compounded: state")
    for row, found in zip(axes, shifted, strict=True):
        with np.errstate(divide="ignore"):
            logs = {
                name: np.log10(values)
                for name, values in found.arrays.items()
                if name.startswith(("lemma", "twin"))
            }
        for ax, side in zip(row, ("action", "state", "reward", "state"), strict=True):
            ax.plot(logs[f"twin_{side}"], color="black", lw=1, label="measured (left side)")
            ax.yaxis.set_major_locator(MaxNLocator(4, integer=True))
            ax.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"$10^{{{y:g}}}$"))
        for ax, name in zip(row, ("lemma1", "lemma2", "lemma3"), strict=False):
            ax.plot(logs[name], color=COLORS[0], lw=1, label="right side of one step")
        compounded = {
            "recursion_state": "all terms",
            "lemma4": "Lemma 4: ε alone",
            "lemma5": "Lemma 5: ζ alone",
        }
        for color, (name, label) in zip(COLORS[1:], compounded.items(), strict=False):
            if np.isfinite(values := found.arrays[f"log10_{name}"]).any():
                row[3].plot(values, color=color, lw=1, label=label)
        row[0].set_ylabel(plain(found.shift).replace("+", "+\n"), fontsize=8)
    for top, bottom, title in zip(axes[0], axes[-1], titles, strict=True):
        top.set_title(title, fontsize=9)
        bottom.set_xlabel("agent step")
    return with_legend(canvas)


def hybrid(results: Results) -> Figure | None:
    shifted = _having(results, "hybrid_undiscounted_terms")
    if not shifted:
        return None
    canvas, axes = panels([found.shift for found in shifted])
    for ax, found in zip(axes, shifted, strict=True):
        edges = found.arrays["hybrid_edges"]
        terms = "hybrid_undiscounted_init", "hybrid_undiscounted_steps"
        rows = [row for row in found.rows if row.metric.startswith(terms)]
        widths = np.diff(edges, prepend=-edges[1])
        errors = np.nan_to_num([row.hi - row.value for row in rows])
        ax.bar(
            edges - widths / 2,
            [row.value for row in rows],
            0.9 * widths,
            yerr=errors,
            color=[COLORS[4]] + [COLORS[0]] * (len(rows) - 1),
            error_kw={"lw": 0.8},
        )
        ax.axhline(0, color="black", lw=0.6)
        ax.set_xticks([-edges[1] / 2, *edges[2::2]], ["start", *edges[2::2]])
        ax.set_xlabel("agent step")
    axes[0].set_ylabel("return lost")
    return canvas


def secants(results: Results) -> Figure | None:
    """The paper's Figure 2, with unsquared axes so that a slope is a Lipschitz ratio."""
    clean = results["clean"]
    if "secants" not in clean.arrays:
        return None
    has_rates = "growth_rate" in clean.arrays
    canvas, axes = panels(
        ["Action against representation", "Growth of Jacobian products"][: 1 + has_rates]
    )
    apart, moved = clean.arrays["secants"]
    axes[0].plot(apart, moved, ".", ms=1.5, alpha=0.25, color=COLORS[0], rasterized=True)
    for tier, style in (("measured", "-"), ("estimated", "--")):
        if row := clean.find("L_pi1", tier=tier):
            axes[0].axline(
                (0, 0),
                slope=row.value,
                color="black",
                ls=style,
                lw=1,
                label=f"{tier} L_pi1 = {figure(row.value)}",
            )
    axes[0].set(xlabel="|φ(s) − φ(s′)|", ylabel="|π(s) − π(s′)|", xlim=(0, None), ylim=(0, None))
    if has_rates:
        axes[1].plot(
            clean.arrays["growth_rate"], color=COLORS[1], label="log |A_t … A_0| / (t + 1)"
        )
        if nu := max(
            (row.value for found in results.values() if (row := found.find("used_nu"))), default=0
        ):
            axes[1].axhline(np.log(nu), color=COLORS[2], ls=":", label="log ν")
        axes[1].set(xlabel="agent step", ylabel="growth per step")
    return with_legend(canvas)


def sensitivity(results: Results) -> Figure | None:
    shown = _having(results, "sensitivity")
    if not shown:
        return None
    canvas = Figure(figsize=(max(1.9 * len(shown), 5), 4.2), layout="constrained")
    axes = canvas.subplots(2, len(shown), squeeze=False)

    for (above, below), found in zip(axes.T, shown, strict=True):
        above.imshow(found.arrays["examples"][0], interpolation="nearest")
        above.set_title(plain(found.shift), fontsize=8)
        heat = found.arrays["sensitivity"][0]
        below.imshow(heat, cmap="magma", vmin=0, interpolation="nearest")
        below.set_title(f"brightest: {figure(heat.max())}", fontsize=8)
        above.set_axis_off()
        below.set_axis_off()

    return canvas
