"""Independent pieces of work on threads of their own. Compiled programs release the GIL."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor

_own = threading.local()


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def stop_if_abandoned() -> None:
    """Long work calls this often, so that Ctrl-C or another piece's error ends it soon."""
    if (abandoned := getattr(_own, "abandoned", None)) and abandoned.is_set():
        raise CancelledError


def side_by_side(works: Sequence[Callable[[], None]], at_a_time: int) -> None:
    """Does all `works`, and raises the error of the first that has one."""
    if min(at_a_time, len(works)) < 2:
        for work in works:
            work()
        return
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(at_a_time, "jaxgap", setattr, (_own, "abandoned", abandoned))
    try:
        for future in [pool.submit(work) for work in works]:
            future.result()
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)
