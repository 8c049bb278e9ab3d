"""Minimum Bayes risk decoding: the caption with the best CIDEr-D against the model's own samples."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product

from lstmr.model.lstm_r.grammar import Grammar
from lstmr.model.metrics.cider import ORDERS, TfIdf, Vector, length_penalty, phrases
from lstmr.model.sentence import Emitted

LEADERS, FOLLOWERS = 4, 16  # The best few candidates are spliced with each of the next.
FINALISTS = 24
FLUENCY = 0.3  # The power of a finalist's probability per word, which multiplies its CIDEr-D.
REPETITIVE = 0.8  # Multiplies the CIDEr-D of a caption that repeats itself.

Caption = tuple[Emitted, ...]


class Consensus:
    """`frequencies` says in how many of `images` training images a phrase occurs, if in more than one."""

    def __init__(self, frequencies: dict[str, int], images: int, max_words: int) -> None:
        self.weights = TfIdf(frequencies, images + 2)  # Smoothed, so that no phrase weighs nothing.
        self.max_words = max_words

    def weigh(self, candidates: Iterable[Caption], samples: Sequence[Caption]) -> dict[Caption, float]:
        """The candidates and their splices, each with its CIDEr-D against the samples."""
        # Once lengths are set apart, CIDEr-D is linear in the references, so they are summed up front.
        support: dict[str, float] = {}
        for caption, count in Counter(samples).items():
            for weights, norm in self._vectors(caption):
                for phrase, weight in weights.items():
                    support[phrase] = support.get(phrase, 0.0) + count * weight / norm
        lengths = Counter(map(len, samples))
        fit = [
            sum(count * length_penalty(own - length) for length, count in lengths.items())
            for own in range(self.max_words + 1)
        ]

        def value(caption: Caption) -> float:
            return fit[len(caption)] * sum(
                sum(self.weights.idf(phrase) * support.get(phrase, 0.0) for phrase in weights) / norm
                for weights, norm in self._vectors(caption)
            )

        values = {caption: value(caption) for caption in dict.fromkeys(candidates)}
        best = sorted(values, key=values.__getitem__, reverse=True)[:FOLLOWERS]
        for leader, other in product(best[:LEADERS], best):
            for caption in (*_splices(leader, other), *_splices(other, leader)):
                if caption not in values and len(caption) <= self.max_words and not _repeats(caption):
                    values[caption] = value(caption)
        return {caption: each / len(samples) ** 2 for caption, each in values.items()}

    def _vectors(self, caption: Caption) -> list[Vector]:
        return self.weights.vectors([word.text for word in caption])


def most_fluent(
    values: dict[Caption, float], grammar: Grammar, rate: Callable[[list[Caption]], list[float]]
) -> Caption:
    """Among the best, the one that also reads well. CIDEr-D sees only four words at a time."""
    values = {
        each: value * (REPETITIVE if grammar.is_repetitive(each) else 1) for each, value in values.items()
    }
    finalists = sorted(values, key=values.__getitem__, reverse=True)[:FINALISTS]
    rated = dict(zip(finalists, rate(finalists), strict=True))
    return max(finalists, key=lambda each: values[each] * math.exp(FLUENCY * rated[each]))


def agreement(caption: Caption, value: float) -> float:
    """From 0 to 1. A caption of two words has no phrases of three or four to agree on."""
    return min(value / min(len(caption), ORDERS), 1.0)


def _splices(head: Caption, tail: Caption) -> Iterator[Caption]:
    """The start of one and the end of the other, joined where they share two words."""
    places = {tail[at : at + 2]: at for at in range(len(tail) - 1)}
    for at in range(len(head) - 1):
        if head[at : at + 2] in places:
            yield head[:at] + tail[places[head[at : at + 2]] :]


def _repeats(caption: Caption) -> bool:
    """Whether a token is copied twice, or three words come twice."""
    tokens = [word.token for word in caption if word.token is not None]
    triples = list(phrases([word.text for word in caption]))[2]
    return len(set(tokens)) < len(tokens) or len(set(triples)) < len(triples)
