"""Tables 1 and 3 of Ma et al. have a row per game. Our returns are shown at any budget."""

from experiments import common, survey
from jaxgap.core.settings import resolve
from jaxgap.report.cells import Cell


def print_games(
    cells: list[Cell], rows: list[dict[str, str]], benchmark: str, agents: list[str], shift: str
) -> dict[tuple[str, str], int]:
    """Returns how many seeds with the published protocol each agent has on each task."""
    print("Ours are in bold; ? marks a published figure in doubt.\n")
    print(f"| Game | {' | '.join(agents)} |\n" + "|---" * (len(agents) + 1) + "|")
    have = {}
    for row in rows:
        task, texts = f"{benchmark}-{row['game']}", []
        full = resolve(task=task).frames
        for agent in agents:
            wanted = {"shift": shift, "agent": agent}
            own, have[agent, task] = survey.ours(cells, wanted | {"frames": str(full)}, task, 1)
            mine = (c for c in cells if (c.label.task, c.label.agent) == (task, agent))
            if not own and (frames := max((c.label.frames for c in mine), default=0)):
                found, _ = survey.ours(
                    cells, wanted | {"frames": str(int(frames / 1.005))}, task, 1
                )
                own = [f"{text} at {frames:,} frames" for text in found]
            texts.append("; ".join([survey.spelt(row[agent]), *own]))
        print(f"| {row['game']} | {' | '.join(texts)} |")
    return have


def print_rest(have: dict[tuple[str, str], int], seeds: int, shift: str) -> None:
    agents, tasks = (list(dict.fromkeys(names)) for names in zip(*have, strict=True))
    frames = resolve(task=tasks[0]).frames
    survey.print_cost({key: (seeds - n, frames) for key, n in have.items() if n < seeds}, seeds)
    print(
        f"\njaxgap study --preset=reference --out={common.STUDY.value} --shifts={shift} "
        f"--seeds={','.join(map(str, range(1, seeds + 1)))} --tasks={','.join(tasks)} "
        f"--agents={','.join(agents)}"
    )
