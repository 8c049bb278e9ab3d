"""One image and its captions as the arrays that a run's settings call for."""

from collections.abc import Collection, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np

from lstmr.model.lstm_r import token_features as extra
from lstmr.model.lstm_r.grammar import Grammar
from lstmr.model.lstm_r.lexicon import COUNT_FEATURES, Lexicon, Mentions, spelling
from lstmr.model.lstm_r.settings import Settings
from lstmr.pipeline.features.captions import near_misses
from lstmr.pipeline.features.offsets import PAIR_OFFSETS, TOKEN_OFFSETS
from lstmr.pipeline.features.vocabulary import END, UNK, target
from lstmr.pipeline.records import CaptionWord, Features, Layout, Record, Regions

DISTANCE = 6  # Its column among the paper's relations.
PAPER_RELATIONS = 11
FREQUENT = 0.03  # A share of the training images.
# Sizes and distances are hundredths, and the angle runs to 8. Like units leave eq. 4 the same family of
# functions, since W_4 absorbs them, but let it be learnt in a few epochs.
RELATION_UNITS = np.array([5, 20, 5, 20, 5, 50, 20, 1, 1, 1, 0.5], np.float32)

# The right answers at each step; the first is the next step's input. With V words in the vocabulary,
# a class below V is a word, V is <OCRUNK>, and V + 1 + n is the image's token n.
Answers = list[tuple[int, ...]]


class Sizes(NamedTuple):
    """The widths of the network's inputs. 0 leaves a part out."""

    objects: int
    appearance: int
    fasttext: int
    boxes: int
    relations: int
    token_features: int
    words: int
    labels: int
    objects_are_words: bool


class Name(NamedTuple):
    """A word that an image's captions take from its text."""

    slots: tuple[int, ...]  # The tokens that spell it, and then their near misses; or else a stand-in.
    misread: int | None  # Its id, if no token spells it and so it is taught from the vocabulary.
    second_half: int | None  # The id of the word that always follows it, as "cola" does "coca".
    is_frequent: bool  # Whether the network meets it often enough to know it without reading it.


class Example(NamedTuple):
    """An image with m objects and n tokens. An absent feature has width 0."""

    objects: np.ndarray  # (m, object_dim)
    labels: np.ndarray  # (m,) ids in the lexicon
    label_scores: np.ndarray  # (m,)
    appearance: np.ndarray  # (n, appearance_dim)
    fasttext: np.ndarray  # (n, fasttext_dim)
    phoc: np.ndarray  # (n, 604)
    boxes: np.ndarray  # (n, 8); zero without a box
    token_features: np.ndarray  # (n, token_features)
    word_ids: np.ndarray  # (n,) the vocabulary word that lends the token its embedding
    copyable: np.ndarray  # (n,) `plus` copies only reliable readings
    spellings: np.ndarray  # (n,) the lowest class that is spelt as the token is
    relations: np.ndarray  # (n * n, relations)
    words: list[str]  # The tokens, normalised
    captions: list[Answers]
    names: list[Name]  # Only for `plus`, which swaps them

    @property
    def nbytes(self) -> int:
        arrays = sum(value.nbytes + 128 for value in self if isinstance(value, np.ndarray))
        return arrays + 100 * (sum(map(len, self.captions)) + len(self.words) + len(self.names))


