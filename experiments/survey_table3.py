"""Table 3 of Ma et al.: returns on Procgen's unseen levels, after training on 200."""

from experiments import survey, survey_games

_SEEDS, _SHIFT = 10, "unseen_levels"


def main() -> None:
    cells, rows = survey.study_cells(), survey.published("procgen")
    agents = [name for name in rows[0] if name not in ("game", "best")]
    print("Table 3 of Ma et al. Its damaged heading 'Ra' is read as RandFM.")
    have = survey_games.print_games(cells, rows, "procgen", agents, _SHIFT)
    survey_games.print_rest(have, _SEEDS, _SHIFT)


if __name__ == "__main__":
    survey.run(main)
