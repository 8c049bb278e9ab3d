"""What each run did with the scene text, and how runs and variants fare against each other."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from lstmr.model.metrics.bootstrap import Difference, paired_difference
from lstmr.model.report.runs import RunFigures
from lstmr.model.report.scene_text import SceneText, uncopied
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.records import Item


class Side(NamedTuple):
    """A run or a variant, with its score on each image."""

    key: str  # In the page's filters: a run's number, or "v" and a variant's.
    name: str
    scores: dict[str, float]


class Pairing(NamedTuple):
    """Counts of images, from the first one's side."""

    first: Side
    second: Side
    wins: int
    ties: int
    losses: int
    difference: Difference  # The second's mean score less the first's.


def fates(run: RunFigures, items: Iterable[Item], scene_text: SceneText) -> Counter[str]:
    """How many words of scene text were "used", "unused", "misread" or "missed"."""
    counts: Counter[str] = Counter()
    for item in items:
        if (caption := run.captions.get(str(item.id))) is not None:
            readings = scene_text.readings(run.variant, item)
            unused = uncopied(readings, caption.words)
            counts.update(
                "unused" if word in unused else "used" if kind == "read" else kind
                for word, (kind, _) in readings.items()
            )
    return counts


def words_read(scene_text: SceneText, variant: Variant, item: Item) -> int:
    """A variant's score: the references' words that it read, or without references all its reliable words."""
    if not item.captions:
        return sum(variant.transcript(item).reliable)
    return sum(each.kind == "read" for each in scene_text.readings(variant.name, item).values())


def lead(score: float, other: float) -> float:
    """To the one decimal that a card shows."""
    return round(round(score, 1) - round(other, 1), 1)


def pairings(sides: Sequence[Side]) -> list[Pairing]:
    found = []
    for first, second in combinations(sides, 2):
        if shared := {image: score for image, score in first.scores.items() if image in second.scores}:
            leads = [lead(score, second.scores[image]) for image, score in shared.items()]
            wins, ties = sum(each > 0 for each in leads), leads.count(0)
            difference = paired_difference(shared, second.scores)
            found.append(Pairing(first, second, wins, ties, len(leads) - wins - ties, difference))
    return found
