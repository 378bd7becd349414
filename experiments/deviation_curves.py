"""Figures 9 to 11 of Lyu et al.: deviations along the episode, as means over episodes and seeds."""

import numpy as np

from experiments import common
from jaxgap.report.canvas import color_of, grid, plain, with_legend
from jaxgap.report.cells import Cell


def _one(task: str, cells: list[Cell], suffix: str) -> None:
    curves = [
        (
            common.shift_title(found.shift, found.assets),
            name.removesuffix(suffix)
            .replace("representation_deviation_", "")
            .removesuffix("_deviation"),
            cell,
            values,
        )
        for cell in cells
        for found in cell.results.values()
        for name, values in found.arrays.items()
        if name.endswith(suffix)
    ]
    common.need(curves, "shifted results")
    shifts = list(dict.fromkeys(c[0] for c in curves))
    agents = list(dict.fromkeys(c.label.title for c in cells))
    columns = sorted({c[1] for c in curves}, key=lambda of: (of == "policy", of))
    (canvas, axes) = grid(len(shifts), len(columns), height=2)
    records = []
    squared = suffix.endswith("squared")
    for (shift, of, agent), seeds in common.by(
        curves, lambda c: (c[0], c[1], c[2].label.title)
    ).items():
        mean = np.mean([c[3] for c in seeds], axis=0)
        ax = axes[shifts.index(shift), columns.index(of)]
        frames = np.arange(len(mean)) * seeds[0][2].record["settings"]["action_repeat"]
        ax.plot(frames, mean, color=color_of(agents.index(agent)), lw=0.9, label=plain(agent))
        ax.set_title(f"{plain(shift)}: {of}", fontsize=9)
        head = {"agent": agent, "seeds": len(seeds), "shift": shift, "of": of}
        records += [
            head | {"frame": int(f), "value": float(v)} for f, v in zip(frames, mean, strict=True)
        ]
    for ax in axes[-1]:
        ax.set_xlabel("frame")
    canvas.suptitle(f"{'Squared d' if squared else 'D'}eviations on {task}")
    common.save(
        f"deviation_curves_{task}{'_squared' if squared else ''}", with_legend(canvas), records
    )


def draw(task: str, cells: list[Cell]) -> None:
    for suffix in ("_at_clean", "_at_clean_squared"):
        _one(task, cells, suffix)


if __name__ == "__main__":
    common.run(draw)
