"""Independent pieces of work on threads of their own. Compiled programs release the GIL."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor

_own = threading.local()


class Abandoned(BaseException):
    """Ends work whose result nobody waits for."""


def cores() -> int:
    """How many this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def stop_if_abandoned() -> None:
    """Long work calls this often, so that Ctrl-C or another piece's error ends it soon."""
    if any(event.is_set() for event in getattr(_own, "abandoned", ())):
        raise Abandoned


@contextlib.contextmanager
def pool(size: int) -> Iterator[Executor]:
    """Threads whose unfinished work is abandoned on leaving, or when this thread's is."""
    abandoned = threading.Event()
    events = *getattr(_own, "abandoned", ()), abandoned
    executor = ThreadPoolExecutor(size, "jaxgap", setattr, (_own, "abandoned", events))
    try:
        yield executor
    finally:
        abandoned.set()
        executor.shutdown(cancel_futures=True)


def side_by_side(works: Sequence[Callable[[], None]], at_a_time: int) -> None:
    """Does all `works`, and raises the error of the first that has one."""
    if min(at_a_time, len(works)) < 2:
        for work in works:
            work()
        return
    with pool(at_a_time) as executor:
        for future in [executor.submit(work) for work in works]:
            future.result()
