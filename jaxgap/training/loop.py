"""The host loop: rounds of training, with logging, evaluation and checkpoints between them."""

import json
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

import jax
import numpy as np
import psutil

from jaxgap.agents.store import save_policy
from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import TrainingDraws
from jaxgap.core.progress import new_bar
from jaxgap.core.runtime import cache_programs_on_disk, on_cpu, reuse_freed_memory
from jaxgap.core.settings import Settings
from jaxgap.envs import AnyEnv, Game
from jaxgap.measure import games, play
from jaxgap.measure.findings import figure
from jaxgap.training.checkpoints import Checkpoints, Progress
from jaxgap.training.rollouts import trainer_class
from jaxgap.training.trainer import Trainer, TrainState, no_totals

METRICS = "metrics.jsonl"


def check_memory(agent: Any) -> None:
    """Refuses a run whose replay cannot fit on the device."""
    settings = agent.settings
    entry = 4 * settings.state_size or settings.channels * settings.image_size**2
    needed = trainer_class(agent).capacity(settings) * settings.num_envs * entry
    stats = None if on_cpu() else jax.devices()[0].memory_stats()
    available = stats["bytes_limit"] if stats else psutil.virtual_memory().available
    if needed > 0.9 * available:
        raise JaxgapError(
            f"Replay needs {needed:,} bytes ({needed / 2**30:.1f} GiB), and the device has "
            f"{available / 2**30:.1f} GiB free. Lower frames or image_size, or set replay_steps."
        )


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM, so that the loop can save first. A second one acts at once."""
    caught: list[int] = []
    numbers = (
        (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        else ()
    )

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def catch(number: int, frame: Any) -> None:
        caught.append(number)
        restore()

    before = {number: signal.signal(number, catch) for number in numbers}
    try:
        yield caught
    finally:
        restore()
    if caught:
        signal.raise_signal(caught[0])


class _Log:
    """One JSON object a line. Frames, agent steps and updates are three separate fields."""

    def __init__(self, file: IO[bytes], settings: Settings, progress: Progress):
        self._file, self._repeat = file, settings.action_repeat
        self._began = time.monotonic() - progress.seconds
        # Lines after the checkpoint will be written again.
        file.truncate(min(progress.log_bytes, file.seek(0, os.SEEK_END)))

    def write(self, kind: str, state: TrainState, **values: Any) -> None:
        steps, updates = state.counters.agent_steps, state.counters.updates
        line = {
            "kind": kind,
            "frames": steps * self._repeat,
            "agent_steps": steps,
            "updates": updates,
        }
        line |= values | {"seconds": round(time.monotonic() - self._began, 2)}
        self._file.write(json.dumps(line).encode() + b"\n")
        self._file.flush()

    def progress(self) -> Progress:
        os.fsync(self._file.fileno())
        return Progress(self._file.seek(0, os.SEEK_END), time.monotonic() - self._began)


def _record(
    trainer: Trainer, log: _Log, state: TrainState, steps_before: int, tests: Sequence[AnyEnv]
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
        initial=state.counters.agent_steps * settings.action_repeat,
        total=settings.frames,
        unit="frame",
        unit_scale=True,
        smoothing=0.05,
    )
    with (
        _deferred_signals() as caught,
        (folder / METRICS).open("ab") as file,
        closing(trainer.collector),
        ThreadPoolExecutor(1) as helper,
        bar,
    ):
        log, saved_at = _Log(file, settings, progress), time.monotonic()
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
    frames = state.counters.agent_steps * settings.action_repeat
    save_policy(folder / "policy", trainer.policy(state).replace(training=draws), settings, frames)
