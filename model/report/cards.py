"""One image of the gallery: a pane for each variant, with the captions that were written from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from typing import NamedTuple

from PIL.Image import Image

from lstmr.model.report.marks import Mark, place_numbers
from lstmr.model.report.outcomes import lead
from lstmr.model.report.plot import Detection
from lstmr.model.sentence import Sentence
from lstmr.pipeline.features.layout import Box
from lstmr.pipeline.features.transcript import Transcript
from lstmr.pipeline.records import Quad, Size

MOST_WORDS = 500  # Of a longer transcript, a card has only a part.
MARK_RADIUS = 0.02  # Times the picture's longer side.


class Phrase(NamedTuple):
    """A stretch of text. Its kind is a `Reading`'s, "copied", "unboxed", "unused", or "" if common."""

    text: str
    kind: str = ""
    tokens: tuple[int, ...] = ()  # Indices into the pane's transcript.


@dataclass
class Prediction:
    name: str
    number: int  # Of its run.
    phrases: list[Phrase]
    confidence: float | None
    cider: float | None = None
    leads: dict[str, float] = field(default_factory=dict)  # By the other runs' names.
    unused: list[Phrase] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(phrase.text for phrase in self.phrases)


@dataclass
class Pane:
    variant: str
    key: str  # The variant's in the page's filters.
    size: Size | None
    text: Transcript
    predictions: list[Prediction]
    is_shortened: bool = False
    objects: list[Detection] = field(default_factory=list)
    references: list[list[Phrase]] = field(default_factory=list)
    misread: list[Phrase] = field(default_factory=list)
    missed: list[Phrase] = field(default_factory=list)

    @property
    def has_boxes(self) -> bool:
        return any(word.quad for word in self.text.words) or any(each.box for each in self.objects)

    @property
    def block_quads(self) -> list[Quad]:
        """Of those with several lines."""
        blocks = (
            self.text.words[each[0].words.start : each[-1].words.stop]
            for each in self.text.blocks
            if each[1:]
        )
        return [Box.around(words).quad() for words in blocks if any(word.quad for word in words)]

    @property
    def radius(self) -> float:
        return MARK_RADIUS * max(self.size or (0,))

    def marks(self, prediction: Prediction) -> list[Mark]:
        """The order in which it copied."""
        quads = [word.quad for word in self.text.words]
        path = [quad for phrase in prediction.phrases for at in phrase.tokens if (quad := quads[at])]
        return place_numbers(path, quads, self.size, self.radius) if self.size else []


@dataclass
class Card:
    id: str
    file: str  # As a download names it.
    picture: Image | None
    panes: list[Pane]
    draft: str  # What its editor starts with.
    split: str = ""
    references: int = 0
    scores: dict[str, float] = field(default_factory=dict)  # By the key of a run or a variant.
    is_corrected: bool = False  # Whether a person has written the draft.
    problem: str = ""  # Why it has no picture.

    @property
    def predictions(self) -> list[Prediction]:
        return sorted(
            (each for pane in self.panes for each in pane.predictions), key=lambda each: each.number
        )

    @property
    def searched(self) -> str:
        parts = [self.id, self.file, *(each.text for each in self.predictions)]
        for pane in self.panes:
            parts += [str(pane.text), *(each.label for each in pane.objects)]
            parts += ["".join(phrase.text for phrase in each) for each in pane.references]
        return " ".join(dict.fromkeys(parts))

    @property
    def tags(self) -> list[str]:
        """What the page's filters look for."""
        tags = {tag for pane in self.panes for tag in _tags(pane)}
        for (key, score), (other, theirs) in permutations(self.scores.items(), 2):
            if key.isdigit() == other.isdigit() and (ahead := lead(score, theirs)) >= 0:
                tags.add(f"{key}-{'beats' if ahead else 'ties'}-{other}")
        if len({frozenset(word.text.casefold() for word in pane.text.words) for pane in self.panes}) > 1:
            tags.add("variants-differ")
        return sorted(tags)


def _tags(pane: Pane) -> Iterator[str]:
    found = [("not-read", pane.key, bool(pane.missed)), ("read-differently", pane.key, bool(pane.misread))]
    found += [("unreliable", pane.key, not all(pane.text.reliable))]
    found += [(f"missed:{word.text}", pane.variant, True) for word in pane.missed]
    for each in pane.predictions:
        found += [("not-copied", str(each.number), bool(each.unused))]
        found += [("unboxed", str(each.number), any(phrase.kind == "unboxed" for phrase in each.phrases))]
    for tag, owner, holds in found:
        yield from (tag, f"{tag}@{owner}") if holds else ()


def caption_phrases(sentence: Sentence, places: Sequence[int]) -> list[Phrase]:
    """The caption as it is written, cut into words. `places` says where each token is in the transcript."""
    phrases: list[Phrase] = []
    rest = sentence.written
    for word, spelling in zip(sentence.words, sentence.spelt, strict=True):
        if spelling and spelling in rest:
            before, _, rest = rest.partition(spelling)
            is_first = not phrases or before.rstrip().endswith((".", "!", "?"))
            is_name = any(map(str.isdigit, spelling)) or any(map(str.isupper, spelling[is_first:]))
            copied = () if word.token is None else (places[word.token],)
            phrases += [Phrase(before), Phrase(spelling, "copied" if copied else "unboxed" * is_name, copied)]
    return [*phrases, Phrase(rest)]
