"""A study's runs as tasks on a Ray cluster. Ray places them, and repeats those of lost nodes."""

import contextlib
import logging
import signal
import socket
import urllib.parse
from collections.abc import Iterator, Sequence
from typing import Any

from jaxgap.core import signals
from jaxgap.core.errors import JaxgapError, optional
from jaxgap.study.orders import ATTEMPTS, Finished, Order

_CONNECT_SECONDS, _SAVE_SECONDS = 10, 120


def _knock(address: str) -> None:
    """Ray itself tries a wrong address for many minutes."""
    parts = urllib.parse.urlsplit(address if "://" in address else f"//{address}")
    if not (parts.hostname and parts.port):
        raise ValueError("write HOST:PORT, ray://HOST:PORT or auto")
    socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    """The module `ray`, connected. With `auto`, a connection that the caller has made serves."""
    ray = optional("ray", "ray", "A cluster")
    if ray.is_initialized():
        if address != "auto":
            raise JaxgapError("This process is connected to Ray already. Pass cluster='auto'.")
        yield ray
        return
    try:
        if address != "auto":
            _knock(address)
        ray.init(address, logging_level=logging.ERROR)
    except (OSError, ValueError) as error:
        raise JaxgapError(
            f"No Ray cluster answers at {address} ({error}). Start one with ray start --head."
        ) from None
    try:
        yield ray
    finally:
        ray.shutdown()


def _carry_out(order: Order) -> str | None:
    # A node that a script started in the background ignores Ctrl-C, and so Ray's cancellation.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return order.carry_out()


def spread(ray: Any, orders: Sequence[Order], count: int | None, finished: Finished) -> None:
    """Each run takes a GPU if the cluster has any, else a CPU. At most `count` run at a time."""
    gpus = int(ray.cluster_resources().get("GPU", 0) > 0)
    task = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=ATTEMPTS - 1)(_carry_out)
    waiting, running = list(reversed(orders)), dict[Any, str]()
    with signals.deferred() as caught:
        try:
            while (waiting or running) and not caught:
                while waiting and len(running) < (count or len(orders)):
                    order = waiting.pop()
                    running[task.options(name=order.name).remote(order)] = order.name
                for ready in ray.wait(list(running), timeout=0.2)[0]:
                    try:
                        failure = ray.get(ready)
                    except ray.exceptions.RayError as error:
                        failure = f"{type(error).__name__}: {str(error).strip()[-500:]}"
                    finished(running.pop(ready), failure)
        finally:
            for pending in reversed(running):  # It reaches a run as Ctrl-C, so that it saves.
                ray.cancel(pending)
            if running:
                ray.wait(list(running), num_returns=len(running), timeout=_SAVE_SECONDS)
