"""Figures 3, 4, 7 and 8 of Lyu et al.: each agent's mean deviations under each shift.

There is a panel per encoder level and for the policy; rows are unsquared, squared and scale-free.
Dots are seeds. Each agent is measured at its own clean states, unless `--common_states` is set.
"""

import dataclasses
from pathlib import Path

import numpy as np
from absl import flags

from experiments import common
from jaxgap.agents.store import open_policy
from jaxgap.envs import from_settings
from jaxgap.measure import play
from jaxgap.measure.evaluate import Deviations
from jaxgap.measure.findings import Findings, Results
from jaxgap.measure.pairs import Pair, Setup
from jaxgap.report.canvas import color_of, grid, plain, with_legend
from jaxgap.report.cells import Cell

_COMMON = flags.DEFINE_bool(
    "common_states", False, "Measure anew, at the states that one agent visits in 10 episodes."
)
_ASSETS = flags.DEFINE_string("assets", None, "DMC-GB's data folder, for --common_states.")
_STATS = {"mean": "unsquared", "mean_square": "squared", "relative": "scale-free"}


def at_common_states(cells: list[Cell]) -> list[Cell]:
    """The agent with the shortest action repeat leads, so that the others can skip its steps."""
    stored = [open_policy(Path(cell.record["path"]), cell.policy_variant) for cell in cells]
    setups = [Setup(s.policy, from_settings(s.settings), 10) for s in stored]
    leader = min(setups, key=lambda setup: setup.env.action_repeat)
    keys = play.evaluation_keys(0, 10)
    visited = play.play(
        leader.env, leader.policy, next(play.noise_batches(leader.env, keys, 10))[0]
    ).states
    measured = []
    for cell, setup in zip(cells, setups, strict=True):
        env, (noise, count) = setup.env, next(play.noise_batches(setup.env, keys, 10))
        stride = env.action_repeat / leader.env.action_repeat
        script = [
            visited[int(t * stride)].replace(t=np.full(count, t, np.int32))
            for t in range(env.episode_steps)
        ]
        clean, results = play.play(env, setup.policy, noise, script), {}
        for shift in list(cell.results)[1:]:
            test_env = env.with_shift(shift, _ASSETS.value).holding(noise)
            deviations = Deviations(at=("clean",))
            deviations.add(Pair(setup, test_env, noise, count, True, clean, clean))
            deviations.finish(
                results.setdefault(shift, Findings(shift, cell.results[shift].assets))
            )
        measured.append(dataclasses.replace(cell, results=Results(results)))
    return measured


def draw(task: str, cells: list[Cell]) -> None:
    records = [
        {
            "agent": cell.label.title,
            "seed": cell.label.seed,
            "shift": common.shift_title(found.shift, found.assets),
            "assets": found.assets,
            "states": "common" if _COMMON.value else "own",
            "of": row.level or "policy",
            "stat": row.stat or "relative",
            "value": row.value,
        }
        for cell in (at_common_states(cells) if _COMMON.value else cells)
        for found in cell.results.values()
        for row in found.rows
        if row.metric in ("representation_deviation", "policy_deviation", "relative_deviation")
        and row.at == "clean"
        and row.stat != "max"
    ]
    common.need(records, "shifted results")
    agents, shifts = (list(common.by(records, lambda r, k=key: r[k])) for key in ("agent", "shift"))
    columns = sorted({r["of"] for r in records}, key=lambda of: (of == "policy", of))
    canvas, axes = grid(len(_STATS), len(columns), height=2.6)
    for (stat, of, agent, shift), seeds in common.by(
        records, lambda r: (r["stat"], r["of"], r["agent"], r["shift"])
    ).items():
        ax = axes[list(_STATS).index(stat), columns.index(of)]
        width = 0.8 / len(agents)
        values = [r["value"] for r in seeds]
        x = shifts.index(shift) - 0.4 + width * (agents.index(agent) + 0.5)
        ax.bar(x, np.mean(values), width, color=color_of(agents.index(agent)), label=plain(agent))
        ax.plot([x] * len(values), values, "k.", ms=3 * (len(values) > 1))
        ax.set_title(f"{of}, {_STATS[stat]}", fontsize=9)
        ax.set_xticks(range(len(shifts)), map(plain, shifts), rotation=20, ha="right")
    axes[-1, -1].set_visible(False)  # The policy's deviation needs no rescaling.
    canvas.suptitle(f"Deviations on {task}")
    common.save(
        f"deviation_bars_{task}{'_common' if _COMMON.value else ''}", with_legend(canvas), records
    )


if __name__ == "__main__":
    common.run(draw)
