"""Says what is being waited for when tasks do not finish, and notices workers that Dask has paused."""

import logging
import math
import time
from collections.abc import Collection
from typing import Any

from lstmr.manifests.errors import LstmrError, counted
from lstmr.pipeline.execution.cluster import GPU, GPU_WORKER, WORKER_BYTES, Pool, describe_workers

log = logging.getLogger(__name__)
LOOK_SECONDS = 10
QUIET_SECONDS = 45  # Without a finished task, before that is mentioned. The wait then doubles.
PAUSED_SECONDS = 60  # With every worker paused, before the command gives up.
PAUSE_SHARE = 0.8  # Dask's default: past this share of its memory limit, a worker starts no task.
WORKERS_NAMED = 3
Workers = dict[str, dict[str, Any]]


class Watch:
    def __init__(self, pool: Pool, title: str, gpu: bool) -> None:
        self._pool, self._title, self._gpu = pool, title, gpu
        self._looked = self._able = time.monotonic()
        self._before: Workers = {}
        self._mentioned: set[str] = set()
        self.progressed()

    def progressed(self) -> None:
        self._progressed, self._patience = time.monotonic(), QUIET_SECONDS

    def stuck(self, keys: Collection[str]) -> set[str]:
        """Those of these tasks that must be submitted again, since Dask leaves them with a paused worker."""
        now = time.monotonic()
        if now - self._looked < LOOK_SECONDS:
            return set()
        workers = describe_workers(self._pool.client)
        if self._gpu and self._pool.gpu_resources():
            workers = {address: each for address, each in workers.items() if each["resources"].get(GPU)}
        # At two looks in a row, as a pause may be over at once.
        paused = [
            name for name in workers if _is_paused(workers[name]) and _is_paused(self._before.get(name))
        ]
        for address in sorted(set(paused) - self._mentioned):
            self._mentioned.add(address)
            log.warning(_why_paused(address, workers[address]))
        all_paused = bool(workers) and len(paused) == len(workers)
        if not all_paused:
            self._able = now
        elif now - self._able > PAUSED_SECONDS:
            raise LstmrError(
                f"No worker is left for {self._title}. {_why_paused(paused[0], workers[paused[0]])} "
                "What is finished is kept."
            )
        holding = {
            address: own
            for address, held in self._pool.client.processing().items()
            if address in workers and (own := set(held).intersection(keys))
        }
        if not all_paused and (quiet := now - self._progressed) > self._patience:
            log.info(
                f"No task of {self._title} has finished for {quiet:.0f} s. {self._awaited(workers, holding)}"
            )
            self._patience *= 2
        self._looked, self._before = now, workers
        return set() if all_paused else {key for address in paused for key in holding.get(address, ())}

    def _awaited(self, workers: Workers, holding: dict[str, set[str]]) -> str:
        if not workers:
            return f"Waiting for {GPU_WORKER if self._gpu else 'a worker'} to join."
        if not holding:
            return f"Waiting for the scheduler to give them to one of {counted(len(workers), 'worker')}."
        states = []
        for address in sorted(holding)[:WORKERS_NAMED]:
            worker = workers[address]
            if worker["last_seen"] == self._before.get(address, {}).get("last_seen"):
                states.append(f"{address}, which has stopped reporting to the scheduler")
            else:
                metrics = worker["metrics"]
                states.append(f"{address} ({metrics['cpu']:.0f}% CPU, {_gigabytes(metrics['memory'])})")
        more = f"; and {len(holding) - WORKERS_NAMED} more" if len(holding) > WORKERS_NAMED else ""
        return f"Waiting for {'; '.join(states)}{more}."


def _is_paused(worker: dict[str, Any] | None) -> bool:
    """And idle, since a paused worker finishes the task in hand."""
    if not worker or worker["status"] != "paused":
        return False
    return not worker["metrics"].get("task_counts", {}).get("executing")


def _why_paused(address: str, worker: dict[str, Any]) -> str:
    used = worker["metrics"]["memory"]
    needed = max(WORKER_BYTES, math.ceil(used / PAUSE_SHARE / 1e9) * 1e9)
    return (
        f"Dask has paused the worker {address}, which uses {_gigabytes(used)} and has a memory limit of "
        f"{_gigabytes(worker['memory_limit'] or 0)}. It needs {_gigabytes(needed)}: raise its "
        "--memory-limit, or start fewer workers per machine."
    )


def _gigabytes(size: float) -> str:
    return f"{round(size / 1e9, 2):g} GB"
