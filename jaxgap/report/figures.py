"""Each figure of the report, as a function from results to a Matplotlib figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator

from jaxgap.measure.findings import Findings, Results, figure
from jaxgap.report.cells import Cell, over_seeds

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#999999", "#000000")
_TERMS = {
    "distractor_direct": "distractor, direct",
    "distractor_feedback": "distractor, through the state",
    "dynamics": "dynamics",
    "init": "initial state",
    "reward": "reward",
    "slack": "8-bit slack",
}


def _grid(rows: int, columns: int, height: float = 2.4) -> tuple[Figure, Any]:
    canvas = Figure(figsize=(max(3.3 * columns, 7.0), height * rows + 0.6), layout="constrained")
    axes = canvas.subplots(rows, columns, squeeze=False)
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=8)
    return canvas, axes


def _panels(titles: Sequence[str]) -> tuple[Figure, list[Any]]:
    """One titled panel each, in rows of up to four."""
    columns = min(len(titles), 4)
    canvas, axes = _grid(-(-len(titles) // columns), columns)
    for ax in axes.flat[len(titles) :]:
        ax.set_visible(False)
    for ax, title in zip(axes.flat, titles, strict=False):
        ax.set_title(_plain(title), fontsize=9)
    return canvas, list(axes.flat[: len(titles)])


def _plain(text: str) -> str:
    """A user's name as Matplotlib will show it: short, and not read as mathematics."""
    text = text.encode(errors="replace").decode()
    return (text if len(text) <= 38 else f"{text[:14]}…{text[-19:]}").replace("$", r"\$")


def _legend(canvas: Figure) -> Figure:
    entries = {
        label: handle
        for ax in canvas.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    canvas.legend(
        entries.values(),
        entries.keys(),
        loc="outside lower center",
        ncols=min(len(entries), 4),
        frameon=False,
        fontsize=8,
    )
    return canvas


def _color(index: int) -> str:
    return COLORS[index % len(COLORS)]


def _having(results: Results, array: str) -> list[Findings]:
    return [found for found in results.values() if array in found.arrays]


def learning_curves(cells: Sequence[Cell]) -> Figure | None:
    cells = [cell for cell in cells if any("returns" in line for line in cell.metrics)]
    if not cells:
        return None
    tasks = list(dict.fromkeys(cell.label.task for cell in cells))
    titles = list(dict.fromkeys(cell.label.title for cell in cells))
    canvas, axes = _panels(tasks)
    for cell in (cell for group in over_seeds(cells) for cell in group):
        ax, color = axes[tasks.index(cell.label.task)], _color(titles.index(cell.label.title))
        for kind, style, name in (
            ("episodes", ".-", "training episodes"),
            ("evaluation", "s--", "evaluation"),
        ):
            if points := [
                (line["frames"], np.mean(line["returns"]))
                for line in cell.metrics
                if line["kind"] == kind
            ]:
                ax.plot(
                    *zip(*points, strict=True),
                    style,
                    color=color,
                    lw=1.2,
                    ms=4,
                    label=f"{_plain(cell.label.title)}, {name}",
                )
        ax.set(xlabel="frames", ylabel="return")
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    return _legend(canvas)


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
    canvas, axes = _panels(
        [
            name.removesuffix("_at_clean").replace("deviation_", "deviation, ").replace("_", " ")
            for name in names
        ]
    )
    for ax, name in zip(axes, names, strict=True):
        for index, found in enumerate(shifted):
            ax.plot(found.arrays[name], color=_color(index), lw=1, label=_plain(found.shift))
        ax.set(xlabel="agent step", ylim=(0, None))
    return _legend(canvas)


def theorem_terms(results: Results) -> Figure | None:
    """Each theorem's capped bound, split in proportion to its uncapped terms."""
    shifted = [found for found in results.values() if found.find("bound_theorem2")]
    if not shifted:
        return None
    canvas, axes = _panels([found.shift for found in shifted])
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
                        color=_color(index) if index < 7 else "#c9ced6",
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
    return _legend(canvas)


def lemmas(results: Results) -> Figure | None:
    """Both sides of Lemmas 1 to 3 at each step, and the compounded bounds on the state."""
    shifted = _having(results, "lemma1")
    if not shifted:
        return None
    canvas, axes = _grid(len(shifted), 4, height=1.8)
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
        row[0].set_ylabel(_plain(found.shift).replace("+", "+\n"), fontsize=8)
    for top, bottom, title in zip(axes[0], axes[-1], titles, strict=True):
        top.set_title(title, fontsize=9)
        bottom.set_xlabel("agent step")
    return _legend(canvas)


def hybrid(results: Results) -> Figure | None:
    shifted = _having(results, "hybrid_terms")
    if not shifted:
        return None
    canvas, axes = _panels([found.shift for found in shifted])
    for ax, found in zip(axes, shifted, strict=True):
        edges, rows = (
            found.arrays["hybrid_edges"],
            [r for r in found.rows if r.metric.startswith(("hybrid_init", "hybrid_steps"))],
        )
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
    axes[0].set_ylabel("discounted return lost")
    return canvas


def secants(results: Results) -> Figure | None:
    """The paper's Figure 2, with unsquared axes so that a slope is a Lipschitz ratio."""
    clean = results["clean"]
    if "secants" not in clean.arrays:
        return None
    has_rates = "growth_rate" in clean.arrays
    canvas, axes = _panels(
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
    return _legend(canvas)


def sensitivity(results: Results) -> Figure | None:
    shown = _having(results, "sensitivity")
    if not shown:
        return None
    canvas = Figure(figsize=(max(1.9 * len(shown), 5), 4.2), layout="constrained")
    axes = canvas.subplots(2, len(shown), squeeze=False)

    for (above, below), found in zip(axes.T, shown, strict=True):
        above.imshow(found.arrays["examples"][0], interpolation="nearest")
        above.set_title(_plain(found.shift), fontsize=8)
        heat = found.arrays["sensitivity"][0]
        below.imshow(heat, cmap="magma", vmin=0, interpolation="nearest")
        below.set_title(f"brightest: {figure(heat.max())}", fontsize=8)
        above.set_axis_off()
        below.set_axis_off()

    return canvas
