"""Table 4 of Ma et al.: the augmentation with which DrAC does best on each game of Procgen.

`--study` is a folder of studies, one for each augmentation, or a single one.
"""

from pathlib import Path

import numpy as np

from experiments import common, survey
from jaxgap.core.settings import Settings
from jaxgap.report.cells import Cell, over_seeds
from jaxgap.study.folder import RECORD, Folder

_SHIFT = "unseen_levels"
_NAMES = {"crop": "shift", "rotate": "rotate90", "random_conv": "linear_conv"}


def ranking(cells: list[Cell], task: str) -> str:
    """The augmentations that were tried on `task`, best first."""
    own = [
        c for c in cells if c.label[:2] == (task, "drac") and c.is_latest and _SHIFT in c.results
    ]
    found = sorted(
        (
            np.mean([cell.results[_SHIFT]["return"].value for cell in group]),
            group[0].record["settings"]["strong_augmentation"],
            f"{len(group)} seed(s), {group[0].label.frames:,} frames",
        )
        for group in over_seeds(own)
    )
    return "; ".join(f"**{name} {mean:.1f}** ({size})" for mean, name, size in reversed(found))


def main() -> None:
    root = Path(common.STUDY.value)
    inside = [Folder(path.parent) for path in sorted(root.glob(f"*/{RECORD}"))]
    cells = [c for folder in inside for c in folder.cells(False)] or survey.study_cells()
    rows = survey.published("procgen")
    print("Table 4 of Ma et al., and our returns on unseen levels, best first.\n")
    print("| Game | Published | In jaxgap | Ours |\n|---|---|---|---|")
    for row in rows:
        best, own = row["best"], ranking(cells, f"procgen-{row['game']}")
        print(f"| {row['game']} | {best} | {_NAMES.get(best, best)} | {own} |")
    tasks = ",".join(f"procgen-{row['game']}" for row in rows)
    print(
        f"\nfor name in {Settings.candidates.replace(',', ' ')}; do "
        "jaxgap study --preset=reference "
        f"--agents=drac --strong_augmentation=$name --out={root}/$name --shifts={_SHIFT} "
        f"--tasks={tasks}; done"
    )


if __name__ == "__main__":
    survey.run(main)
