"""What the training captions say about words: the vocabulary, and how often a token is worth copying."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from lstmr.model.lstm_r.settings import Settings
from lstmr.model.metrics.cider import document_frequencies
from lstmr.model.sentence import BOUND_SHARE, NAME_SHARE
from lstmr.pipeline.features.vocabulary import UNK, Vocabulary
from lstmr.pipeline.records import CaptionWord
from lstmr.pipeline.text import normalise

COUNT_FEATURES = 8
IMAGES_PER_THRESHOLD = 100  # A tiny data set cannot afford to drop its rare words.
MOST_PHRASE_IMAGES = 20_000  # Bounds the memory; more would hardly change the weights.


def spelling(token: str) -> str:
    return normalise(token) or token


class Mentions(NamedTuple):
    """What one training image adds to the counts."""

    tokens: set[str]  # Normalised
    said: dict[str, float]  # The share of its captions that hold each word

    @classmethod
    def of(cls, tokens: Iterable[str], captions: Sequence[list[CaptionWord]]) -> "Mentions":
        counts = Counter(word for caption in captions for word in {each.word for each in caption})
        return cls(set(tokens), {word: count / len(captions) for word, count in counts.items()})


@dataclass
class Lexicon:
    words: list[str]  # The vocabulary, specials first.
    labels: list[str] = field(default_factory=list)  # Object classes.
    threshold: int = 0
    said: dict[str, int] = field(default_factory=dict)  # Images whose captions hold the word.
    read: dict[str, int] = field(default_factory=dict)  # Images whose tokens hold it.
    copied: dict[str, float] = field(default_factory=dict)  # Over those, the captions' summed share.
    phrases: dict[str, int] = field(default_factory=dict)  # Images whose captions hold it, for consensus.
    phrase_images: int = 0  # How many were counted for that.

    def __post_init__(self) -> None:
        self.vocabulary = Vocabulary(self.words)
        self.label_index = {label: index for index, label in enumerate(self.labels, start=1)}

    @classmethod
    def count(cls, images: Iterable[tuple[Mentions, Iterable[str]]], settings: Settings) -> "Lexicon":
        """Count by image: a name that all five captions of one image repeat is still a rare word."""
        said: Counter[str] = Counter()
        read: Counter[str] = Counter()
        copied: dict[str, float] = {}
        labels: set[str] = set()
        total = 0
        for mentions, image_labels in images:
            total += 1
            said.update(mentions.said.keys())
            read.update(mentions.tokens)
            for word in mentions.tokens & mentions.said.keys():
                copied[word] = copied.get(word, 0.0) + mentions.said[word]
            labels.update(image_labels)
        threshold = min(settings.vocabulary_threshold, total // IMAGES_PER_THRESHOLD)
        once_per_image = ([CaptionWord(word, "common")] * count for word, count in sorted(said.items()))
        words = build_vocabulary(list(once_per_image), threshold).words
        return cls(list(words), sorted(labels), threshold, dict(said), dict(read), copied)

    def updated(self, later: "Lexicon") -> "Lexicon":
        """With the later one's new words at the end, so that ids stay.

        Counts are not added, since the images may be the same ones again: the larger count holds.
        """

        def larger(name: str) -> dict[str, Any]:
            own, other = getattr(self, name), getattr(later, name)
            return own | {key: max(count, own.get(key, 0)) for key, count in other.items()}

        return Lexicon(
            list(dict.fromkeys(self.words + later.words)),
            list(dict.fromkeys(self.labels + later.labels)),
            min(self.threshold, later.threshold),
            phrase_images=max(self.phrase_images, later.phrase_images),
            **{name: larger(name) for name in ("said", "read", "copied", "phrases")},
        )

    def is_name(self, word: str) -> bool:
        """Whether captions have the word mainly because the picture does."""
        return (
            self.copied.get(word, 0) >= NAME_SHARE * self.said.get(word, 0)
            or word not in self.vocabulary.index
        )

    def are_bound(self, first: str, second: str) -> bool:
        """Whether captions hardly ever have one of these words without the other."""
        together = self.phrases.get(f"{first} {second}", 0)
        return together >= BOUND_SHARE * max(self.said.get(first, 1), self.said.get(second, 1))

    def count_phrases(self, images: Iterable[Sequence[list[CaptionWord]]]) -> None:
        counted = [[[w.word for w in each] for each in own] for own in islice(images, MOST_PHRASE_IMAGES)]
        self.phrases, self.phrase_images = document_frequencies(counted), len(counted)

    def describe(self, tokens: Sequence[str], own: Mentions) -> tuple[np.ndarray, np.ndarray]:
        """The vocabulary ids (n,) and counts (n, COUNT_FEATURES) of normalised tokens.

        A training image's `own` share is taken out, so that it looks as a new image will.
        """
        ids, rows = [], []
        for token in tokens:
            said = max(self.said.get(token, 0) - (token in own.said), 0)
            read = max(self.read.get(token, 0) - (token in own.tokens), 0)
            copied = max(self.copied.get(token, 0.0) - own.said.get(token, 0.0), 0.0)
            ids.append(self.vocabulary.index.get(token, UNK) if said > self.threshold else UNK)
            rows.append(_count_features(said, read, copied))
        return np.array(ids, np.int64), np.array(rows, np.float32).reshape(-1, COUNT_FEATURES)


def _count_features(said: int, read: int, copied: float) -> tuple[float, ...]:
    rate, counts = (copied + 0.2) / (read + 1), np.log1p((said, read, copied)) / 3
    return (*counts, said > 0, read > 0, 2 * rate, rate > 0.3, rate < 0.1)


UNSEEN_COUNTS = _count_features(0, 0, 0)


def build_vocabulary(captions: Sequence[list[CaptionWord]], threshold: int) -> Vocabulary:
    """If no word is frequent enough all are kept, since an image without text needs one to be captioned."""
    vocabulary = Vocabulary.build(captions, more_than=threshold)
    if len(vocabulary.words) > len(Vocabulary.build([]).words):
        return vocabulary
    return Vocabulary.build(captions, more_than=0)
