"""Hands tasks to Dask's workers, and finds the image at fault when one of them dies."""

import math
import threading
import uuid
import warnings
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from typing import Any

from distributed import Future, KilledWorker, get_worker
from distributed.protocol import pickle

from lstmr.manifests.errors import LstmrError
from lstmr.pipeline.collector import uncollected
from lstmr.pipeline.execution.cluster import Pool
from lstmr.pipeline.execution.tasks import Row, Task, run_task
from lstmr.pipeline.store.shard import SHARD_SIZE

SLOW_TASK_IMAGES = 16
MOST_DEATHS_IN_A_ROW = 20
TRIES_ALONE = 2


def _on_worker(task: Task) -> dict[int, str]:
    return run_task(task, get_worker().state.nthreads)


def _call_pickled(call: bytes) -> Any:
    with uncollected():
        function, arguments = pickle.loads(call)
    return function(*arguments)


def _chunks(rows: list[Row], slow: bool, workers: int) -> deque[list[Row]]:
    """Slow tasks shrink towards the end, so that all workers finish together, also on a small data set."""
    chunks: deque[list[Row]] = deque()
    start = 0
    while left := len(rows) - start:
        size = min(SLOW_TASK_IMAGES, math.ceil(left / (4 * workers))) if slow else min(SHARD_SIZE, left)
        chunks.append(rows[start : start + size])
        start += size
    return chunks


class Runner:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._news = threading.Event()
        self._chosen: str | None = None
        pool.size()  # Starts or checks the workers before any work.

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run one function on one worker. Raises KilledWorker if that dies each time."""
        for _ in range(TRIES_ALONE - 1):
            with suppress(KilledWorker):
                return self._result(self._submit(function, *arguments))
        return self._result(self._submit(function, *arguments))

    def run(self, task: Task, advance: Callable[[int], None]) -> dict[int, str]:
        """Do all of a task's rows; returns the reason for each that failed."""
        workers, one_process = max(1, self._pool.size()), task.phase[0].one_process
        queue = _chunks(task.rows, task.phase[0].slow, workers)
        running: dict[Future, list[Row]] = {}
        failed: dict[int, str] = {}
        suspects: list[Row] = []
        deaths = 0
        while queue or running:
            # Two per worker hide the round trip, and keep few images under suspicion when one dies.
            room = 2 * self._pool.size()
            while queue and len(running) < (1 if one_process else room):
                rows = queue.popleft()
                worker = self._favourite() if one_process else None
                running[self._submit(_on_worker, replace(task, rows=rows), worker=worker)] = rows
            self._wait()
            for future in [future for future in running if future.done()]:
                rows = running.pop(future)
                try:
                    failed |= self._result(future)
                    advance(len(rows))
                    deaths = 0
                except KilledWorker:
                    deaths += 1
                    if deaths > MOST_DEATHS_IN_A_ROW * workers:
                        raise LstmrError(
                            f"Workers keep dying in the stage {task.phase[0].name}, perhaps for want of "
                            "memory. Try fewer --workers; what is finished is kept."
                        ) from None
                    if len(rows) == 1:
                        suspects += rows
                    else:
                        queue.extendleft([rows[len(rows) // 2 :], rows[: len(rows) // 2]])
        for row in suspects:  # With nothing else running, a death is this image's doing.
            try:
                failed |= self.call(_on_worker, replace(task, rows=[row]))
            except KilledWorker:
                place = row.sample.item.path or row.sample.item.id
                failed[row.number] = f"{place} killed its worker in the stage {task.phase[0].name}"
            advance(1)
        return failed

    def _favourite(self) -> str | None:
        """The same worker for as long as it lives, so that only one loads a large model."""
        if self._chosen not in (present := self._pool.client.nthreads()):
            self._chosen = min(present, default=None)
        return self._chosen

    def _submit(self, function: Callable[..., Any], *arguments: Any, worker: str | None = None) -> Future:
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
            )
        future.add_done_callback(lambda _: self._news.set())
        return future

    def _wait(self) -> None:
        self._news.wait(1)  # A second at most, so that workers which come and go are noticed.
        self._news.clear()

    def _result(self, future: Future) -> Any:
        while not future.done():
            self._pool.size()
            self._wait()
        try:
            return future.result()
        except CancelledError:
            raise LstmrError("The Dask scheduler has gone. Run again; what is finished is kept.") from None
