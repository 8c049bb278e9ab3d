"""Minimum Bayes risk decoding: the caption with the best CIDEr-D against the model's own samples."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from lstmr.model.metrics.cider import ORDERS, TfIdf, Vector, length_penalty, phrases
from lstmr.model.writing import Emitted

SPLICE_ROUNDS = 2
LEADERS, FOLLOWERS = 4, 16  # The best few candidates are spliced with each of the next.

Caption = tuple[Emitted, ...]


class Consensus:
    """`frequencies` says in how many of `images` training images a phrase occurs, if in more than one."""

    def __init__(self, frequencies: dict[str, int], images: int, max_words: int) -> None:
        self.weights = TfIdf(frequencies, images + 2)  # Smoothed, so that no phrase weighs nothing.
        self.max_words = max_words

    def choose(self, candidates: Iterable[Caption], samples: Sequence[Caption]) -> tuple[Caption, float]:
        """The best caption, and its mean similarity to the samples, from 0 to 1."""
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
        for _ in range(SPLICE_ROUNDS):
            best = sorted(values, key=values.__getitem__, reverse=True)[:FOLLOWERS]
            for leader, other in product(best[:LEADERS], best):
                for caption in (*_splices(leader, other), *_splices(other, leader)):
                    if caption not in values and len(caption) <= self.max_words and not _repeats(caption):
                        values[caption] = value(caption)
        chosen = max(values, key=values.__getitem__)
        return chosen, min(values[chosen] / (len(samples) ** 2 * min(len(chosen), ORDERS)), 1.0)

    def _vectors(self, caption: Caption) -> list[Vector]:
        return self.weights.vectors([word.text for word in caption])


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
