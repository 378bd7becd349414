"""Copies seed 0 of a study's teachers and students into the package, as its trained policies."""

from absl import app

from experiments import common
from jaxgap.agents import store

_KINDS = {"state-sac": "teacher", "student": "student", "student-swap": "robust"}


def main(argv: list[str]) -> None:
    for cell in common.cells(folders=argv[1:]):
        if cell.label.seed == 0:
            run = store.open_policy(cell.record["path"])
            name = f"{_KINDS[cell.label.agent]}-{cell.label.task}"
            store.save_policy(store.shipped(name), run.policy, run.settings, run.frames, name)
            print(f"Wrote {name}")


if __name__ == "__main__":
    app.run(main)
