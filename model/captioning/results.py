"""What is said of one photo."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from PIL.Image import Image

from lstmr.manifests.errors import InputError
from lstmr.model.captioning.photos import Photo
from lstmr.model.sentence import Sentence
from lstmr.pipeline.features.codec import unpack_regions, unpack_transcript, unpack_words
from lstmr.pipeline.features.transcript import Transcript
from lstmr.pipeline.readers.folders import Listed
from lstmr.pipeline.records import Quad, Regions, Word
from lstmr.pipeline.stages.base import Sample

DECIMALS = 4  # Of a confidence. Further ones vary with the batch and the threads.


@dataclass(frozen=True)
class CaptionedWord:
    text: str
    source: Literal["vocabulary", "ocr"]
    quad: Quad | None  # Of the token that it was copied from.


@dataclass(frozen=True)
class Caption:
    image: str | None  # Its path; None unless it was given by one.
    caption: str
    words: list[CaptionedWord]
    tokens: list[Word] = field(repr=False)  # All that the OCR read.
    confidence: float  # From 0 to 1. It ranks one run's captions, and is no probability.
    transcript: str = field(repr=False)  # That text in reading order, as lines and blocks.
    _text: Transcript = field(repr=False, compare=False)
    _digest: str = field(repr=False, compare=False)  # Of its file.
    _photo: Photo = field(repr=False, compare=False)
    _regions: Regions | None = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self.caption

    def plot(self) -> Image:
        """The image with its tokens, its confident objects and the order of copying."""
        from lstmr.model.report.plot import plot

        picture, _ = self._photo.read()
        path = [word.quad for word in self.words if word.quad]
        return plot(picture, picture.size, self.tokens, self._regions, path, self.caption)


Outcome = Caption | InputError


def as_row(caption: Caption) -> dict[str, Any]:
    """For --json and JSON Lines."""
    words = list(map(asdict, caption.words))
    return {
        "image": caption.image,
        "caption": caption.caption,
        "confidence": caption.confidence,
        "words": words,
        "transcript": caption.transcript,
    }


def describe(photo: Photo, sample: Sample, digest: str, sentence: Sentence, as_scored: bool) -> Caption:
    tokens, text = unpack_words(sample.records["tokens"]), unpack_transcript(sample.records["text"])
    regions = unpack_regions(sample.records["objects"]) if "objects" in sample.records else None
    spelt = [word.text for word in sentence.words] if as_scored else sentence.spelt
    return Caption(
        photo.name if isinstance(photo.content, Listed) else None,
        sentence.plain if as_scored else sentence.written,
        [
            CaptionedWord(spelling, "vocabulary", None)
            if word.token is None
            else CaptionedWord(spelling, "ocr", tokens[word.token].quad)
            for word, spelling in zip(sentence.words, spelt, strict=True)
        ],
        text.words,
        round(float(sentence.confidence), DECIMALS),
        str(text),
        text,
        digest,
        photo._replace(ocr_records=None),
        # Without the features, which would take 0.4 MB per caption.
        regions and Regions(regions.features[:, :0].copy(), regions.labels, regions.scores, regions.boxes),
    )