class ExampleBuilder:
    """Makes examples, in the same way for training and for captioning."""

    def __init__(self, settings: Settings, layout: Layout, lexicon: Lexicon, grammar: Grammar) -> None:
        self.settings, self.lexicon = settings, lexicon
        self.steps, self.own = grammar.steps(settings.max_words), frozenset(grammar.own)
        plus, geometry = settings.plus, settings.geometry and layout.boxes
        # The width of each group of inputs, in their order.
        self.pair_columns = {
            "relations": PAPER_RELATIONS * geometry,
            "offsets": PAIR_OFFSETS * geometry * plus,
            "order": extra.ORDER_RELATIONS * plus,
            "layout": extra.LAYOUT_RELATIONS * geometry * plus,
        }
        self.token_columns = {
            "layout": extra.LAYOUT_FEATURES * geometry * plus,
            "offsets": TOKEN_OFFSETS * geometry * plus,
            "order": extra.ORDER_FEATURES * plus,
            "spelling": extra.SPELLING_FEATURES * plus,
            "counts": COUNT_FEATURES * plus,
        }
        self.sizes = Sizes(
            objects=layout.object_dim if settings.max_objects else 0,
            appearance=layout.appearance_dim,
            fasttext=layout.fasttext_dim,
            boxes=8 * layout.boxes,
            relations=sum(self.pair_columns.values()),
            token_features=sum(self.token_columns.values()),
            words=len(lexicon.words),
            labels=len(lexicon.labels),
            objects_are_words=layout.objects_are_words,
        )

    def __call__(
        self, features: Features, offsets: Record | None, captions: Sequence[list[CaptionWord]] = ()
    ) -> Example:
        """Give `captions` only for the images that the lexicon counted."""
        sizes, count, index = self.sizes, len(features.texts), self.lexicon.vocabulary.index
        words = [spelling(text) for text in features.texts]
        pairs, tokens = {"relations": features.relations * RELATION_UNITS}, {}
        word_ids, copyable = np.full(count, UNK), np.ones(count, bool)
        if self.settings.plus:
            word_ids, tokens["counts"] = self.lexicon.describe(
                words, Mentions.of(words if captions else (), captions)
            )
            tokens |= {
                "order": extra.order_features(count),
                "spelling": extra.spelling_features(features, words),
            }
            pairs["order"], copyable = extra.order_relations(words), features.reliable
            captions = with_near_misses(captions, features.texts, index)
            captions = [_without_lone_matches(caption, self.own) for caption in captions]
        if offsets and len(offsets["tokens"]) and self.pair_columns["offsets"]:
            pairs |= {"offsets": offsets["pairs"], "layout": extra.layout_relations(features)}
            tokens |= {"offsets": offsets["tokens"], "layout": extra.layout_features(features)}
        boxes = np.zeros((count, sizes.boxes), np.float32)
        if sizes.boxes and features.size:
            boxes[:] = np.nan_to_num(features.quads / features.size).transpose(0, 2, 1).reshape(count, 8)
        return Example(
            *self._objects(features.objects),
            appearance=_present(features.appearance, count, sizes.appearance),
            fasttext=_present(features.fasttext, count, sizes.fasttext),
            phoc=features.phoc,
            boxes=boxes,
            token_features=_side_by_side(tokens, self.token_columns, count),
            word_ids=word_ids,
            copyable=copyable,
            spellings=np.array([index.get(word, sizes.words + 1 + words.index(word)) for word in words], int),
            relations=_side_by_side(pairs, self.pair_columns, count * count),
            words=words,
            captions=[self._answers(caption, features, copyable) for caption in captions],
            names=self._names(captions, features) if self.settings.plus else [],
        )

    def _names(self, captions: Sequence[list[CaptionWord]], features: Features) -> list[Name]:
        """For a name that the OCR missed, the tallest spare token stands in, or it would only be recited."""
        lexicon, index = self.lexicon, self.lexicon.vocabulary.index
        matches = {word.word: word.ocr_matches for caption in captions for word in caption}
        pairs = ((first.word, second.word) for each in captions for first, second in pairwise(each))
        halves = {first: index.get(second) for first, second in pairs if lexicon.are_bound(first, second)}
        taken, slots = set(chain(*matches.values())), {}
        for word in (word for word in matches if lexicon.is_name(word) and word not in self.own):
            near = near_misses(word, features.texts, taken)
            taken.update(near)
            slots[word] = matches[word] + near
        heights = np.linalg.norm(features.quads[:, 3] - features.quads[:, 0], axis=1)
        tallest = (at for at in np.argsort(-heights).tolist() if heights[at] > 0)
        spare = (at for at in tallest if at not in taken and features.texts[at].isalpha())
        return [
            Name(
                own,
                None if features.reliable[list(matches[word])].any() else index.get(word),
                halves.get(word),
                lexicon.said.get(word, 0) >= FREQUENT * lexicon.phrase_images,
            )
            for word, found in slots.items()
            if (own := found or tuple(islice(spare, int(word in index))))
        ]

    def _objects(self, regions: Regions | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if regions is None or not self.sizes.objects or not len(regions.features):
            return np.zeros((0, self.sizes.objects), np.float16), np.zeros(0, int), np.zeros(0, np.float32)
        scores = np.ones(len(regions.features)) if regions.scores is None else regions.scores
        kept = np.argsort(-scores, kind="stable")[: self.settings.max_objects]
        names = regions.labels or [""] * len(scores)
        labels = np.array([self.lexicon.label_index.get(names[each], 0) for each in kept], int)
        return regions.features[kept], labels, scores[kept].astype(np.float32)

    def _answers(self, caption: list[CaptionWord], features: Features, copyable: np.ndarray) -> Answers:
        settings, vocabulary, ocr_unknown = self.settings, self.lexicon.vocabulary, self.sizes.words
        answers: Answers = []
        copied: list[int] = []
        for word in caption[: self.steps]:
            word_id, slots, _ = target(word, vocabulary)
            if settings.plus:
                slots = tuple(slot for slot in slots if copyable[slot] and slot not in copied)
            if copied and len(slots) > 1:
                slots = _nearest_first(slots, copied[-1], features)
            classes = [ocr_unknown + 1 + slot for slot in slots]
            if word_id is None and not slots and settings.plus:
                word_id = vocabulary.index.get(word.word)
            if word_id is not None:
                classes.append(word_id)
            copied += slots[:1]
            answers.append(tuple(classes) or (ocr_unknown,))
        # A truncated caption must not teach that it ends there.
        return answers if len(caption) > self.steps else [*answers, (END,)]


def with_near_misses(
    captions: Sequence[list[CaptionWord]], texts: Sequence[str], vocabulary: Collection[str]
) -> list[list[CaptionWord]]:
    """A word that can be neither copied nor spelt from the vocabulary is copied from its misreading."""
    words = dict.fromkeys(chain(*captions))
    taken = {slot for word in words for slot in word.ocr_matches}
    missing = dict.fromkeys(
        word.word for word in words if not word.ocr_matches and word.word not in vocabulary
    )
    found = {
        word: CaptionWord(word, "ocr", near) for word in missing if (near := near_misses(word, texts, taken))
    }
    return [[found.get(word.word, word) for word in caption] for caption in captions]


def _without_lone_matches(caption: list[CaptionWord], own: Collection[str]) -> list[CaptionWord]:
    """Or the "a" of "a poster for" would use up the token that "A Mighty Wind" needs."""
    kept = [set() if word.word in own else set(word.ocr_matches) for word in caption]
    places = range(len(caption))
    for step, order in ((1, places), (-1, places[::-1])):
        for neighbour, at in pairwise(order):
            kept[at] |= {slot for slot in caption[at].ocr_matches if slot - step in kept[neighbour]}
    return [
        word._replace(ocr_matches=tuple(sorted(slots))) if word.word in own else word
        for word, slots in zip(caption, kept, strict=True)
    ]


def _side_by_side(groups: dict[str, np.ndarray], widths: dict[str, int], rows: int) -> np.ndarray:
    """Zero for a group that this image lacks."""
    parts = (
        groups[name].reshape(rows, width) if name in groups and width else np.zeros((rows, width))
        for name, width in widths.items()
    )
    return np.concatenate(list(parts), axis=1, dtype=np.float32)


def _present(array: np.ndarray | None, count: int, width: int) -> np.ndarray:
    return array if array is not None and width and count else np.zeros((count, width), np.float16)


def _nearest_first(slots: tuple[int, ...], previous: int, features: Features) -> tuple[int, ...]:
    """By distance where both boxes are known, and otherwise by the listed order, looking ahead first."""

    def remoteness(slot: int) -> tuple[bool, float, float]:
        relation = features.relations[previous, slot]
        return slot == previous, relation[DISTANCE] if relation.any() else np.inf, abs(slot - previous - 0.5)

    return tuple(sorted(slots, key=remoteness))
