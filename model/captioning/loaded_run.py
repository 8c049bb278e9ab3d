"""A run with its engines, loaded in this process."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lstmr.manifests.errors import InputError
from lstmr.model.captioning.photos import Photo
from lstmr.model.captioning.results import Outcome, describe
from lstmr.pipeline.execution.extract import Extractor
from lstmr.pipeline.execution.isolation import GPU_BATCH, failing_alone, one_at_a_time
from lstmr.pipeline.stages.base import Sample

log = logging.getLogger(__name__)
# A language model reads all its weights for each word, however many captions share that.
# More would gain little, and take a worker past 2.5 GB.
BATCH = 12


class Request(NamedTuple):
    run: str
    device: str = "auto"
    ocr: tuple[str, ...] = ()
    labels: tuple[str, ...] | None = None  # None leaves them to each call.
    as_scored: bool = False
    overrides: tuple[str, ...] = ()


class Facts(NamedTuple):
    """What the process that hands out the work must know of the run."""

    identity: str
    ocr_files: dict[str, Path]


class _Read(NamedTuple):
    photo: Photo
    sample: Sample
    digest: str


class LoadedRun:
    def __init__(self, request: Request, threads: int | None = None) -> None:
        import torch  # Not at the top: a process that only hands out the work does without it.

        from lstmr.model.run import Run

        if threads:
            torch.set_num_threads(threads)
        self.request = request
        self._run = run = Run.load(request.run, request.device, request.overrides)
        self._extractor = Extractor(run.folder, run.stages, run.device.type, request.ocr, threads)
        self.facts = Facts(run.identity, self._extractor.ocr_files)
        if request.labels is not None:
            self.check_labels(request.labels)

    def check_labels(self, labels: Sequence[str]) -> None:
        if self._extractor.takes_labels and not labels:
            log.warning(
                "This run was trained on class names and is given none (--label), so it sees no objects."
            )
        elif labels and not self._extractor.takes_labels:
            raise InputError("This run was not trained on class names, so it cannot use --label.")

    def caption(
        self, photos: Sequence[Photo], request: Request | None = None
    ) -> Iterator[tuple[Photo, Outcome]]:
        """`request` may have other labels and another form of writing than the one that it was loaded for."""
        for start in range(0, len(photos), BATCH):
            batch = photos[start : start + BATCH]
            with one_at_a_time:
                outcomes = self._caption_batch(batch, request or self.request)
            yield from zip(batch, outcomes, strict=True)

    def _caption_batch(self, photos: Sequence[Photo], request: Request) -> list[Outcome]:
        def extract(some: Sequence[Photo]) -> list[_Read]:
            read = []
            for photo in some:
                picture, digest = photo.read()
                sample = self._extractor.sample(
                    picture, photo.id, request.labels or (), photo.ocr_records or {}
                )
                read.append(_Read(photo, sample, digest))
            self._extractor.compute([each.sample for each in read])
            for each in read:  # A batch of phone photos would hold 0.8 GB.
                each.sample.image = each.sample.regions = None
            return read

        def decode(some: Sequence[_Read]) -> list[Outcome]:
            sentences = self._run.caption(each.sample for each in some)
            return [
                describe(*each, sentence, request.as_scored)
                for each, sentence in zip(some, sentences, strict=True)
            ]

        step = GPU_BATCH if self._run.device.type == "cuda" else 1
        parts = (photos[start : start + step] for start in range(0, len(photos), step))
        read = [each for part in parts for each in failing_alone(extract, part, lambda photo: photo.name)]
        usable = [each for each in read if isinstance(each, _Read)]
        decoded = iter(failing_alone(decode, usable, lambda each: each.photo.name))
        return [next(decoded) if isinstance(each, _Read) else each for each in read]
