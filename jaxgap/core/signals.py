"""Ctrl-C and SIGTERM, held back until the work is saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def deferred() -> Iterator[list[int]]:
    """Collects the two signals, and raises the first on leaving.

    A second Ctrl-C acts at once. A second SIGTERM does not, since schedulers often send two.
    """
    caught: list[int] = []
    in_main = threading.current_thread() is threading.main_thread()

    def catch(number: int, frame: Any) -> None:
        caught.append(number)
        if number == signal.SIGINT:
            signal.signal(number, before[number])

    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    before: dict[int, Any] = {
        n: signal.signal(n, catch) for n in numbers if signal.getsignal(n) != signal.SIG_IGN
    }
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])
        # Its handler returned, or it is blocked, as in Ray's workers. The work is still unfinished.
        raise KeyboardInterrupt
