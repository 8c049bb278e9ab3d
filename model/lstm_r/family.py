"""LSTM-R as a family: from stored records to batches, and from classes back to words."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from torch import Tensor, nn

from lstmr.model.family import Family, to_device
from lstmr.model.lstm_r import decoding
from lstmr.model.lstm_r.batching import Batch, collate_features, collate_targets
from lstmr.model.lstm_r.consensus import Caption, Consensus
from lstmr.model.lstm_r.examples import Example, ExampleBuilder
from lstmr.model.lstm_r.lexicon import Lexicon, Mentions, build_vocabulary, spelling
from lstmr.model.lstm_r.network import Network, multi_label_loss
from lstmr.model.lstm_r.plus import PlusNetwork, softmax_loss
from lstmr.model.lstm_r.settings import Settings
from lstmr.model.lstm_r.whitening import Whitening
from lstmr.model.writing import DANGLING, Emitted, Sentence, spell, written
from lstmr.pipeline.features.captions import CaptionRules
from lstmr.pipeline.features.codec import FEATURE_STAGES, unpack_features
from lstmr.pipeline.files import write_json
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.records import CaptionWord, Features, Item, Layout
from lstmr.pipeline.stages.base import Sample, Wanted

LEXICON = "lexicon.json"
WHITENING_IMAGES = 1000
DECODING_ROWS = {"cpu": 400, "cuda": 8000}
CANDIDATES = 3 / 8  # For each fair sample that judges them.


class LstmR(Family):
    Settings = Settings

    def __init__(self, settings: Any, layout: Layout, lexicon: Lexicon) -> None:
        self.settings, self.layout, self.lexicon = settings, layout, lexicon
        self.build_example = ExampleBuilder(settings, layout, lexicon)
        self.sizes, self.objective = self.build_example.sizes, settings.loss

    @classmethod
    def stages(cls, settings: Any) -> Wanted:
        return {name: {} for name in (*FEATURE_STAGES, "captions")}

    @classmethod
    def create(cls, settings: Any, variant: Variant, items: Sequence[Item]) -> Self:
        def counted(item: Item) -> tuple[Mentions, list[str]]:
            tokens = (spelling(word.text) for word in variant.words(item))
            regions = variant.regions(item) if settings.max_objects else None
            labels = (regions and regions.labels) or []
            return Mentions.of(tokens, captions_of(variant, item, settings)), labels

        def captions() -> Iterator[list[list[CaptionWord]]]:
            return (captions_of(variant, item, settings) for item in items)

        if settings.lexicon:
            lexicon = Lexicon.count(map(counted, items), settings)
        else:
            lexicon = Lexicon(build_vocabulary(list(chain(*captions())), settings.vocabulary_threshold).words)
        if settings.consensus:
            lexicon.count_phrases(captions())
        return cls(settings, variant.layout, lexicon)

    @classmethod
    def load(cls, settings: Any, layout: Layout, folder: Path | None) -> Self:
        assert folder
        return cls(settings, layout, Lexicon(**json.loads((folder / LEXICON).read_bytes())))

    def save(self, folder: Path) -> None:
        write_json(folder / LEXICON, asdict(self.lexicon))

    def build_network(self) -> Network:
        own = self.settings
        plus = self.sizes.token_features or own.readout or own.copy_once or own.loss == "softmax"
        return (PlusNetwork if plus else Network)(own, self.sizes)

    def initialise(self, network: nn.Module, variant: Variant, items: Sequence[Item]) -> None:
        if isinstance(network.whitening, Whitening):
            examples = (self.example(variant, item) for item in items[:: 1 + len(items) // WHITENING_IMAGES])
            parts = ("fasttext", "objects") if self.sizes.objects_are_words else ("fasttext",)
            network.whitening.fit(getattr(example, part) for example in examples for part in parts)

    def count_captions(self, variant: Variant, item: Item) -> int:
        return len(captions_of(variant, item, self.settings))

    def example(self, variant: Variant, item: Item) -> Example:
        return self.build_example(variant.features(item), captions_of(variant, item, self.settings))

    def collate(self, examples: Sequence[tuple[Example, range]], seed: int) -> Batch:
        captions = [example.captions[own.start : own.stop] for example, own in examples]
        if not self.settings.multi_label:
            random = np.random.default_rng(seed)
            captions = [
                [[(right[int(random.random() * len(right))],) for right in caption] for caption in own]
                for own in captions
            ]
        features = collate_features([example for example, _ in examples])
        targets = collate_targets(captions, features, self.sizes.words, self.settings.token_order)
        return Batch(features, targets)

    def losses(self, network: nn.Module, batch: Batch) -> Tensor:
        loss = softmax_loss if self.settings.loss == "softmax" else multi_label_loss
        return loss(network(*batch), batch.targets)

    def decode(self, network: Any, samples: Sequence[Sample], greedy: bool) -> list[Sentence]:
        images = [unpack_features(sample.records, sample.size, self.layout) for sample in samples]
        return [
            Sentence(list(words), spell(words, image.texts), written(words, image.texts))
            for image, words in zip(images, self.decode_words(network, images, greedy), strict=True)
        ]

    def decode_words(self, network: Network, images: Sequence[Features], greedy: bool) -> Iterator[Caption]:
        index, device = self.lexicon.vocabulary.index, network.ocr_unknown.device
        fair = 0 if greedy else self.settings.consensus
        width = fair + math.ceil(fair * CANDIDATES) or 1
        size = max(DECODING_ROWS[device.type] // width, 1)
        for batch in (images[start : start + size] for start in range(0, len(images), size)):
            features = to_device(collate_features(list(map(self.build_example, batch))), device)
            if fair:
                rows = decoding.sample(network, features, index, fair, width - fair)
            else:
                rows = decoding.greedy(network, features, index)
            for number, image in enumerate(batch):
                own = [self._words(row, image.texts) for row in rows[number * width : (number + 1) * width]]
                yield self._consensus.choose(own[fair:], own[:fair]) if fair else own[0]

    @cached_property
    def _consensus(self) -> Consensus:
        return Consensus(self.lexicon.phrases, self.lexicon.phrase_images, self.settings.max_words)

    def _words(self, classes: Sequence[int], texts: Sequence[str]) -> Caption:
        vocabulary, words = self.lexicon.words, []
        for each in classes:
            token = each - len(vocabulary) - 1
            words.append(Emitted(vocabulary[each]) if token < 0 else Emitted(spelling(texts[token]), token))
        cut_short = self.settings.tidy and len(words) == self.settings.max_words
        while cut_short and len(words) > 1 and words[-1].text in DANGLING:
            words.pop()
        return tuple(words)


def captions_of(variant: Variant, item: Item, settings: Settings) -> list[list[CaptionWord]]:
    rules = CaptionRules(clean=settings.clean_captions, word_encoding=settings.word_encoding)
    return [caption for caption in variant.captions(item, rules) if caption]
