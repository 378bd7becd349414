"""Checks that each agent learns at the quick preset: the tables of docs/results.md.

An agent passes if it reaches 70% of its base's return at equal frames and its own loss falls. That
is the auxiliary loss, or else the critic's. Where that is an error in Q, it is divided by Q², since
both grow with the return. A pretraining method passes if a linear probe reads the state better than
from a random encoder. `--task=toy-catch` checks the methods for discrete actions.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from absl import app, flags

import jaxgap
from experiments import catch_feedback, probe
from jaxgap.agents import build
from jaxgap.envs import from_settings
from jaxgap.study.run import Run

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
    "sac-ae": ("sac", {}),
    "ucb-rad": ("rad", {}),
    "tlda": ("drq", {}),
    "sim": ("drq", {"frames": 100_000}),
    "secant": ("rad", {"frames": 100_000}),
    "cclf": ("rad", {}),
    "ccfdm": ("rad", {"n_step": 1}),
    "cody": ("drq", {"frames": 100_000}),
    "spr": ("rad", {}),
    "playvirtual": ("rad", {}),
    "mlr": ("rad", {"frames": 100_000}),
    "m-curl": ("rad", {}),
    "dribo": ("rad", {"n_step": 1}),
    "vai": ("rad", {"frames": 100_000}),
    "gan-translation": ("drq", {}),
}
PRETRAINING = ("atc", "cpc", "st-dim", "apt")
_ON_PPO = "rad drac ucb-drac rl2-drac meta-drac randfm mixreg mixstyle clop paada dribo"
_ON_RAINBOW = "curl cclf adat m-curl spr playvirtual mlr sgi"
# An untrained network answers alike whatever it sees, so these losses start near zero. Each is
# compared instead with its value at the end of a run in which it has no weight.
_CONSISTENCY = ("drac", "ucb-drac", "rl2-drac", "randfm")
_PPO, _DQN = {"frames": 100_000}, {"frames": 20_000}
DISCRETE: dict[str, tuple[str, dict[str, Any]]] = {
    "ppo": ("random", _PPO),
    **dict.fromkeys(_ON_PPO.split(), ("ppo", _PPO)),
    "dqn": ("random", _DQN),
    **dict.fromkeys(("rainbow", "drq", "expand"), ("dqn", _DQN)),
    **dict.fromkeys(_ON_RAINBOW.split(), ("rainbow", _DQN)),
}
_TASK = flags.DEFINE_enum("task", "walker-walk", ["walker-walk", "toy-catch"], "The task.")
_OUT = flags.DEFINE_string("out", "runs/learning", "Where the runs are kept; they resume.")
_AGENTS = flags.DEFINE_list("agents", None, "Which agents to check; by default all.")
_FRAMES = flags.DEFINE_integer("frames", 60_000, "The budget of a run that has none of its own.")
_SEED = flags.DEFINE_integer("seed", 0, "The seed of every run.")


class Trained(NamedTuple):
    run: Run
    losses: list[float]
    seconds: float

    @property
    def score(self) -> float:
        return self.run.results["clean"]["return"].value


def _train(agent: str, settings: dict[str, Any]) -> Trained:
    name = "-".join([agent, *(f"{k}{v}" for k, v in settings.items())])
    folder = Path(_OUT.value) / _TASK.value / name / f"seed{_SEED.value}"
    common = {"seed": _SEED.value, "shifts": [], "bounds": False, "eval_every_steps": 0}
    if _TASK.value == "toy-catch":
        common["episodes"] = 100
    if agent == "expand":
        common["annotations"] = catch_feedback.write(Path(_OUT.value) / "feedback")
    if agent == "sgi":
        common["stage_frames"] = settings["frames"] // 4
    run = jaxgap.train(_TASK.value, agent, folder, **common | {"frames": _FRAMES.value} | settings)
    if agent == "random":
        return Trained(run, [], 0.0)
    log = list(map(json.loads, (folder / "metrics.jsonl").read_text().splitlines()))
    losses = [line["auxiliary_loss"] for line in log if "auxiliary_loss" in line]
    squared = run.settings.atoms == 1 and any("q" in line for line in log)
    losses = losses or [
        line["critic_loss"] / (line["q"] ** 2 if squared else 1)
        for line in log
        if "critic_loss" in line
    ]
    return Trained(run, losses, log[-1]["seconds"])


def _probed(run: Run) -> tuple[float, float]:
    """R² from the trained encoder, and from a random one of the same kind."""
    env = from_settings(run.settings)
    agent = build.from_settings(run.settings, env.action_size)
    random = agent.policy(jax.jit(agent.init)(jax.random.key(run.settings.seed)).params)
    data = probe.observations(env, run.settings.frame_stack)
    return probe.probe(jaxgap.load_policy(run.folder), *data), probe.probe(random, *data)


def main(argv: list[str]) -> None:
    print(
        "| Agent | Score | Base | Its score | Share | Own loss, first to last | Seconds | Passes |"
    )
    print("|---" * 8 + "|")
    discrete = _TASK.value == "toy-catch"
    for agent in _AGENTS.value or (DISCRETE if discrete else [*AGENTS, *PRETRAINING]):
        if agent in PRETRAINING:
            own = _train(agent, {"stage_frames": _FRAMES.value})
            base, (score, base_score), needed, digits = "random encoder", _probed(own.run), 1.0, 3
        else:
            base, settings = (DISCRETE if discrete else AGENTS)[agent]
            own, needed, digits = _train(agent, settings), 0.7, 2 * discrete
            score, base_score = own.score, _train(base, settings).score
        first, last = own.losses[0], np.mean(own.losses[-3:])
        loss, ceiling = f"{first:.3g} to {last:.3g}", first
        if discrete and agent in _CONSISTENCY:
            ceiling = np.mean(_train(agent, settings | {"auxiliary_weight": 0}).losses[-3:])
            loss += f"; {ceiling:.3g} if not descended"
        passes = "yes" if score > needed * base_score and last < ceiling else "no"
        print(
            f"| {agent} | {score:.{digits}f} | {base} | {base_score:.{digits}f} | "
            f"{score / base_score:.0%} | {loss} | "
            f"{own.seconds:.0f} | {passes} |",
            flush=True,
        )


if __name__ == "__main__":
    app.run(main)
