"""Table 2 of Ma et al.: sample efficiency on dm_control, at 100k and 500k frames."""

from experiments import survey

if __name__ == "__main__":
    survey.run(survey.print_table, 2, 10)
