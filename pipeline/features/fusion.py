"""From the output of one or more OCR engines to an image's tokens."""

import math
from collections import defaultdict
from itertools import combinations, zip_longest

from lstmr.pipeline.features.geometry import as_shapes, quad_array, repair_quad
from lstmr.pipeline.records import MAX_TOKENS, Size, Word
from lstmr.pipeline.text import normalise, split_words

# Two boxes are one place if this share of the smaller lies in the other. IoU would be too strict,
# as engines pad their boxes very differently.
_SAME_PLACE = 0.5
_CONSIDERED = 3 * MAX_TOKENS  # Words per engine, which bounds the work on a page of small print.


def fuse(sources: list[list[Word]], size: Size | None) -> list[Word]:
    """At most 80 single words with sound boxes.

    One source keeps its order, and loses its least confident words if it has too many. Several take turns,
    each from its most confident word down, because confidences of different engines do not compare.
    """
    sources = [_tidy(words, size) for words in sources if words]
    if len(sources) != 1:
        return _interleave(sources)
    words = sources[0]
    if len(words) <= MAX_TOKENS:
        return words
    return [words[index] for index in sorted(_ranking(words)[:MAX_TOKENS])]


def _tidy(words: list[Word], size: Size | None) -> list[Word]:
    # A line is untangled before it is cut, and clipped after: clipping first would move its words.
    parts = []
    for word in words:
        parts += [word] if word.text.isalnum() else split_words([_untangled(word)])
    return [_repaired(word, size) for word in parts]


def _untangled(word: Word) -> Word:
    if word.quad is None or min(min(corner) for corner in word.quad) < 0:
        return word
    return _repaired(word, None)


def _repaired(word: Word, size: Size | None) -> Word:
    text, confidence, quad = word
    if confidence is not None and not math.isfinite(confidence):
        return Word(text, None, repair_quad(quad, size))
    repaired = repair_quad(quad, size)
    return word if repaired is quad else Word(text, confidence, repaired)


def _ranking(words: list[Word]) -> list[int]:
    """Indices from the most confident word down. Ties, and words without a confidence, keep their order."""
    doubts = [math.inf if word.confidence is None else -word.confidence for word in words]
    return sorted(range(len(words)), key=doubts.__getitem__)


def _interleave(sources: list[list[Word]]) -> list[Word]:
    ranked = ([words[index] for index in _ranking(words)[:_CONSIDERED]] for words in sources)
    turns = [(engine, word) for turn in zip_longest(*ranked) for engine, word in enumerate(turn) if word]
    engines, words = [engine for engine, _ in turns], [word for _, word in turns]
    spellings: dict[str, list[int]] = defaultdict(list)
    for index, word in enumerate(words):
        spellings[normalise(word.text)].append(index)

    dropped: set[int] = set()
    rivals: list[tuple[int, int]] = []
    for indices in spellings.values():
        boxed = [index for index in indices if words[index].quad is not None]
        # A word without a box yields to an engine that has its text with a box, or else to an earlier engine.
        owners = {engines[index] for index in boxed} or {min(engines[index] for index in indices)}
        dropped.update(index for index in indices if words[index].quad is None and owners != {engines[index]})
        rivals += [(a, b) for a, b in combinations(boxed, 2) if engines[a] != engines[b]]
    for better, worse in rivals:
        if better not in dropped and worse not in dropped and _on_the_same_place(words[better], words[worse]):
            dropped.add(worse)
    return [word for index, word in enumerate(words) if index not in dropped][:MAX_TOKENS]


def _on_the_same_place(first: Word, second: Word) -> bool:
    a, b = as_shapes(quad_array([first, second]))
    return first.quad == second.quad or 0 < _SAME_PLACE * min(a.area, b.area) <= a.intersection(b).area
