"""A loaded run with its engines, which captions one batch at a time."""

import logging
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from lstmr.manifests.errors import InputError, LstmrError
from lstmr.model.captioning.photos import Photo
from lstmr.model.captioning.results import Outcome, describe
from lstmr.pipeline.execution.extract import Extractor
from lstmr.pipeline.execution.tasks import GPU_BATCH
from lstmr.pipeline.stages.base import Sample

log = logging.getLogger(__name__)
# A language model reads all its weights for each word, however many captions share that.
# More would gain little, and take a worker past 2.5 GB.
BATCH = 12


class BatchCaptioner:
    def __init__(
        self, source: str | Path, device: str, ocr: Sequence[str], threads: int | None = None
    ) -> None:
        import torch  # Not at the top: a process that only hands out the work does without it.

        from lstmr.model.run import Run

        if threads:
            torch.set_num_threads(threads)
        self.run = run = Run.load(source, device)
        self.extractor = Extractor(run.folder, run.stages, run.device.type, ocr, threads)
        # The engines keep one set of buffers each, and use the processor's cores themselves.
        self._one_at_a_time = threading.Lock()

    def check_labels(self, labels: Sequence[str]) -> None:
        if self.extractor.takes_labels and not labels:
            log.warning(
                "This run was trained on class names and is given none (--label), so it sees no objects."
            )
        elif labels and not self.extractor.takes_labels:
            raise InputError("This run was not trained on class names, so it cannot use --label.")

    def caption(self, photos: Sequence[Photo], labels: Sequence[str], as_scored: bool) -> list[Outcome]:
        """One outcome per photo."""
        samples: dict[int, Sample] = {}
        failed: dict[int, InputError] = {}

        def extract(some: Sequence[Photo]) -> list[Sample]:
            new = [self.extractor.sample(p.picture(), p.id, labels, p.ocr_records or {}) for p in some]
            self.extractor.compute(new)
            for sample in new:  # A batch of phone photos would hold 0.8 GB.
                sample.image = sample.regions = None
            return new

        def decode(some: Sequence[Photo]) -> list[Outcome]:
            sentences = self.run.caption(samples[photo.number] for photo in some)
            return [
                describe(photo, samples[photo.number], sentence, as_scored)
                for photo, sentence in zip(some, sentences, strict=True)
            ]

        step = GPU_BATCH if self.run.device.type == "cuda" else 1
        with self._one_at_a_time:
            for start in range(0, len(photos), step):
                samples |= _failing_alone(extract, photos[start : start + step], failed)
            outcomes = _failing_alone(decode, [each for each in photos if each.number in samples], failed)
        return [failed.get(photo.number) or outcomes[photo.number] for photo in photos]


def _failing_alone(
    function: Callable[[Sequence[Photo]], list[Any]], photos: Sequence[Photo], failed: dict[int, InputError]
) -> dict[int, Any]:
    """Its results by the photos' numbers. Whatever it raises costs only the photo that causes it."""
    try:
        return {photo.number: result for photo, result in zip(photos, function(photos), strict=True)}
    except Exception as error:
        if len(photos) == 1:
            failed[photos[0].number] = _naming(photos[0], error)
            return {}
    return {
        number: each for photo in photos for number, each in _failing_alone(function, [photo], failed).items()
    }


def _naming(photo: Photo, error: Exception) -> InputError:
    cause = str(error) if isinstance(error, LstmrError) else f"{type(error).__name__}: {error}"
    return InputError(
        cause if isinstance(error, LstmrError) and photo.id in cause else f"{photo.name}: {cause}"
    )
