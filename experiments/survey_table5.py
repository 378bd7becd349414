"""Table 5 of Ma et al.: generalization on DMC-GB, to colours and to videos."""

from experiments import survey

if __name__ == "__main__":
    survey.run(survey.print_table, 5, 5)
