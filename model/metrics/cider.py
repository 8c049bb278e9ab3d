"""CIDEr-D, for scores, validation and consensus decoding. The tests hold it equal to pycocoevalcap's."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from lstmr.model.metrics.tokenisers import choose_tokeniser

ORDERS = 4
LENGTH_SIGMA = 6.0

Vector = tuple[dict[str, float], float]  # The weights of a caption's phrases of one length, and their norm.


def phrases(words: Sequence[str]) -> Iterator[list[str]]:
    """The runs of one word, then those of two, and so on."""
    runs = list(words)
    for order in range(1, ORDERS + 1):
        yield runs
        runs = [f"{run} {word}" for run, word in zip(runs, words[order:], strict=False)]


def document_frequencies(images: Iterable[Iterable[Sequence[str]]]) -> dict[str, int]:
    """How many images have each phrase in a caption. Most have one, which weighs as none and is left out."""
    counts: Counter[str] = Counter()
    for captions in images:
        counts.update({phrase for words in captions for runs in phrases(words) for phrase in runs})
    return {phrase: count for phrase, count in counts.items() if count > 1}


def length_penalty(difference: int) -> float:
    return math.exp(-((difference / LENGTH_SIGMA) ** 2) / 2)


class TfIdf:
    def __init__(self, frequencies: Mapping[str, int], images: int) -> None:
        self._rarest = math.log(max(images, 1))
        self._idf = {phrase: self._rarest - math.log(count) for phrase, count in frequencies.items()}

    def idf(self, phrase: str) -> float:
        return self._idf.get(phrase, self._rarest)

    def vectors(self, words: Sequence[str]) -> list[Vector]:
        vectors = []
        for runs in phrases(words):
            weights: dict[str, float] = {}
            for phrase in runs:
                weights[phrase] = weights.get(phrase, 0.0) + self.idf(phrase)
            vectors.append((weights, math.hypot(*weights.values()) or 1.0))
        return vectors


class CiderD:
    """Scores captions in percent against `references`, whose images also give the document frequencies."""

    def __init__(
        self, references: Mapping[str, Sequence[str]], split: Callable[[str], list[str]] | None = None
    ) -> None:
        """By default, `split` is the tokeniser for the references' language."""
        self._split = split = split or choose_tokeniser(chain.from_iterable(references.values())).split
        self._references = {str(image): list(map(split, texts)) for image, texts in references.items()}
        self._weights = TfIdf(document_frequencies(self._references.values()), len(references))

    def score(self, image_id: str | int, caption: str) -> float:
        words, references = self._split(caption), self._references[str(image_id)]
        vectors, total = self._weights.vectors(words), 0.0
        for reference in references:
            penalty = length_penalty(len(words) - len(reference))
            for (ours, norm), (theirs, their_norm) in zip(
                vectors, self._weights.vectors(reference), strict=True
            ):
                clipped = sum(min(ours[key], theirs[key]) * theirs[key] for key in ours if key in theirs)
                total += penalty * clipped / (norm * their_norm)
        return 1000 * total / (ORDERS * max(len(references), 1))

    def mean(self, predictions: Mapping[str, str]) -> float:
        total = sum(self.score(image, caption) for image, caption in predictions.items())
        return total / max(len(predictions), 1)
