"""What the report says of a variant as a whole, and which words of an image's references are scene text."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lstmr.model.writing import DANGLING
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.records import CaptionWord, Item

MOST_COUNTED = 5000  # Images. More would change the figures little, and take long.
_MOST_MISSED = 30
_TOKEN_COUNTS = {"0": 0, "1–2": 2, "3–5": 5, "6–10": 10, "11–20": 20, "21–40": 40, "41–80": 80}


class SceneText(NamedTuple):
    """The words of type `ocr` in an image's references, each once, without words such as "the"."""

    read: dict[str, tuple[int, ...]]  # With the tokens that spell them.
    missed: list[str]


@dataclass
class VariantFigures:
    name: str
    images: int
    counted: int  # How many images the histogram and the missed words come from.
    summary: dict[str, Any]
    histogram: dict[str, int]
    missed: list[tuple[str, int]]
    failed: list[dict[str, Any]]


def scene_text(captions: Iterable[Iterable[CaptionWord]]) -> SceneText:
    words = [
        word for caption in captions for word in caption if word.type == "ocr" and word.word not in DANGLING
    ]
    read = {word.word: word.ocr_matches for word in words if word.ocr_matches}
    return SceneText(read, list(dict.fromkeys(word.word for word in words if not word.ocr_matches)))


def shuffled(items: Iterable[Item]) -> list[Item]:
    order = list(items)
    random.Random(0).shuffle(order)
    return order


def sample(items: Sequence[Item], count: int) -> list[Item]:
    """The same random images every time, in their stored order, in which they are read fastest."""
    chosen = {item.id for item in shuffled(items)[:count]}
    return [item for item in items if item.id in chosen]


def variant_figures(variant: Variant) -> VariantFigures:
    items = sample(variant.items, MOST_COUNTED)
    histogram = dict.fromkeys(_TOKEN_COUNTS, 0)
    missed: Counter[str] = Counter()
    for item in items:
        tokens = len(variant.words(item))
        histogram[next(label for label, most in _TOKEN_COUNTS.items() if tokens <= most)] += 1
        missed.update(scene_text(variant.captions(item)).missed)
    return VariantFigures(
        name=variant.name,
        images=len(variant.items),
        counted=len(items),
        summary=variant.summary,
        histogram=histogram,
        missed=missed.most_common(_MOST_MISSED),
        failed=variant.failed,
    )
