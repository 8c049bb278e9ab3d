"""Captions for new images, with nothing but a run's folder."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from os import PathLike, fspath
from pathlib import Path
from typing import Literal, Self, overload

from PIL.Image import Image

from lstmr.manifests.errors import InputError
from lstmr.model.run import Run
from lstmr.model.writing import Sentence
from lstmr.pipeline.execution.extract import Extractor
from lstmr.pipeline.execution.tasks import GPU_BATCH
from lstmr.pipeline.features.codec import unpack_regions, unpack_words
from lstmr.pipeline.readers.folders import Listed, holds_images, images_at
from lstmr.pipeline.readers.images import open_image, upright
from lstmr.pipeline.readers.names import without_image_suffix
from lstmr.pipeline.records import Quad, Regions, Word
from lstmr.pipeline.stages.base import Sample

log = logging.getLogger(__name__)
Source = str | PathLike[str] | Image


@dataclass(frozen=True)
class CaptionedWord:
    text: str
    source: Literal["vocabulary", "ocr"]
    quad: Quad | None  # Of the token that it was copied from.


@dataclass(frozen=True)
class Caption:
    image: str | None  # Its path; None for a Pillow image.
    caption: str
    words: list[CaptionedWord]
    tokens: list[Word] = field(repr=False)  # All that the OCR read.
    _source: Listed | Image = field(repr=False, compare=False)
    _regions: Regions | None = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self.caption

    def plot(self) -> Image:
        """The image with its tokens, its confident objects and the order of copying."""
        from lstmr.model.report.plot import plot

        picture = _picture(self._source)
        path = [word.quad for word in self.words if word.quad]
        return plot(picture, picture.size, self.tokens, self._regions, path, self.caption)


class Captioner:
    def __init__(self, run: Run, extractor: Extractor) -> None:
        self._run, self._extractor = run, extractor

    @classmethod
    def load(cls, run: str | PathLike[str], *, device: str = "auto", ocr: Sequence[str] = ()) -> Self:
        """Load the network and the engines that it was trained on; `ocr` names other OCR engines."""
        loaded, engines = Run.load(Path(run), device), [ocr] if isinstance(ocr, str) else ocr
        return cls(loaded, Extractor(loaded.folder, loaded.stages, loaded.device.type, engines))

    @overload
    def __call__(self, images: Source, *, labels: Sequence[str] = ..., as_scored: bool = ...) -> Caption: ...  # type: ignore[overload-overlap]

    @overload
    def __call__(
        self,
        images: Iterable[Source],
        *,
        labels: Sequence[str] = ...,
        as_scored: bool = ...,
        on_error: Callable[[InputError], None] | None = ...,
    ) -> list[Caption]: ...

    def __call__(
        self,
        images: Source | Iterable[Source],
        *,
        labels: Sequence[str] = (),
        as_scored: bool = False,
        on_error: Callable[[InputError], None] | None = None,
    ) -> Caption | list[Caption]:
        """Caption one image, or a list of images, folders and archives, by path or URL.

        `labels` are class names, for a run that was trained on them. `as_scored` gives lower case and no
        full stop. An unreadable image raises InputError, or is passed to `on_error` and left out.
        """
        if isinstance(images, str | PathLike | Image):
            if not isinstance(images, Image) and holds_images(fspath(images)):
                raise InputError(
                    f"{images} is a folder or an archive. Pass it in a list to get a list of captions."
                )
            return self([images], labels=labels, as_scored=as_scored)[0]
        if self._extractor.takes_labels and not labels:
            log.warning(
                "This run was trained on class names and is given none (--label), so it sees no objects."
            )
        elif labels and not self._extractor.takes_labels:
            raise InputError("This run was not trained on class names, so it cannot use --label.")
        sources = [each for image in images for each in _expand(image)]
        ids = [_image_id(source, number) for number, source in enumerate(sources)]
        files = self._extractor.read_ocr_files(ids) if ids else {}
        captions = []
        for start in range(0, len(sources), GPU_BATCH):
            batch: list[tuple[Listed | Image, Sample]] = []
            for number in range(start, min(start + GPU_BATCH, len(sources))):
                try:
                    sample = self._extractor.sample(_picture(sources[number]), ids[number], labels, files)
                    batch.append((sources[number], sample))
                except InputError as error:
                    if on_error is None:
                        raise
                    on_error(error)
            samples = [sample for _, sample in batch]
            self._extractor.compute(samples)
            for (source, sample), sentence in zip(batch, self._run.caption(samples), strict=True):
                captions.append(_describe(source, sample, sentence, as_scored))
        return captions


def _expand(image: Source) -> Sequence[Listed | Image]:
    return [image] if isinstance(image, Image) else images_at(fspath(image))


def _image_id(source: Listed | Image, number: int) -> str:
    """The name by which an OCR file would know the image."""
    name = str(getattr(source, "filename", "")) if isinstance(source, Image) else source.path
    return without_image_suffix(name) if name else f"image {number}"


def _picture(source: Listed | Image) -> Image:
    return upright(source) if isinstance(source, Image) else open_image(source.path, offset=source.offset)


def _describe(source: Listed | Image, sample: Sample, sentence: Sentence, as_scored: bool) -> Caption:
    tokens = unpack_words(sample.records["tokens"])
    regions = unpack_regions(sample.records["objects"]) if "objects" in sample.records else None
    spelt = [word.text for word in sentence.words] if as_scored else sentence.spelt
    return Caption(
        None if isinstance(source, Image) else source.path,
        sentence.plain if as_scored else sentence.written,
        [
            CaptionedWord(text, "vocabulary", None)
            if word.token is None
            else CaptionedWord(text, "ocr", tokens[word.token].quad)
            for word, text in zip(sentence.words, spelt, strict=True)
        ],
        tokens,
        source,
        # Without the features, which would take 0.4 MB per caption.
        regions and Regions(regions.features[:, :0].copy(), regions.labels, regions.scores, regions.boxes),
    )
