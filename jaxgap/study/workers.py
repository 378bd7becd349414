"""A study's runs in processes of their own on this machine, spread over its GPUs."""

import collections
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax

from jaxgap.core import signals
from jaxgap.study.orders import ATTEMPTS, Finished, Order

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def local_gpus() -> list[str]:
    """The GPUs that JAX sees, as CUDA names them. Call it before anything else uses JAX."""
    # This process only plans, and must leave the GPUs' memory to its workers.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if jax.default_backend() != "gpu":
        return []
    names = os.environ.get(_VISIBLE, "").replace(",", " ").split()
    ids = [device.local_hardware_id for device in jax.local_devices()]
    return [names[i] if names else str(i) for i in ids]


class _Running(NamedTuple):
    process: subprocess.Popen[bytes]
    order: Order
    attempt: int
    mailbox: Path


def _start(order: Order, attempt: int, gpu: str | None, mailbox: Path) -> _Running:
    """The worker has a session of its own, so that Ctrl-C reaches it only through its input."""
    mailbox.write_bytes(pickle.dumps(order))
    own = {"PYTHONPATH": os.pathsep.join(sys.path)} | ({} if gpu is None else {_VISIBLE: gpu})
    command = [sys.executable, "-m", __name__, str(mailbox)]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, env=os.environ | own, start_new_session=True
    )
    return _Running(process, order, attempt, mailbox)


def _stop(running: Sequence[_Running]) -> None:
    for worker in running:
        assert worker.process.stdin
        worker.process.stdin.close()
    for worker in running:
        worker.process.wait()


def spread(orders: Sequence[Order], count: int, gpus: Sequence[str], finished: Finished) -> None:
    """Carries out `count` orders at a time. The slots take the GPUs in turn."""
    waiting, slots = collections.deque((order, 1) for order in orders), dict[int, _Running]()
    with signals.deferred() as caught, tempfile.TemporaryDirectory() as scratch:
        try:
            while (waiting or slots) and not caught:
                for slot in range(count):
                    if slot not in slots and waiting:
                        gpu = gpus[slot % len(gpus)] if gpus else None
                        slots[slot] = _start(*waiting.popleft(), gpu, Path(scratch, str(slot)))
                time.sleep(0.1)
                for slot, worker in list(slots.items()):
                    if caught or (status := worker.process.poll()) is None:
                        continue
                    _stop([slots.pop(slot)])
                    if status == 0:
                        finished(worker.order.name, pickle.loads(worker.mailbox.read_bytes()))
                    elif worker.attempt < ATTEMPTS:
                        waiting.appendleft((worker.order, worker.attempt + 1))
                    else:
                        how = signal.strsignal(-status) if status < 0 else f"status {status}"
                        finished(worker.order.name, f"Its process died {ATTEMPTS} times ({how}).")
        finally:
            _stop(list(slots.values()))


def _work(mailbox: Path) -> None:
    """A worker saves and ends when its input closes, as it also does if the study is killed."""

    def watch() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
    mailbox.write_bytes(pickle.dumps(pickle.loads(mailbox.read_bytes()).carry_out()))


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
