"""Running independent jobs on all cores."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from time import monotonic
from typing import TypeVar

Result = TypeVar("Result")

_SECONDS_ALONE = 2.0


def run_jobs(jobs: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """The results in order. Workers take a second to start, so only long work gets them."""
    from joblib import Parallel, delayed, effective_n_jobs

    waiting, began = iter(jobs), monotonic()
    for job in waiting:
        yield job()
        if monotonic() - began > _SECONDS_ALONE:
            break
    # In lots, so that a stream of jobs is never all in memory, and is read, and fails, in this thread.
    while lot := list(islice(waiting, 32 * effective_n_jobs(-1))):
        yield from Parallel(n_jobs=-1, return_as="generator")(delayed(job)() for job in lot)
