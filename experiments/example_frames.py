"""Figures 5 and 6 of Lyu et al.: an episode's frames, clean and under each shift.

Each shifted row is the first agent's worst episode, as the policy saw it.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from experiments import common
from jaxgap.report.canvas import plain
from jaxgap.report.cells import Cell
from jaxgap.report.images import side_by_side
from jaxgap.study.folder import Folder

_MOMENTS = 8


def draw(task: str, cells: list[Cell]) -> None:
    cell = next(
        c for c in Folder(Path(cells[0].record["path"])).cells() if c.label == cells[0].label
    )
    shifted = [found for found in cell.results.values() if "worst_test" in found.arrays]
    common.need(shifted, "shifted results")
    rows = [
        ("clean", shifted[0], "worst_clean"),
        *((common.shift_title(f.shift, f.assets), f, "worst_test") for f in shifted),
    ]
    canvas, records = Figure(figsize=(10, 1.45 * len(rows)), layout="constrained"), []
    for ax, (title, found, name) in zip(canvas.subplots(len(rows)), rows, strict=True):
        frames, episode = found.arrays[name], int(found.arrays["worst_episode"])
        steps = np.linspace(0, len(frames) - 1, _MOMENTS).astype(int).tolist()
        ax.imshow(side_by_side(list(frames[steps])), interpolation="nearest")
        ax.set_title(f"{plain(title)}, episode {episode}", fontsize=9, loc="left")
        ax.set_axis_off()
        records += [
            {
                "agent": cell.label.title,
                "seed": cell.label.seed,
                "shift": title,
                "episode": episode,
                "step": t,
            }
            for t in steps
        ]
    common.save(f"example_frames_{task}", canvas, records)


if __name__ == "__main__":
    common.run(draw)
