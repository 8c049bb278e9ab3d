"""Hands batches to Dask's workers, and finds the item at fault when one of them dies."""

import math
import threading
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

from distributed import Future, KilledWorker, get_worker
from distributed.protocol import pickle

from lstmr.manifests.errors import LstmrError
from lstmr.pipeline.collector import uncollected
from lstmr.pipeline.execution.cluster import SCHEDULER_GONE, Pool
from lstmr.pipeline.execution.tasks import Row, Task, run_task
from lstmr.pipeline.store.shard import SHARD_SIZE

SLOW_TASK_IMAGES = 16
MOST_DEATHS_IN_A_ROW = 20
TRIES_ALONE = 2
T, R = TypeVar("T"), TypeVar("R")


@dataclass
class Finished(Generic[T, R]):
    items: list[T]
    result: R | None = None
    died: bool = False  # Then `items` is the one item that kills its worker, and there is no result.


def worker_threads() -> int:
    """Inside a function that runs on a worker: how many threads it may use."""
    return get_worker().state.nthreads


def _run_rows(task: Task, rows: list[Row]) -> dict[int, str]:
    return run_task(replace(task, rows=rows), worker_threads())


def _call_pickled(call: bytes) -> Any:
    with uncollected():
        function, arguments = pickle.loads(call)
    return function(*arguments)


class Runner:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._news = threading.Event()
        self._chosen: str | None = None
        pool.size()  # Starts or checks the workers before any work.

    def call(self, function: Callable[..., Any], *arguments: Any, gpu: bool = False) -> Any:
        """Run one function on one worker. Raises KilledWorker if that dies each time."""
        for _ in range(TRIES_ALONE - 1):
            with suppress(KilledWorker):
                return self._result(self._submit(function, *arguments, gpu=gpu))
        return self._result(self._submit(function, *arguments, gpu=gpu))

    def map(
        self,
        function: Callable[[list[T]], R],
        items: Sequence[T],
        *,
        title: str,
        largest: int,
        smallest: int = 1,
        gpu: bool = False,
        one_process: bool = False,
    ) -> Iterator[Finished[T, R]]:
        """Pass the items to `function` in batches, and yield each batch as it finishes, in any order.

        Batches shrink from `largest` to `smallest` towards the end, so that all workers finish together.
        An error in `function` is raised here. A worker with several threads may run several batches at
        once. With `gpu`, only workers that have one are used. `title` names the work in messages.
        """
        halves: deque[list[T]] = deque()  # Of batches whose worker died.
        running: dict[Future, list[T]] = {}
        suspects: list[T] = []
        start = deaths = 0
        while start < len(items) or halves or running:
            workers = 1 if one_process else max(1, self._pool.size(gpu))
            # Two per worker hide the round trip, and keep few items under suspicion when one dies.
            while (halves or start < len(items)) and len(running) < (1 if one_process else 2 * workers):
                if halves:
                    batch = halves.popleft()
                else:
                    size = min(largest, max(smallest, math.ceil((len(items) - start) / (4 * workers))))
                    batch, start = list(items[start : start + size]), start + size
                worker = self._favourite() if one_process else None
                running[self._submit(function, batch, gpu=gpu, worker=worker)] = batch
            self._wait()
            for future in [future for future in running if future.done()]:
                batch = running.pop(future)
                try:
                    result, deaths = self._result(future), 0
                except KilledWorker:
                    if (deaths := deaths + 1) > MOST_DEATHS_IN_A_ROW * workers:
                        raise LstmrError(
                            f"Workers keep dying in {title}, perhaps for want of memory. "
                            "Try fewer --workers; what is finished is kept."
                        ) from None
                    if len(batch) == 1:
                        suspects += batch
                    else:
                        halves.extendleft([batch[len(batch) // 2 :], batch[: len(batch) // 2]])
                else:
                    yield Finished(batch, result)
        for item in suspects:  # With nothing else running, a death is this item's doing.
            try:
                yield Finished([item], self.call(function, [item], gpu=gpu))
            except KilledWorker:
                yield Finished([item], died=True)

    def run(self, task: Task, advance: Callable[[int], None]) -> dict[int, str]:
        """Do all of a task's rows; returns the reason for each that failed."""
        stage, failed = task.phase[0], {}
        for batch in self.map(
            partial(_run_rows, replace(task, rows=[])),
            task.rows,
            title=f"the stage {stage.name}",
            largest=SLOW_TASK_IMAGES if stage.slow else SHARD_SIZE,
            smallest=1 if stage.slow else SHARD_SIZE,
            one_process=stage.one_process,
        ):
            if batch.died:
                (row,) = batch.items
                place = row.sample.item.path or row.sample.item.id
                failed[row.number] = f"{place} killed its worker in the stage {stage.name}"
            failed |= batch.result or {}
            advance(len(batch.items))
        return failed

    def _favourite(self) -> str | None:
        """The same worker for as long as it lives, so that only one loads a large model."""
        if self._chosen not in (present := self._pool.client.nthreads()):
            self._chosen = min(present, default=None)
        return self._chosen

    def _submit(
        self, function: Callable[..., Any], *arguments: Any, gpu: bool, worker: str | None = None
    ) -> Future:
        # As bytes, or Dask would search the rows for futures, and its scheduler would unpickle them too.
        with uncollected():
            call = pickle.dumps((function, arguments))
        with warnings.catch_warnings():  # FastText's corpus may be large, and is sent only once.
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self._pool.client.submit(
                _call_pickled,
                call,
                key=f"lstmr-{uuid.uuid4().hex}",
                workers=worker,
                allow_other_workers=bool(worker),
                resources=self._pool.gpu_resources() if gpu else None,
            )
        future.add_done_callback(lambda _: self._news.set())
        return future

    def _wait(self) -> None:
        self._pool.size()
        self._news.wait(1)  # A second at most, so that workers which come and go are noticed.
        self._news.clear()

    def _result(self, future: Future) -> Any:
        while not future.done():
            self._wait()
        try:
            return future.result()
        except CancelledError:
            raise LstmrError(SCHEDULER_GONE) from None
