"""Minimum Bayes risk decoding: the caption with the best CIDEr-D against the model's own samples."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from lstmr.model.writing import Emitted

ORDERS = 4
LENGTH_SIGMA = 6.0
SPLICE_ROUNDS = 2
LEADERS, FOLLOWERS = 4, 16  # The best few candidates are spliced with each of the next.

Caption = tuple[Emitted, ...]


def phrases(words: Sequence[str]) -> Iterator[list[str]]:
    """The runs of one word, then those of two, and so on."""
    runs = list(words)
    for order in range(1, ORDERS + 1):
        yield runs
        runs = [f"{run} {word}" for run, word in zip(runs, words[order:], strict=False)]


class Consensus:
    """`frequencies` says in how many of `images` training images a phrase occurs, if in more than one."""

    def __init__(self, frequencies: dict[str, int], images: int, max_words: int) -> None:
        self.rarest = math.log(images + 2)
        self.weights = {phrase: self.rarest - math.log(count) for phrase, count in frequencies.items()}
        self.max_words = max_words

    def choose(self, candidates: Iterable[Caption], samples: Sequence[Caption]) -> Caption:
        # Once lengths are set apart, CIDEr-D is linear in the references, so they are summed up front.
        support: dict[str, float] = {}
        for caption, count in Counter(samples).items():
            for weights, norm in self._vectors(caption):
                for phrase, weight in weights.items():
                    support[phrase] = support.get(phrase, 0.0) + count * weight / norm
        lengths = Counter(map(len, samples))
        fit = [
            sum(
                count * math.exp(-(((own - length) / LENGTH_SIGMA) ** 2) / 2)
                for length, count in lengths.items()
            )
            for own in range(self.max_words + 1)
        ]

        def value(caption: Caption) -> float:
            return fit[len(caption)] * sum(
                sum(self.weights.get(phrase, self.rarest) * support.get(phrase, 0.0) for phrase in weights)
                / norm
                for weights, norm in self._vectors(caption)
            )

        values = {caption: value(caption) for caption in dict.fromkeys(candidates)}
        for _ in range(SPLICE_ROUNDS):
            best = sorted(values, key=values.__getitem__, reverse=True)[:FOLLOWERS]
            for leader, other in product(best[:LEADERS], best):
                for caption in (*_splices(leader, other), *_splices(other, leader)):
                    if caption not in values and len(caption) <= self.max_words and not _repeats(caption):
                        values[caption] = value(caption)
        return max(values, key=values.__getitem__)

    def _vectors(self, caption: Caption) -> Iterator[tuple[dict[str, float], float]]:
        for runs in phrases([word.text for word in caption]):
            weights: dict[str, float] = {}
            for run in runs:
                weights[run] = weights.get(run, 0.0) + self.weights.get(run, self.rarest)
            yield weights, math.hypot(*weights.values()) or 1.0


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
