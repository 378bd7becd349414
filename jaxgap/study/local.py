"""A study's runs in this process, one after another."""

import functools
from collections.abc import Mapping
from concurrent.futures import Future

from jaxgap.core import threads
from jaxgap.core.runtime import on_cpu
from jaxgap.study import run as runs
from jaxgap.study.orders import LOCK_SECONDS, Finished, attempt


def in_turn(
    plans: Mapping[str, runs.Plan],
    progress: bool,
    drawn: Mapping[str, dict | None],
    finished: Finished,
) -> None:
    """Carries out each plan. `drawn` is where each run remembers its figures, if anywhere.

    Neither training nor measuring keeps several cores busy, so on a CPU a run is measured while
    the next one trains.
    """

    def execute(name: str, shown: bool) -> None:
        work = functools.partial(runs.execute, plans[name], shown, drawn[name], LOCK_SECONDS)
        finished(name, attempt(work))

    training = [name for name, planned in plans.items() if planned.trains and not planned.teaches]
    overlapped = training[:-1] if on_cpu() and threads.cores() > 1 else []
    measuring: list[Future[None]] = []
    with threads.pool(1) as background:
        for name, planned in plans.items():
            failure = attempt(functools.partial(runs.train_ahead, planned, progress, LOCK_SECONDS))
            while measuring:
                measuring.pop().result()
            if failure:
                finished(name, failure)
            elif name in overlapped and not planned.trains:
                measuring.append(background.submit(execute, name, False))
            else:
                execute(name, progress)
        while measuring:
            measuring.pop().result()
