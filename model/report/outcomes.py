"""What each run did with the scene text, and how the runs fare against each other."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from lstmr.model.report.runs import RunFigures
from lstmr.model.report.scene_text import SceneText, uncopied
from lstmr.pipeline.records import Item


class Pairing(NamedTuple):
    """Counts of images, from the first run's side."""

    first: RunFigures
    second: RunFigures
    wins: int
    ties: int
    losses: int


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


def lead(run: RunFigures, other: RunFigures, image: str) -> float:
    """In CIDEr-D, to the one decimal that a card shows."""
    return round(round(run.cider[image], 1) - round(other.cider[image], 1), 1)


def pairings(runs: Sequence[RunFigures]) -> list[Pairing]:
    found = []
    for first, second in combinations(runs, 2):
        if leads := [lead(first, second, image) for image in first.cider]:
            wins, ties = sum(each > 0 for each in leads), leads.count(0)
            found.append(Pairing(first, second, wins, ties, len(leads) - wins - ties))
    return found
