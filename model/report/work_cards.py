"""The cards of a WORK's images."""

from collections.abc import Sequence

from lstmr.manifests.errors import InputError
from lstmr.model.report.cards import MOST_WORDS, Card, Pane, Phrase, Prediction, caption_phrases
from lstmr.model.report.outcomes import lead, words_read
from lstmr.model.report.plot import confident_objects
from lstmr.model.report.runs import RunFigures
from lstmr.model.report.scene_text import (
    MOST_CHARACTERS,
    MOST_REFERENCES,
    Reading,
    SceneText,
    mentions,
    uncopied,
)
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.readers.sources.files import without_secrets
from lstmr.pipeline.records import Item


def make_card(item: Item, scene_text: SceneText, runs: Sequence[RunFigures]) -> Card:
    variants, image = scene_text.variants_of(item), str(item.id)
    card = Card(
        id=without_secrets(image),
        file=without_secrets(item.file or image),
        picture=None,
        panes=[_pane(variant.item(item.id), variant, scene_text, runs) for variant in variants],
        draft=next(
            (run.captions[image].written for run in runs if image in run.captions), "".join(item.captions[:1])
        ),
        split=item.split,
        references=len(item.captions),
        scores={str(run.number): round(run.cider[image], 1) for run in runs if image in run.cider}
        | {scene_text.key_of(each): words_read(scene_text, each, item) for each in variants if variants[1:]},
    )
    try:
        card.picture = variants[0].picture(item)
        card.problem = (
            f"{item.file or image} is no longer where it was prepared."
            if item.path and not card.picture
            else ""
        )
    except InputError as error:  # It has changed since `prepare`. Its tokens are still worth seeing.
        card.problem = f"{item.file or image} cannot be read: {str(error).rpartition(': ')[2]}"
    return card


def _pane(item: Item, variant: Variant, scene_text: SceneText, runs: Sequence[RunFigures]) -> Pane:
    tokens, whole = variant.words(item), variant.transcript(item)
    text = whole if len(whole.words) <= MOST_WORDS else whole.of_tokens(tokens)
    places, texts = text.indices(tokens), [word.text for word in tokens]
    readings = {
        word: Reading(kind, tuple(places[at] for at in own))
        for word, (kind, own) in scene_text.readings(variant.name, item).items()
    }
    phrases = [Phrase(word, *reading) for word, reading in readings.items()]
    return Pane(
        variant=variant.name,
        key=scene_text.key_of(variant),
        size=variant.size(item),
        text=text,
        predictions=[
            _prediction(run, str(item.id), places, readings, runs)
            for run in runs
            if run.variant == variant.name and str(item.id) in run.captions
        ],
        is_shortened=text is not whole,
        objects=confident_objects(variant.regions(item)),
        references=[_reference(caption, texts, readings) for caption in item.captions[:MOST_REFERENCES]],
        misread=[phrase for phrase in phrases if phrase.kind == "misread"],
        missed=[phrase for phrase in phrases if phrase.kind == "missed"],
    )


def _reference(caption: str, texts: list[str], readings: dict[str, Reading]) -> list[Phrase]:
    """The caption as it was written, cut where its words of scene text start and end."""
    phrases, at = [], 0
    for start, end, word, *_ in mentions(caption, texts):
        if word in readings:
            phrases += [Phrase(caption[at:start]), Phrase(caption[start:end], *readings[word])]
            at = end
    return [*phrases, Phrase(caption[at:MOST_CHARACTERS] + "…" * (len(caption) > MOST_CHARACTERS))]


def _prediction(
    run: RunFigures, image: str, places: list[int], readings: dict[str, Reading], runs: Sequence[RunFigures]
) -> Prediction:
    sentence, rivals = run.captions[image], [each for each in runs if each is not run and image in each.cider]
    return Prediction(
        name=run.name,
        number=run.number,
        phrases=caption_phrases(sentence, places),
        confidence=sentence.confidence,
        cider=round(run.cider[image], 1) if image in run.cider else None,
        leads={other.name: lead(run.cider[image], other.cider[image]) for other in rivals},
        unused=[Phrase(word, "unused", readings[word].tokens) for word in uncopied(readings, sentence.words)],
    )
