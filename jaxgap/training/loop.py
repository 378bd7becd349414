"""The host loop: rounds of training, with logging, evaluation and checkpoints between them."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxgap.agents.store import save_policy
from jaxgap.core import signals
from jaxgap.core.policy import TrainingDraws
from jaxgap.core.progress import new_bar
from jaxgap.core.runtime import cache_programs_on_disk, reuse_freed_memory
from jaxgap.envs import AnyEnv, Game
from jaxgap.measure import games, play
from jaxgap.measure.findings import figure
from jaxgap.training.checkpoints import Checkpoints
from jaxgap.training.log import Log
from jaxgap.training.rollouts import trainer_class
from jaxgap.training.trainer import Trainer, TrainState, no_totals


def _record(
    trainer: Trainer, log: Log, state: TrainState, steps_before: int, tests: Sequence[AnyEnv]
) -> TrainState:
    """Logs the learner's metrics and evaluates, if the last round passed their turn."""
    settings = trainer.settings

    def due(every: int) -> bool:
        return every > 0 and state.counters.agent_steps // every > steps_before // every

    if due(settings.log_every_steps):
        sums, counts = jax.device_get(state.totals)
        means = {name: float(sums[name] / counts[name]) for name in sorted(sums) if counts[name]}
        log.write("learner", state, broken=state.counters.broken, **means)
        state = state._replace(totals=no_totals())
    if due(settings.eval_every_steps):
        policy = trainer.policy(state)
        keys = play.evaluation_keys(settings.seed, settings.eval_episodes)
        for env in tests:
            size = play.batch_size(env, policy, len(keys))
            under: Any = games.rewards_under if isinstance(env, Game) else play.rewards_under
            returns = np.concatenate([r.sum(0) for r in under(env, policy, keys, size)]).tolist()
            log.write("evaluation", state, shift=env.shift.name, returns=returns)
    return state


def run(
    agent: Any, env: AnyEnv, tests: Sequence[AnyEnv], folder: Path, progress_bar: bool = True
) -> None:
    """Trains in `env` up to the budget, resuming from `folder`, and saves the policy there.

    Periodic evaluations run in each of `tests`.
    """
    cache_programs_on_disk()
    reuse_freed_memory()
    trainer, checkpoints = trainer_class(agent)(agent, env), Checkpoints(folder)
    settings = agent.settings
    state, progress = checkpoints.restore(trainer.start(checkpoints.rows()))
    bar = new_bar(
        progress_bar,
        desc=f"{settings.agent} on {settings.task}",
        initial=settings.frames_after(state.counters.agent_steps),
        total=settings.frames,
        unit="frame",
        unit_scale=True,
        smoothing=0.05,
    )
    with (
        signals.deferred() as caught,
        closing(Log(folder, settings, progress)) as log,
        closing(trainer.collector),
        ThreadPoolExecutor(1) as helper,
        bar,
    ):
        saved_at = time.monotonic()
        if isinstance(env, Game) and state.counters.agent_steps:
            trainer.collector.close()  # Its next step then starts fresh episodes.
            log.write("restart", state)
        while state.counters.agent_steps < settings.agent_steps and not caught:
            before = state.counters.agent_steps
            state, tally = trainer.round(state, helper)
            if tally.returns:
                log.write("episodes", state, returns=tally.returns)
                bar.set_postfix({"return": figure(float(np.mean(tally.returns)))}, refresh=False)
            state = _record(trainer, log, state, before, tests)
            bar.update(min(tally.steps * settings.action_repeat, settings.frames - bar.n))
            if time.monotonic() - saved_at >= settings.checkpoint_seconds:
                checkpoints.save(state, log.progress())
                saved_at = time.monotonic()
        checkpoints.save(state, log.progress())
    keys = trainer.collector.keys_used(state.collector)
    draws = None if keys is None else TrainingDraws(keys, radius=settings.parameter_radius)
    frames = settings.frames_after(state.counters.agent_steps)
    save_policy(folder / "policy", trainer.policy(state).replace(training=draws), settings, frames)
