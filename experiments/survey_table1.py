"""Table 1 of Ma et al.: Atari-100k."""

import numpy as np

from experiments import common, survey, survey_games
from jaxgap.core.benchmarks import ATARI
from jaxgap.report.cells import Cell, over_seeds

_SEEDS = 10
_TOTALS = {
    "mean_hns_percent": ("Mean human-normalised, %", lambda x: 100 * np.mean(x)),
    "median_hns_percent": ("Median human-normalised, %", lambda x: 100 * np.median(x)),
    "n_superhuman": ("Games above human", lambda x: np.sum(np.array(x) > 1)),
}


def normalized(cells: list[Cell], agent: str) -> list[float]:
    """By game, the mean over the seeds of its commonest protocol, at 100,000 steps."""
    own = [
        cell
        for cell in cells
        if cell.label.agent == agent
        and cell.label.task.startswith("atari-")
        and 400_000 <= cell.label.frames < 404_000
    ]
    games = common.by(over_seeds(own), lambda group: group[0].label.task)
    return [
        float(np.mean([c.results["clean"]["human_normalized"].value for c in max(groups, key=len)]))
        for groups in games.values()
    ]


def main() -> None:
    cells, rows = survey.study_cells(), survey.published("atari")
    agents = list(rows[0])[1:]
    print("Table 1 of Ma et al. Its DQN is efficient DQN.")
    have = survey_games.print_games(cells, rows[: len(ATARI)], "atari", agents, "clean")
    for row in rows[len(ATARI) :]:
        (title, total), texts = _TOTALS[row["game"]], []
        for agent in agents:
            scores = normalized(cells, agent)
            own = (
                f"; **{total(scores):.3g}** ({len(scores)} of {len(ATARI)} games)" if scores else ""
            )
            texts.append(row[agent] + own)
        print(f"| {title} | {' | '.join(texts)} |")
    survey_games.print_rest(have, _SEEDS, "clean")


if __name__ == "__main__":
    survey.run(main)
