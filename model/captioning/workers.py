"""Captioning on Dask's workers, each of which loads the run once."""

import logging
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from distributed import get_worker

from lstmr.manifests.errors import InputError, LstmrError
from lstmr.model.captioning.photos import Photo
from lstmr.model.captioning.request import Batch, InProcess, Loaded, Outcomes, Request
from lstmr.model.captioning.results import Caption, Outcome
from lstmr.pipeline.execution.cluster import Pool
from lstmr.pipeline.execution.extract import as_typed
from lstmr.pipeline.execution.runner import Runner, worker_threads
from lstmr.pipeline.readers.folders import Listed
from lstmr.pipeline.readers.sources.stores import absolute

log = logging.getLogger(__name__)
_loading = threading.Lock()
_loaded: dict[str, InProcess] = {}  # By job, since a run may be trained further between two of them.


class OnWorkers:
    def __init__(self, request: Request, pool: Pool, is_remote: bool) -> None:
        self._request = _anchored(request) if is_remote else request
        self._job, self._is_remote = f"lstmr-{uuid.uuid4().hex}", is_remote
        self._gpu = request.device == "cuda"
        self._map = partial(Runner(pool).map, title="captioning", largest=1, gpu=self._gpu)
        self._heard: set[str] = set()
        pool.client.subscribe_topic(self._job, self._repeat)
        # A task for each worker, so that they load at the same time.
        tasks = range(max(1, pool.size(self._gpu)))
        answers = [each.result for each in self._map(partial(_describe, self._job, self._request), tasks)]
        if not (loaded := next(filter(None, answers), None)):
            raise LstmrError(
                "Workers die as they load the run, perhaps for want of memory. Try fewer --workers."
            )
        self.loaded: Loaded = loaded

    def _repeat(self, event: tuple[float, Sequence[Any]]) -> None:
        level, message = event[1]
        if message not in self._heard:
            self._heard.add(message)
            log.log(level, message)

    def caption(self, batches: Sequence[Batch]) -> Iterator[Outcomes]:
        """A whole batch is one item of the runner, so that a worker's death does not change its captions."""
        start = Path.cwd() if self._is_remote else None
        function = partial(_caption, self._job, self._request, self.loaded.identity, start)
        singly: list[Batch] = []
        for finished in self._map(function, batches):
            (batch,) = finished.items
            if finished.result:
                yield list(zip(batch, finished.result, strict=True))
            elif len(batch) > 1:
                singly += [[photo] for photo in batch]
            else:
                yield [(batch[0], InputError(f"{batch[0].name} killed its worker."))]
        yield from self.caption(singly) if singly else ()


def _anchored(request: Request) -> Request:
    """Its paths for a worker that has another current folder."""
    preset, _, model = request.run.partition(":")
    if Path(request.run, "run.json").exists():
        request = request._replace(run=str(Path(request.run).absolute()))
    elif model and Path(model).expanduser().is_dir():
        request = request._replace(run=f"{preset}:{Path(model).expanduser().absolute()}")
    return request._replace(ocr=tuple(str(as_typed(each)) for each in request.ocr))


def _describe(job: str, request: Request, _tasks: list[int]) -> Loaded:
    return _load(job, request).loaded


def _caption(
    job: str, request: Request, identity: str, start: Path | None, batches: list[Batch]
) -> list[Outcome]:
    captioning, (batch,) = _load(job, request), batches
    if captioning.loaded.identity != identity:
        raise LstmrError(f"{request.run} has changed meanwhile, or is not the same on every worker.")
    found = [_from(start, photo) for photo in batch] if start else batch
    return [
        replace(outcome, image=photo.name, _photo=photo) if isinstance(outcome, Caption) else outcome
        for photo, (_, outcome) in zip(batch, next(captioning.caption([found])), strict=True)
    ]


def _from(start: Path, photo: Photo) -> Photo:
    assert isinstance(photo.content, Listed)
    return photo._replace(content=photo.content._replace(path=absolute(start, photo.content.path)))


def _load(job: str, request: Request) -> InProcess:
    with _loading:
        if job not in _loaded:
            _loaded.clear()
            with _log_sent_to(job):
                _loaded[job] = InProcess(request, worker_threads())
        return _loaded[job]


@contextmanager
def _log_sent_to(topic: str) -> Iterator[None]:
    """Loading may download or convert for minutes, or warn of an unfinished run."""
    worker, logger = get_worker(), logging.getLogger("lstmr")

    class Sender(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.name != log.name:  # A worker may share its process with the client.
                worker.log_event(topic, (record.levelno, record.getMessage()))

    logger.setLevel(logging.INFO)
    logger.addHandler(sender := Sender())
    try:
        yield
    finally:
        logger.removeHandler(sender)
