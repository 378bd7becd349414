"""Figure 2 of Lyu et al.: policy against representation distance, over 10,000 pairs of states."""

from absl import flags

from experiments import common
from jaxgap.measure.findings import figure
from jaxgap.measure.lipschitz import steepest
from jaxgap.report.canvas import COLORS, grid, plain
from jaxgap.report.cells import Cell

_SQUARED = flags.DEFINE_bool(
    "squared", False, "Square both axes, as the paper does, and the slope with them."
)


def draw(task: str, cells: list[Cell]) -> None:
    shown = [
        group[0]
        for group in common.by(cells, lambda c: c.label.title).values()
        if "secants" in group[0].results["clean"].arrays
    ]
    common.need(shown, "secants; run it with bounds=true")
    rows = [
        [found for found in cell.results.values() if "secants" in found.arrays] for cell in shown
    ]
    (canvas, axes), power, records = grid(len(rows), max(map(len, rows))), 1 + _SQUARED.value, []
    mark = "²" if _SQUARED.value else ""
    for cell, row, own_axes in zip(shown, rows, axes, strict=True):
        for ax, found in zip(own_axes, row, strict=False):
            apart, moved = found.arrays["secants"]
            slope = steepest(moved, apart) ** power
            ax.plot(
                apart**power, moved**power, ".", ms=1, alpha=0.25, color=COLORS[0], rasterized=True
            )
            ax.axline((0, 0), slope=slope, color="black", lw=1)
            ax.set_title(
                f"{plain(cell.label.title)}, "
                f"{plain(common.shift_title(found.shift, found.assets))}\nsteepest {figure(slope)}",
                fontsize=9,
            )
            ax.set(xlabel=f"|φ(s) − φ(s′)|{mark}", xlim=(0, None), ylim=(0, None))
            head = {"agent": cell.label.title, "seed": cell.label.seed, "shift": found.shift}
            records += [
                head | {"representation": x, "policy": y}
                for x, y in zip(apart.tolist(), moved.tolist(), strict=True)
            ]
        own_axes[0].set_ylabel(f"|π(s) − π(s′)|{mark}")
    common.save(f"lipschitz_scatter_{task}", canvas, records)


if __name__ == "__main__":
    common.run(draw)
