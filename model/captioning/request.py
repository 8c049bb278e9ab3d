"""What a call of `caption` asks for, and a run that is loaded to answer it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from lstmr.model.captioning.batches import BatchCaptioner
from lstmr.model.captioning.photos import Photo
from lstmr.model.captioning.results import Outcome

Batch = Sequence[Photo]
Outcomes = list[tuple[Photo, Outcome]]


class Request(NamedTuple):
    run: str
    device: str = "auto"
    ocr: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    as_scored: bool = False


class Loaded(NamedTuple):
    """What the process that hands out the work must know of the run."""

    identity: str
    ocr_files: dict[str, Path]


class Captioning(Protocol):
    loaded: Loaded

    def caption(self, batches: Sequence[Batch]) -> Iterable[Outcomes]:
        """Each batch as it finishes, in any order."""


class InProcess:
    def __init__(self, request: Request, threads: int | None = None) -> None:
        self._request = request
        self._captioner = captioner = BatchCaptioner(request.run, request.device, request.ocr, threads)
        captioner.check_labels(request.labels)
        self.loaded = Loaded(captioner.run.identity, captioner.extractor.ocr_files)

    def caption(self, batches: Sequence[Batch]) -> Iterator[Outcomes]:
        for batch in batches:
            outcomes = self._captioner.caption(batch, self._request.labels, self._request.as_scored)
            yield list(zip(batch, outcomes, strict=True))
