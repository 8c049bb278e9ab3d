"""Which of an image's tokens are worth saying, and which of them stand out."""

import math
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from lstmr.model.writing import DANGLING, SENTENCE_MARKS
from lstmr.pipeline.records import Quad, Size, Word
from lstmr.pipeline.text import UNSPACED, WORD, is_letter, normalise

QUOTATION_MARKS = frozenset('"“”„«»「」『』')
LONGEST = 40  # Characters.
# A picture's text is incidental with fewer words than this, if together they span less of its width.
FEW_WORDS, NARROW = 3, 0.4


class Legible(NamedTuple):
    token: int  # Its index among the image's tokens, which are in reading order.
    text: str  # As read, without the punctuation around it.
    key: str  # Normalised.

    @property
    def is_telling(self) -> bool:
        """Not a stray mark, a bare number or a word that any sentence has."""
        return sum(map(str.isalpha, self.key)) >= 3 and self.key not in DANGLING


def legible_tokens(tokens: Sequence[Word], min_confidence: float) -> list[Legible]:
    """The distinct, confidently read tokens, the tallest first."""
    found: dict[str, Legible] = {}
    for index in sorted(range(len(tokens)), key=lambda index: -height(tokens[index].quad)):
        text, confidence = tokens[index].text.strip(SENTENCE_MARKS), tokens[index].confidence
        usable = any(map(is_letter, text)) and len(text) <= LONGEST and QUOTATION_MARKS.isdisjoint(text)
        if usable and (confidence is None or confidence >= min_confidence):
            found.setdefault(normalise(text), Legible(index, text, normalise(text)))
    return list(found.values())


def unsaid_in(text: str, legible: Sequence[Legible]) -> list[Legible]:
    said = {normalise(word.strip(SENTENCE_MARKS)) for word in WORD.findall(text)}
    said |= {re.sub("'s$", "", word) for word in said}
    return [
        each
        for each in legible
        if each.key not in said and not (UNSPACED.search(each.key) and each.text in text)
    ]


def is_incidental(legible: Sequence[Legible], tokens: Sequence[Word], size: Size | None) -> bool:
    """Such as a logo or a watermark, which people leave out of a caption and the OCR often misreads."""
    quads = [tokens[each.token].quad for each in legible if each.is_telling]
    length = sum(math.dist(quad[0], quad[1]) if quad else math.inf for quad in quads)
    return size is not None and len(quads) < FEW_WORDS and length < NARROW * size[0]


def height(quad: Quad | None) -> float:
    return math.dist(quad[0], quad[3]) if quad else 0.0


def follows(first: Quad | None, second: Quad | None) -> bool:
    """Whether the second word goes on where the first one ends."""
    return bool(first and second and math.dist(first[1], second[0]) < max(height(first), height(second)))


def resembles(first: str, second: str) -> bool:
    """Whether two normalised words may be readings of the same text."""
    shorter, longer = sorted((first, second), key=len)
    return (len(shorter) >= 4 and shorter in longer) or SequenceMatcher(None, first, second).ratio() >= 0.75
