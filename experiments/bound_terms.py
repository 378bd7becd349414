"""Each bound, split into its terms, beside the gap and the return's range; one figure per run."""

from experiments import common
from jaxgap.report import figures
from jaxgap.report.cells import Cell

_SHOWN = (
    "bound_",
    "log10_bound_",
    "log10_term_",
    "printed_",
    "gap_discounted",
    "gap_training",
    "return_range",
)


def draw(task: str, cells: list[Cell]) -> None:
    drawn = [(cell, canvas) for cell in cells if (canvas := figures.theorem_terms(cell.results))]
    common.need(
        drawn, f"theorems for {task}; they need bounds=true and a reward that is not sparse"
    )
    for cell, canvas in drawn:
        canvas.suptitle(f"{cell.label.title} on {task}, seed {cell.label.seed}")
        records = [
            record for record in cell.results.records() if record["metric"].startswith(_SHOWN)
        ]
        common.save(f"bound_terms_{task}_{cell.label.agent}_seed{cell.label.seed}", canvas, records)


if __name__ == "__main__":
    common.run(draw)
