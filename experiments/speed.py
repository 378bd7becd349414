"""Times jaxgap beside its peers, turn by turn in one process: the tables of docs/performance.md.

The updates need PyTorch, and `augmentations` also kornia. `experiments.render_speed` times frames.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import app, flags

import jaxgap
from jaxgap import augment
from jaxgap.core.runtime import cache_programs_on_disk, compute_dtype, program, reuse_freed_memory
from jaxgap.core.settings import Settings, resolve
from jaxgap.core.timing import clock
from jaxgap.study import workloads
from jaxgap.study.bench import machine

_PARTS = flags.DEFINE_list(
    "parts", ["updates", "small_updates", "augmentations", "commands"], "What to time."
)
_TASK = flags.DEFINE_string("task", "walker-walk", "The task.")
_SECONDS = flags.DEFINE_float("seconds", 3.0, "The least time spent on each row.")


def _row(*cells: Any) -> None:
    print(
        "| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else c for c in cells) + " |",
        flush=True,
    )


def _heading(*names: str) -> None:
    print()
    _row(*names)
    print("|---" * len(names) + "|")


def _waiting(work: Callable[[], Any], repeats: int = 1) -> Callable[[], None]:
    import torch

    def run() -> None:
        for _ in range(repeats):
            work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()

    return run


def convolution_flops(s: Settings) -> float:
    """Of one update with DMC-GB's encoder. The dense layers add about 5%."""
    sides = (s.image_size - 1) // 2 - 2 * np.arange(11)
    forward = 2 * 9 * 32 * s.batch_size * sides**2 * np.array([3 * s.frame_stack, *[32] * 10])
    views = 2 if s.agent == "svea" else 1
    # Two passes for the target and one for the actor; a backward pass costs two forward ones.
    return float(forward.sum() * (2 + 1 / s.actor_every + 3 * views) - views * forward[0])


def updates() -> None:
    from experiments.torch_agent import Agent

    square = jax.numpy.ones((4096, 4096), compute_dtype("auto"))
    product = program(lambda x: x @ x)
    peak = 2 * 4096**3 / clock([lambda: product(square).block_until_ready()], 1.0)[0].median
    _heading(
        "Update, ms",
        "jaxgap",
        "Eager PyTorch",
        "Tuned PyTorch",
        f"Floor at {peak / 1e9:.0f} GFLOP/s",
    )
    for name in ("drq", "svea"):
        settings = resolve(agent=name, task=_TASK.value)
        ours, actions = workloads.updates(settings), jaxgap.make(_TASK.value).action_size
        peers = (Agent(settings, actions, tuned).two_updates for tuned in (False, True))
        took = clock([ours.run, *(_waiting(p, ours.units // 2) for p in peers)], _SECONDS.value, 5)
        _row(
            name,
            *(f"{1e3 * t.median / ours.units:.4g}" for t in took),
            1e3 * convolution_flops(settings) / peak,
        )


def small_updates() -> None:
    from experiments.torch_small import SensorAgent, Student

    _heading("Update under quick, ms", "jaxgap", "Tuned PyTorch", "Ratio")
    for name, kind in (("state-sac", SensorAgent), ("student", Student)):
        settings = resolve(agent=name, task=_TASK.value, preset="quick")
        ours = workloads.updates(settings)
        theirs = kind(settings, jaxgap.make(_TASK.value).action_size).two_updates
        took = clock([ours.run, _waiting(theirs, ours.units // 2)], _SECONDS.value, 5)
        own, other = (1e3 * t.median / ours.units for t in took)
        _row(name, own, other, other / own)


def augmentations() -> None:
    from experiments.torch_augment import peers

    pool, rows = jax.device_put(augment.procedural_images(126)), dict[str, list[Any]]()
    for batch in (128, 512):
        for name, (side, theirs) in peers(batch, np.asarray(pool)).items():
            images = jax.random.uniform(jax.random.key(0), (batch, side, side, 9))
            ours = program(lambda k, x, pool, name=name: augment.parse(name, outside=pool)(k, x))
            inputs = [
                (jax.random.key(1), x, pool) for x in ((255 * images).astype("uint8"), images)
            ]
            works = [lambda x=x, ours=ours: ours(*x).block_until_ready() for x in inputs]
            took = clock([*works, _waiting(theirs)], _SECONDS.value / 10)
            rows.setdefault(name, []).extend(1e3 * t.median for t in took)
    kinds = "uint8", "float32", "Peer"
    _heading("Augmentation, ms", *(f"{kind}, {batch}" for batch in (128, 512) for kind in kinds))
    for name, cells in rows.items():
        _row(f"`{name}`", *cells)


def _until_first_update(folder: Path, env: dict[str, str]) -> float:
    def updates_logged() -> int:
        log = folder / "metrics.jsonl"
        return log.read_text().count("critic_loss") if log.exists() else 0

    words = (
        "train",
        f"--task={_TASK.value}",
        "--agent=drq",
        f"--out={folder}",
        "--set=log_every_steps=1",
    )
    before, began = updates_logged(), time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "jaxgap", *words], env=env, stderr=subprocess.DEVNULL
    ) as process:
        while updates_logged() <= before:
            if process.poll() is not None:
                raise RuntimeError(f"jaxgap train ended with status {process.returncode}.")
            time.sleep(0.02)
        took = time.perf_counter() - began
        process.terminate()
    return took


def commands() -> None:
    _heading("Command", "Seconds")
    for words in (["--help"], ["list", "agents"]):
        command = [sys.executable, "-m", "jaxgap", *words]
        (took,) = clock([lambda c=command: subprocess.run(c, capture_output=True, check=True)], 0)
        _row(" ".join(words), took.median)
    with tempfile.TemporaryDirectory() as scratch:
        env = dict(os.environ, XDG_CACHE_HOME=f"{scratch}/cache")
        for what, run in (("empty cache", "a"), ("repeated", "a"), ("new folder, full cache", "b")):
            _row(f"train to its first update: {what}", _until_first_update(Path(scratch, run), env))


def main(argv: list[str]) -> None:
    parts = {part.__name__: part for part in (updates, small_updates, augmentations, commands)}
    if unknown := set(_PARTS.value) - set(parts):
        sys.exit(f"Unknown part {unknown.pop()!r}. Choose from: {', '.join(parts)}.")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The peers share the GPU.
    cache_programs_on_disk()
    reuse_freed_memory()
    print(f"{_TASK.value} on {machine()}")
    for part in _PARTS.value:
        parts[part]()


if __name__ == "__main__":
    app.run(main)
