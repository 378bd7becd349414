"""Checks that each agent learns walker-walk at the quick preset: the table of docs/results.md.

An agent passes if it reaches 70% of its base's return at equal frames and its own loss falls. That
is the auxiliary loss, or else the critic's loss over Q², since both grow with the return.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

import jaxgap

# Each agent's base, and the settings that both are given.
AGENTS: dict[str, tuple[str, dict[str, Any]]] = {
    "svea-overlay": ("drq", {"frames": 150_000}),
    "curl": ("rad", {}),
    "pad": ("rad", {"n_step": 1}),
    "soda": ("rad", {}),
    "soda-conv": ("rad", {}),
    "drqv2": ("drq", {}),
    "pieg": ("drqv2", {"image_size": 32, "batch_size": 32}),
    "sgqn": ("drq", {}),
    "sada": ("drq", {"frames": 150_000}),
    "simgrl": ("drq", {}),
}
_OUT = flags.DEFINE_string("out", "runs/learning", "Where the runs are kept; they resume.")
_AGENTS = flags.DEFINE_list("agents", list(AGENTS), "Which agents to check.")
_FRAMES = flags.DEFINE_integer(
    "frames", 60_000, "The budget of the runs that do not have their own."
)
_SEED = flags.DEFINE_integer("seed", 0, "The seed of every run.")


def _train(agent: str, settings: dict[str, Any]) -> tuple[float, list[dict[str, Any]]]:
    """The mean clean return of the final policy, and the learner's log."""
    folder = (
        Path(_OUT.value)
        / "-".join([agent, *(f"{k}{v}" for k, v in settings.items())])
        / f"seed{_SEED.value}"
    )
    run = jaxgap.train(
        "walker-walk",
        agent,
        folder,
        seed=_SEED.value,
        shifts=[],
        bounds=False,
        **({"frames": _FRAMES.value} | settings),
    )
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return run.results["clean"]["return"].value, [line for line in lines if "critic_loss" in line]


def main(argv: list[str]) -> None:
    print(
        "| Agent | Return | Base | Its return | Share | Own loss, first to last | Seconds | "
        "Passes |"
    )
    print("|---" * 8 + "|")
    for agent in _AGENTS.value:
        base, settings = AGENTS[agent]
        (score, log), (base_score, _) = _train(agent, settings), _train(base, settings)
        losses = [line.get("auxiliary_loss", line["critic_loss"] / line["q"] ** 2) for line in log]
        first, last = losses[0], np.mean(losses[-3:])
        passes = "yes" if score >= 0.7 * base_score and last < first else "no"
        share, loss = f"{score / base_score:.0%}", f"{first:.2g} to {last:.2g}"
        print(
            f"| {agent} | {score:.0f} | {base} | {base_score:.0f} | {share} | {loss} | "
            f"{log[-1]['seconds']:.0f} | {passes} |",
            flush=True,
        )


if __name__ == "__main__":
    app.run(main)
