"""Sharing the cores among requests.

A request that finds the service idle gets every core, as a call from Python does. Those that come
while it is busy share the cores, as the images of a folder do, since that gets more done.
"""

import asyncio
import math
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from mmhoi.hardware import usable_threads
from mmhoi.inference.workers import MAX_WORKERS

Job = TypeVar("Job")
Result = TypeVar("Result")

MAX_BATCH = 4


class _Waiting(NamedTuple):
    job: object
    kind: Hashable
    result: asyncio.Future


class Workers(Generic[Job, Result]):
    """Runs jobs in threads, in the order of their coming. Only the event loop calls it.

    Args:
        work: Returns the results of a batch of jobs.
        use_threads: Limits the cores that the calling thread computes on.
    """

    def __init__(
        self, work: Callable[[Sequence[Job]], Sequence[Result]], use_threads: Callable[[int], None]
    ) -> None:
        threads = usable_threads()
        self.count = min(threads, MAX_WORKERS)
        self._work = work
        self._free = self.count
        self._queue: list[_Waiting] = []
        self._alone = ThreadPoolExecutor(1)
        set_up = partial(use_threads, threads // self.count)
        self._together = ThreadPoolExecutor(self.count, initializer=set_up)

    def submit(self, job: Job, kind: Hashable) -> "asyncio.Future[Result]":
        """Return the job's result to come. Cancel that, and a job that still waits is dropped.

        Args:
            kind: Jobs of one kind that wait together share a batch.
        """
        waiting = _Waiting(job, kind, asyncio.get_running_loop().create_future())
        if self._free == self.count:
            self._start([waiting], self._alone, self.count)
        else:
            self._queue.append(waiting)
            self._start_waiting()
        return waiting.result

    def _start_waiting(self) -> None:
        self._queue = [one for one in self._queue if not one.result.cancelled()]
        while self._free and self._queue:
            own_share = min(math.ceil(len(self._queue) / self.count), MAX_BATCH)
            batch = [one for one in self._queue if one.kind == self._queue[0].kind][:own_share]
            started = {one.result for one in batch}
            self._queue = [one for one in self._queue if one.result not in started]
            self._start(batch, self._together, 1)

    def _start(self, batch: list[_Waiting], pool: ThreadPoolExecutor, workers: int) -> None:
        def finish(running: "asyncio.Future[list[Result | Exception]]") -> None:
            self._free += workers
            for one, outcome in zip(batch, running.result(), strict=True):
                if one.result.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    one.result.set_exception(outcome)
                else:
                    one.result.set_result(outcome)
            self._start_waiting()

        self._free -= workers
        running = asyncio.wrap_future(pool.submit(self._outcomes, [one.job for one in batch]))
        running.add_done_callback(finish)

    def _outcomes(self, jobs: list) -> list[Result | Exception]:
        """One job's error must not fail the others, so after an error each runs alone."""
        try:
            return list(self._work(jobs))
        except Exception as error:
            if len(jobs) == 1:
                return [error]
        return [outcome for job in jobs for outcome in self._outcomes([job])]
