"""From the output of one or more OCR engines to an image's tokens."""

import math
from collections import defaultdict
from itertools import zip_longest

import numpy as np

from lstmr.pipeline import polygons
from lstmr.pipeline.geometry import quad_array, repair_quad
from lstmr.pipeline.records import MAX_TOKENS, Size, Word
from lstmr.pipeline.text import normalise, split_words

# Two boxes are one place if this share of the smaller lies in the other. IoU would be too strict,
# as engines pad their boxes very differently.
_SAME_PLACE = 0.5


def fuse(sources: list[list[Word]], size: Size | None) -> list[Word]:
    """At most 80 single words with sound boxes.

    One source keeps its order, and loses its least confident words if it has too many. Several take turns,
    each from its most confident word down, because confidences of different engines do not compare.
    """
    sources = [_tidy(words, size) for words in sources]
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
    # A word without a box yields to an engine that has its text with a box, or else to an earlier engine.
    owners: dict[str, set[int]] = defaultdict(set)
    for engine, words in enumerate(sources):
        for word in words:
            if word.quad is not None:
                owners[normalise(word.text)].add(engine)
    for engine, words in enumerate(sources):
        for word in words:
            owners.setdefault(normalise(word.text), {engine})

    fused: list[Word] = []
    placed: dict[str, list[tuple[int, Word]]] = defaultdict(list)
    for turn in zip_longest(*([words[index] for index in _ranking(words)] for words in sources)):
        for engine, word in enumerate(turn):
            if word is None:
                continue
            text = normalise(word.text)
            if word.quad is None:
                if owners[text] != {engine}:
                    continue
            elif any(source != engine and _same_place(word, other) for source, other in placed[text]):
                continue
            else:
                placed[text].append((engine, word))
            fused.append(word)
            if len(fused) == MAX_TOKENS:
                return fused
    return fused


def _same_place(a: Word, b: Word) -> bool:
    if a.quad == b.quad:
        return True
    first, second = np.split(polygons.corners_first(quad_array([a, b])), 2, axis=2)
    smaller = np.minimum(polygons.area(first), polygons.area(second))
    return bool(polygons.share(polygons.common_area(first, second), smaller)[0] >= _SAME_PLACE)
