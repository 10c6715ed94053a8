"""Predicting several batches at once, while the caller reads and writes others."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def map_ahead(
    function: Callable[[Job], Result],
    jobs: Iterable[Job],
    workers: int,
    set_up: Callable[[], None],
) -> Generator[Result, None, None]:
    """Yield what `map` would, and raise where it would, but work ahead in threads.

    Args:
        set_up: Called first in each thread.
    """
    pool = ThreadPoolExecutor(workers, initializer=set_up)
    pending: deque[Future[Result]] = deque()
    try:
        for future in _submitted(pool, function, jobs):
            pending.append(future)
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # After a stop, the files are closed first.


def _submitted(
    pool: ThreadPoolExecutor, function: Callable[[Job], Result], jobs: Iterable[Job]
) -> Generator[Future[Result], None, None]:
    """An error in making a job waits for the results before it."""
    try:
        for job in jobs:
            yield pool.submit(function, job)
    except Exception as error:
        failed: Future[Result] = Future()
        failed.set_exception(error)
        yield failed
