"""How long a piece of work takes."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Clocked(NamedTuple):
    """Seconds for the first call, which compiles, and the median of the later ones."""

    first: float
    median: float


def clock(works: Sequence[Callable[[], Any]], seconds: float, rounds: int = 3) -> list[Clocked]:
    """Calls the `works` in turn, so that a busy spell slows them alike. Each waits for its result.

    It stops after at least `rounds` rounds and `seconds` seconds, not counting the first round.
    """

    def timed(work: Callable[[], Any]) -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    first, later = list(map(timed, works)), list[list[float]]()
    deadline = time.perf_counter() + seconds
    while len(later) < rounds or time.perf_counter() < deadline:
        later.append(list(map(timed, works)))
    medians = map(statistics.median, zip(*later, strict=True))
    return list(map(Clocked, first, medians))
