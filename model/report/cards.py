"""One image of the gallery: a pane for each variant, with the predictions of the runs that read it."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

from PIL.Image import Image

from lstmr.manifests.errors import InputError
from lstmr.model.report.outcomes import lead
from lstmr.model.report.plot import Detection, confident_objects, path_points
from lstmr.model.report.runs import RunFigures
from lstmr.model.report.scene_text import (
    MOST_CHARACTERS,
    MOST_REFERENCES,
    Reading,
    SceneText,
    mentions,
    uncopied,
)
from lstmr.model.sentence import Sentence
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.records import Item, Point, Size, Word

log = logging.getLogger(__name__)


class Phrase(NamedTuple):
    """A stretch of text. Its kind is a `Reading`'s, "copied" or "unused" by a model, or "" if common."""

    text: str
    kind: str = ""
    tokens: tuple[int, ...] = ()


@dataclass
class Prediction:
    run: RunFigures
    phrases: list[Phrase]
    cider: float | None
    leads: dict[str, float]  # By the other runs' names.
    path: list[Point]
    unused: list[Phrase]


@dataclass
class Pane:
    variant: str
    size: Size | None
    words: list[Word]
    objects: list[Detection]
    references: list[list[Phrase]]
    misread: list[Phrase]
    missed: list[Phrase]
    predictions: list[Prediction]

    @property
    def has_boxes(self) -> bool:
        return any(word.quad for word in self.words) or any(each.box for each in self.objects)


@dataclass
class Card:
    item: Item
    picture: Image | None
    panes: list[Pane]
    tags: list[str]  # What the page's filters look for.


def make_card(item: Item, scene_text: SceneText, runs: Sequence[RunFigures]) -> Card:
    variants = scene_text.variants_of(item)
    panes = [_pane(variant.item(item.id), variant, scene_text, runs) for variant in variants]
    tags = sorted({*_word_tags(panes), *_pairing_tags(str(item.id), runs)})
    return Card(item, _picture(item, variants[0]), panes, tags)


def _word_tags(panes: Sequence[Pane]) -> Iterator[str]:
    for pane in panes:
        for word in pane.missed:
            yield from ("not-read", f"missed:{word.text}", f"missed:{word.text}@{pane.variant}")
        if pane.misread:
            yield "read-differently"
        if any(prediction.unused for prediction in pane.predictions):
            yield "not-copied"


def _pairing_tags(image: str, runs: Sequence[RunFigures]) -> Iterator[str]:
    for run, other in permutations([run for run in runs if image in run.cider], 2):
        if (ahead := lead(run, other, image)) >= 0:
            yield f"{run.number}-{'beats' if ahead else 'ties'}-{other.number}"


def _picture(item: Item, variant: Variant) -> Image | None:
    try:
        return variant.picture(item)
    except InputError as error:  # It has changed since `prepare`. Its tokens are still worth seeing.
        log.warning("%s", error)
        return None


def _pane(item: Item, variant: Variant, scene_text: SceneText, runs: Sequence[RunFigures]) -> Pane:
    words, readings = variant.words(item), scene_text.readings(variant.name, item)
    texts = [word.text for word in words]
    phrases = [Phrase(word, *reading) for word, reading in readings.items()]
    return Pane(
        variant=variant.name,
        size=variant.size(item),
        words=words,
        objects=confident_objects(variant.regions(item)),
        references=[_reference(caption, texts, readings) for caption in item.captions[:MOST_REFERENCES]],
        misread=[phrase for phrase in phrases if phrase.kind == "misread"],
        missed=[phrase for phrase in phrases if phrase.kind == "missed"],
        predictions=[
            _prediction(run, str(item.id), words, readings, runs)
            for run in runs
            if run.variant == variant.name and str(item.id) in run.captions
        ],
    )


def _reference(caption: str, texts: list[str], readings: dict[str, Reading]) -> list[Phrase]:
    """The caption as it was written, cut where its words of scene text start and end."""
    phrases, at = [], 0
    for start, end, word, *_ in mentions(caption, texts):
        if word in readings:
            phrases += [Phrase(caption[at:start]), Phrase(caption[start:end], *readings[word])]
            at = end
    return [*phrases, Phrase(caption[at:MOST_CHARACTERS] + "…" * (len(caption) > MOST_CHARACTERS))]


def _caption(sentence: Sentence) -> list[Phrase]:
    """The caption as the run writes it, cut where its copied words start and end."""
    phrases, rest = [], sentence.written
    for word, spelling in zip(sentence.words, sentence.spelt, strict=True):
        if spelling and spelling in rest:
            before, _, rest = rest.partition(spelling)
            copied = () if word.token is None else (word.token,)
            phrases += [Phrase(before), Phrase(spelling, "copied" if copied else "", copied)]
    return [*phrases, Phrase(rest)]


def _prediction(
    run: RunFigures, image: str, words: list[Word], readings: dict[str, Reading], runs: Sequence[RunFigures]
) -> Prediction:
    emitted, scored = run.captions[image].words, image in run.cider
    return Prediction(
        run=run,
        phrases=_caption(run.captions[image]),
        cider=round(run.cider[image], 1) if scored else None,
        leads={other.name: lead(run, other, image) for other in runs if scored and other is not run},
        path=path_points([words[word.token].quad for word in emitted if word.token is not None]),
        unused=[Phrase(word, "unused", readings[word].tokens) for word in uncopied(readings, emitted)],
    )
