"""One image of the gallery: a pane for each variant, with the predictions of the runs that read it."""

import base64
import difflib
import io
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lstmr.manifests.errors import InputError
from lstmr.model.report.figures import SceneText, scene_text
from lstmr.model.report.plot import Detection, confident_objects, path_points
from lstmr.model.report.runs import RunFigures, unused
from lstmr.pipeline.features.captions import caption_spans
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.records import Item, Point, Size, Word
from lstmr.pipeline.text import normalise

_THUMBNAIL = (560, 560)
_MOST_REFERENCES, _MOST_CHARACTERS, _MOST_MISSED = 10, 600, 20

log = logging.getLogger(__name__)


class Phrase(NamedTuple):
    """A stretch of text. Its kind is "read" or "missed" by the OCR, "copied" by a model, or "" if common."""

    text: str
    kind: str = ""
    tokens: tuple[int, ...] = ()


@dataclass
class Prediction:
    run: RunFigures
    phrases: list[Phrase]
    cider: float | None
    path: list[Point]
    unused: list[Phrase]


@dataclass
class Pane:
    variant: str
    size: Size | None
    words: list[Word]
    objects: list[Detection]
    references: list[list[Phrase]]
    missed: dict[str, Phrase | None]  # Each with a token that may be its misreading.
    predictions: list[Prediction]


@dataclass
class Card:
    item: Item
    picture: str | None  # A data URI.
    panes: list[Pane]


def make_card(item: Item, variants: Sequence[Variant], runs: Sequence[RunFigures]) -> Card:
    """`variants` are those that have the image."""
    panes = [_pane(variant.item(item.id), variant, runs) for variant in variants]
    return Card(item, _thumbnail(item, variants[0]), panes)


def _thumbnail(item: Item, variant: Variant) -> str | None:
    try:
        picture = variant.picture(item)
    except InputError as error:  # It has changed since `prepare`. Its tokens are still worth seeing.
        log.warning("%s", error)
        return None
    if picture is None:
        return None
    picture.thumbnail(_THUMBNAIL)
    picture.info.clear()  # The page may be mailed, and Pillow would carry a photo's comment into it.
    picture.save(buffer := io.BytesIO(), "JPEG", quality=72)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def _pane(item: Item, variant: Variant, runs: Sequence[RunFigures]) -> Pane:
    words = variant.words(item)
    texts = [word.text for word in words]
    text = scene_text(variant.captions(item))
    return Pane(
        variant=variant.name,
        size=variant.size(item),
        words=words,
        objects=confident_objects(variant.regions(item)),
        references=[_reference(caption, texts) for caption in item.captions[:_MOST_REFERENCES]],
        missed={word: _misreading(word, texts, text) for word in text.missed[:_MOST_MISSED]},
        predictions=[
            _prediction(run, str(item.id), words, text)
            for run in runs
            if run.variant == variant.name and str(item.id) in run.captions
        ],
    )


def _reference(caption: str, texts: list[str]) -> list[Phrase]:
    """The caption as it was written, cut where its words of type `ocr` start and end."""
    phrases, at = [], 0
    for start, end, word in caption_spans(caption, texts):
        if word.type == "ocr" and end <= _MOST_CHARACTERS:
            kind = "read" if word.ocr_matches else "missed"
            phrases += [Phrase(caption[at:start]), Phrase(caption[start:end], kind, word.ocr_matches)]
            at = end
    return [*phrases, Phrase(caption[at:_MOST_CHARACTERS] + "…" * (len(caption) > _MOST_CHARACTERS))]


def _misreading(word: str, texts: list[str], text: SceneText) -> Phrase | None:
    spare = {normalise(token): at for at, token in enumerate(texts) if normalise(token) not in text.read}
    close = difflib.get_close_matches(word[:60], spare, n=1, cutoff=0.65)
    return Phrase(texts[spare[close[0]]], "token", (spare[close[0]],)) if close else None


def _prediction(run: RunFigures, image: str, words: list[Word], text: SceneText) -> Prediction:
    emitted, spelt = run.captions[image].words, run.captions[image].spelt
    return Prediction(
        run=run,
        phrases=[
            Phrase(spelling) if word.token is None else Phrase(spelling, "copied", (word.token,))
            for word, spelling in zip(emitted, spelt, strict=True)
        ],
        cider=run.cider.get(image),
        path=path_points([words[word.token].quad for word in emitted if word.token is not None]),
        unused=[Phrase(word, "unused", text.read[word]) for word in unused(text, emitted)],
    )
