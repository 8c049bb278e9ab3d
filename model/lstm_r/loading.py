"""Training batches, streamed from the shards in an order that depends only on the seed and the epoch."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

import numpy as np

from lstmr.manifests.errors import InputError
from lstmr.manifests.settings import Settings
from lstmr.model.lstm_r.batching import Images, Steps, join_captions, join_images
from lstmr.model.lstm_r.examples import Example
from lstmr.model.lstm_r.lexicon import Lexicon, Mentions, build_vocabulary, spelling
from lstmr.model.run import Run
from lstmr.pipeline.features.captions import CaptionRules
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.records import CaptionWord, Item

CACHE_BYTES = 256 << 20
PREFETCH = 3
SAMPLED_IMAGES = 1000

Plan = list[tuple[int, range]]  # One batch, as images and which of their captions.


class Batch(NamedTuple):
    images: Images
    steps: Steps


def captions_of(variant: Variant, item: Item, settings: Settings) -> list[list[CaptionWord]]:
    rules = CaptionRules(clean=settings.clean_captions, word_encoding=settings.word_encoding)
    return [caption for caption in variant.captions(item, rules) if caption]


def build_lexicon(variant: Variant, items: Sequence[Item], settings: Settings) -> Lexicon:
    def counted(item: Item) -> tuple[Mentions, list[str]]:
        tokens = (spelling(word.text) for word in variant.words(item))
        regions = variant.regions(item) if settings.max_objects else None
        return Mentions.of(tokens, captions_of(variant, item, settings)), (regions and regions.labels) or []

    def captions() -> Iterator[list[list[CaptionWord]]]:
        return (captions_of(variant, item, settings) for item in items)

    if settings.lexicon:
        lexicon = Lexicon.count(map(counted, items), settings)
    else:
        vocabulary = build_vocabulary(list(chain.from_iterable(captions())), settings.vocabulary_threshold)
        lexicon = Lexicon(vocabulary.words)
    if settings.consensus:
        lexicon.count_phrases(captions())
    return lexicon


class Loader:
    def __init__(self, run: Run, variant: Variant, items: Sequence[Item]) -> None:
        self.run, self.settings, self.variant, self.items = run, run.settings, variant, items
        size = 1 if self.settings.independent_captions else self.settings.batch_size
        counts = (len(captions_of(variant, item, self.settings)) for item in items)
        self.groups: Plan = [
            (image, range(first, min(first + size, count)))
            for image, count in enumerate(counts)
            for first in range(0, count, size)
        ]
        if not self.groups:
            raise InputError("No training caption has a word left after cleaning. Check the caption files.")
        self._cache: dict[int, Example] = {}
        self._cached_bytes = 0

    def plan(self, seed: int, epoch: int) -> list[Plan]:
        """One pass over the captions, or as many as make `min_epoch_steps` batches."""
        random = np.random.default_rng([seed, epoch])
        batches: list[Plan] = []
        while len(batches) < self.settings.min_epoch_steps:
            room = 0
            for index in random.permutation(len(self.groups)):
                group = self.groups[index]
                if len(group[1]) > room:
                    batches.append([])
                    room = self.settings.batch_size
                batches[-1].append(group)
                room -= len(group[1])
        return batches

    def _example(self, image: int) -> Example:
        if image in self._cache:
            return self._cache[image]
        item = self.items[image]
        features = self.variant.features(item)
        example = self.run.encoder(features, captions_of(self.variant, item, self.settings))
        # Every image is read once an epoch, so keeping the first ones serves as well as any eviction.
        if self._cached_bytes < CACHE_BYTES:
            self._cache[image] = example
            self._cached_bytes += example.nbytes
        return example

    def word_vectors(self) -> Iterator[np.ndarray]:
        """Those of a sample of the images."""
        for image in range(0, len(self.items), 1 + len(self.items) // SAMPLED_IMAGES):
            example = self._example(image)
            yield example.fasttext
            if self.run.encoder.sizes.objects_are_words:
                yield example.objects

    def batch(self, plan: Plan, seed: int = 0) -> Batch | None:
        if not plan:
            return None
        examples = [self._example(image) for image, _ in plan]
        captions = [
            [each.captions[index] for index in own] for each, (_, own) in zip(examples, plan, strict=True)
        ]
        if not self.settings.multi_label:
            random = np.random.default_rng(seed)
            captions = [
                [[(right[int(random.random() * len(right))],) for right in caption] for caption in own]
                for own in captions
            ]
        images, device = join_images(examples), self.run.device
        steps = join_captions(captions, images, self.run.encoder.sizes.words, self.settings.token_order)
        return Batch(images.to(device), steps.to(device))

    def stream(self, plans: Iterable[tuple[Plan, int]]) -> Iterator[Batch | None]:
        """The batches of plans with their seeds, read ahead by one thread."""
        with ThreadPoolExecutor(1) as reader:
            ahead: deque[Future[Batch | None]] = deque()
            for plan, seed in plans:
                ahead.append(reader.submit(self.batch, plan, seed))
                if len(ahead) > PREFETCH:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
