"""Using the other cores: loading ahead, and predicting while the caller reads and writes."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import TypeVar

from mmhoi.errors import InputError
from mmhoi.hardware import usable_threads
from mmhoi.inference.backend import Backend
from mmhoi.perception.interfaces import EncodesBoxes

Job = TypeVar("Job")
Result = TypeVar("Result")

MAX_WORKERS = 4  # Each holds an image and its feature maps, and they share one interpreter.
JOBS_AHEAD = 4  # For each worker, so that the others go on while one is busy with a crowd.


def on_all_cores(
    function: Callable[[Job], Result], jobs: Iterable[Job], count: int, backend: Backend
) -> Iterator[Result]:
    """Map a function that runs a model over ``count`` jobs.

    Cores get more done on a job each than together on one.
    """
    threads = usable_threads()
    workers = min(threads, MAX_WORKERS, count) if backend.divides_threads else 1
    if workers <= 1:
        return map(function, jobs)
    return map_ahead(function, jobs, workers, partial(backend.use_threads, threads // workers))


def load_ahead(backend: Backend) -> None:
    """Load the encoder on another core, while this one loads the detector."""

    def load(encoder: EncodesBoxes) -> None:
        backend.use_threads(1)
        with suppress(InputError):  # Its first use raises that again.
            encoder.load()

    encoder = backend.perception.encoder
    if encoder is not None and usable_threads() > 1:
        Thread(target=load, args=[encoder]).start()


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
            if len(pending) > JOBS_AHEAD * workers:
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
