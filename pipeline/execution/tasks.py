"""What a worker does: run one phase on a few images, and write the records itself."""

import resource
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from lstmr.manifests.errors import LstmrError
from lstmr.pipeline.collector import uncollected
from lstmr.pipeline.engines.devices import resolve_device
from lstmr.pipeline.stages.base import Sample, Stage
from lstmr.pipeline.stages.registry import Phase
from lstmr.pipeline.store.shard import PART, SHARD, SHARD_SIZE, Entry, Location, read_each, write_shard

FLUSH_SECONDS = 20  # With one image's time, the most that a kill loses.
GPU_BATCH = 8

_one_at_a_time = threading.Lock()  # Engines are not thread-safe; they use the worker's threads themselves.
_loaded: dict[tuple[str, str], Any] = {}


class Row(NamedTuple):
    number: int
    sample: Sample
    parents: dict[str, Location]
    keys: dict[str, str]  # By stage: the records to make.


@dataclass
class Task:
    phase: Phase
    folders: dict[str, Path]  # By stage.
    device: str
    rows: list[Row]


def run_task(task: Task, threads: int) -> dict[int, str]:
    """Returns the reason for each row that failed. Errors of the machine, such as a full disk, are raised."""
    slow = task.phase[0].slow
    with _one_at_a_time, nullcontext() if slow else uncollected():
        device = resolve_device(task.device) if task.phase[0].uses_gpu else "cpu"
        _load(task, device, threads)
        step = SHARD_SIZE if not slow else GPU_BATCH if device == "cuda" else 1
        failed: dict[int, str] = {}
        pending: dict[str, list[Entry]] = defaultdict(list)
        flushed = time.monotonic()
        for start in range(0, len(task.rows), step):
            # Copies, so that pixels and parents are let go after each batch.
            rows = _with_parents(task.rows[start : start + step])
            for stage in task.phase:
                wanted = [row for row in rows if stage.name in row.keys and row.number not in failed]
                pending[stage.name] += _compute(stage, wanted, failed) if wanted else []
            if not slow or start + step >= len(task.rows) or time.monotonic() - flushed > FLUSH_SECONDS:
                for name, entries in pending.items():
                    if entries:
                        write_shard(task.folders[name], entries, PART if slow else SHARD)
                pending.clear()
                flushed = time.monotonic()
        return failed


def _load(task: Task, device: str, threads: int) -> None:
    """Keep one model per process, for as long as tasks ask for it."""
    first, key = task.phase[0], (task.phase[0].model_key, device)
    if first.model is None:
        return
    if key not in _loaded:
        _loaded.clear()
        first.load(device, threads)
        _loaded[key] = first.model
    for stage in task.phase:
        stage.model = _loaded[key]


def unload() -> None:
    _loaded.clear()


def _with_parents(rows: Sequence[Row]) -> list[Row]:
    samples = [Sample(s.item, s.size, s.ocr_records, image=s.image) for _, s, _, _ in rows]
    for name in {name for row in rows for name in row.parents}:
        records = read_each(row.parents[name] for row in rows if name in row.parents)
        for sample, row in zip(samples, rows, strict=True):
            if name in row.parents:
                sample.records[name] = next(records)
    return [Row(row.number, sample, row.parents, row.keys) for sample, row in zip(samples, rows, strict=True)]


def _compute(stage: Stage, rows: Sequence[Row], failed: dict[int, str]) -> list[Entry]:
    started = _processor_seconds()
    try:
        records = stage.compute([row.sample for row in rows])
    except Exception as error:  # Whatever an engine raises must cost only the image that caused it.
        if len(rows) > 1:
            return [entry for row in rows for entry in _compute(stage, [row], failed)]
        item = rows[0].sample.item
        cause = str(error) if isinstance(error, LstmrError) else f"{type(error).__name__}: {error}"
        failed[rows[0].number] = (
            cause if not item.path or item.path in cause else f"{item.path}, {stage.name}: {cause}"
        )
        return []
    seconds = (_processor_seconds() - started) / len(rows)
    return [Entry(row.keys[stage.name], record, seconds) for row, record in zip(rows, records, strict=True)]


def _processor_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)  # Some engines are programs.
    return time.process_time() + children.ru_utime + children.ru_stime
