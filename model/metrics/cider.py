"""CIDEr-D as pycocoevalcap computes it, but with the references counted once, and without Java."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from lstmr.model.metrics.treebank import tokenise

__all__ = ["CiderD", "tokenise"]

_ORDERS = 4
_SIGMA = 6.0  # Of the Gaussian penalty on the difference in length.

Gram = tuple[str, ...]
# Each n-gram of an image's references, with its weight in each reference that has it.
Postings = dict[Gram, list[tuple[int, float, float]]]  # reference, weight, weight / the reference's norm


def _count(words: list[str]) -> Counter[Gram]:
    return Counter(
        gram
        for order in range(1, _ORDERS + 1)
        for gram in zip(*(words[at:] for at in range(order)), strict=False)
    )


class CiderD:
    """Scores captions against `references`, whose images also give the document frequencies."""

    def __init__(self, references: Mapping[str, Sequence[str]]) -> None:
        self._words = {str(image): [tokenise(text) for text in texts] for image, texts in references.items()}
        frequencies: Counter[Gram] = Counter()
        for captions in self._words.values():
            frequencies.update({gram for words in captions for gram in _count(words)})
        self._rarest = math.log(max(len(self._words), 1))
        # An n-gram of one image weighs as much as an unseen one, and most are such: they need no entry.
        self._idf = {gram: self._rarest - math.log(count) for gram, count in frequencies.items() if count > 1}
        self._recent: dict[str, Postings] = {}

    def score(self, image_id: str | int, caption: str) -> float:
        """One caption's CIDEr-D, in percent."""
        references = self._words[str(image_id)]
        postings = self._postings(str(image_id))
        words = tokenise(caption)
        weights, norms = self._weigh(words)
        similarity = [0.0] * len(references)
        for gram, weight in weights.items():
            for reference, limit, scaled in postings.get(gram, ()):
                similarity[reference] += min(weight, limit) * scaled / norms[len(gram) - 1]
        # pycocoevalcap measures length in bigrams.
        gaps = (max(len(words), 1) - max(len(reference), 1) for reference in references)
        total = sum(
            value * math.exp(-(gap**2) / (2 * _SIGMA**2)) for value, gap in zip(similarity, gaps, strict=True)
        )
        return 1000 * total / (_ORDERS * max(len(references), 1))

    def mean(self, predictions: Mapping[str, str]) -> float:
        """The mean score of one caption an image, in percent."""
        return sum(self.score(image, caption) for image, caption in predictions.items()) / max(
            len(predictions), 1
        )

    def _weigh(self, words: list[str]) -> tuple[dict[Gram, float], list[float]]:
        weights = {}
        squares = [0.0] * _ORDERS
        for gram, count in _count(words).items():
            if weight := count * self._idf.get(gram, self._rarest):
                weights[gram] = weight
                squares[len(gram) - 1] += weight * weight
        return weights, [math.sqrt(square) for square in squares]

    def _postings(self, image: str) -> Postings:
        if image not in self._recent:
            if len(self._recent) >= 4096:  # About 60 kB an image.
                self._recent.clear()
            postings = self._recent[image] = {}
            for reference, words in enumerate(self._words[image]):
                weights, norms = self._weigh(words)
                for gram, weight in weights.items():
                    postings.setdefault(gram, []).append((reference, weight, weight / norms[len(gram) - 1]))
        return self._recent[image]
