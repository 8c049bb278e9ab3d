"""LSTM-R as a family: from stored records to batches, and from classes back to words."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from lstmr.manifests.errors import InputError, check_format
from lstmr.model.family import Family, to_device
from lstmr.model.lstm_r import decoding
from lstmr.model.lstm_r.batching import Batch, FeatureBatch, collate_features, collate_targets
from lstmr.model.lstm_r.consensus import Caption, Consensus, agreement, most_fluent
from lstmr.model.lstm_r.examples import Example, ExampleBuilder, with_near_misses
from lstmr.model.lstm_r.grammar import Grammar
from lstmr.model.lstm_r.lexicon import MOST_PHRASE_IMAGES, Lexicon, Mentions, build_vocabulary, spelling
from lstmr.model.lstm_r.network import Network, multi_label_loss
from lstmr.model.lstm_r.plus import PlusNetwork, softmax_loss
from lstmr.model.lstm_r.settings import Settings
from lstmr.model.lstm_r.swapping import swap_names
from lstmr.model.lstm_r.whitening import Whitening
from lstmr.model.lstm_r.written_form import Written, WrittenForm
from lstmr.model.writing import Emitted, Sentence, spell, written
from lstmr.pipeline.features.captions import CaptionRules, caption_spans
from lstmr.pipeline.features.codec import FEATURE_STAGES, unpack_features
from lstmr.pipeline.features.vocabulary import UNK
from lstmr.pipeline.files import write_json
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.records import CaptionWord, Features, Item, Layout
from lstmr.pipeline.stages.base import Sample, Wanted

LEXICON, WRITING, WRITING_FORMAT = "lexicon.json", "writing.json", 1
BY_WORD = ("word_embedding.weight", "word_scores.weight", "word_scores.bias", "label_embedding.weight")
WHITENING_IMAGES = 1000


class LstmR(Family):
    Settings = Settings

    def __init__(
        self,
        settings: Any,
        layout: Layout,
        lexicon: Lexicon,
        grammar: Grammar | None = None,
        form: WrittenForm | None = None,
    ) -> None:
        """Without a grammar and a written form of its own, a run keeps to the rules of English."""
        self.settings, self.layout, self.lexicon = settings, layout, lexicon
        self.grammar, self.form = grammar or Grammar(), form
        self.steps = self.grammar.steps(settings.max_words)
        self.build_example = ExampleBuilder(settings, layout, lexicon, self.steps)
        self.sizes, self.objective = self.build_example.sizes, settings.loss
        self.consensus = Consensus(lexicon.phrases, lexicon.phrase_images, self.steps)

    @classmethod
    def stages(cls, settings: Any) -> Wanted:
        return {name: {} for name in (*FEATURE_STAGES, "captions")}

    @classmethod
    def create(cls, settings: Any, variant: Variant, items: Sequence[Item]) -> Self:
        lexicon = _count_words(settings, variant, items)
        return cls(settings, variant.layout, lexicon)._learn_form(variant, items)

    def extended(self, settings: Any, variant: Variant, items: Sequence[Item]) -> Self:
        lexicon = self.lexicon.updated(_count_words(settings, variant, items))
        return type(self)(settings, self.layout, lexicon, self.grammar, self.form)._learn_form(variant, items)

    def _learn_form(self, variant: Variant, items: Sequence[Item]) -> Self:
        settings, lexicon = self.settings, self.lexicon
        if not settings.written_form:
            return type(self)(settings, self.layout, lexicon)
        captions = list(_as_written(settings, variant, items, lexicon))
        grammar = Grammar.learn([each.words for each in captions], self.grammar if self.form else None)
        form = WrittenForm.learn(captions, lexicon.vocabulary.index)
        return type(self)(
            settings, self.layout, lexicon, grammar, self.form.updated(form) if self.form else form
        )

    @classmethod
    def load(cls, settings: Any, layout: Layout, folder: Path | None) -> Self:
        assert folder
        lexicon = Lexicon(**json.loads((folder / LEXICON).read_bytes()))
        if not settings.written_form:
            return cls(settings, layout, lexicon)
        stored = json.loads((folder / WRITING).read_bytes())
        check_format(stored["format"], WRITING_FORMAT, folder / WRITING)
        return cls(settings, layout, lexicon, Grammar(**stored["grammar"]), WrittenForm(**stored["form"]))

    def save(self, folder: Path) -> None:
        write_json(folder / LEXICON, asdict(self.lexicon))
        if self.form:
            stored = {"format": WRITING_FORMAT, "grammar": vars(self.grammar), "form": vars(self.form)}
            write_json(folder / WRITING, stored)

    def build_network(self) -> Network:
        own = self.settings
        plus = self.sizes.token_features or own.readout or own.copy_once or own.loss == "softmax"
        return (PlusNetwork if plus else Network)(own, self.sizes)

    def initialise(self, network: nn.Module, variant: Variant, items: Sequence[Item]) -> None:
        if isinstance(network.whitening, Whitening):
            examples = (self.example(variant, item) for item in items[:: 1 + len(items) // WHITENING_IMAGES])
            parts = ("fasttext", "objects") if self.sizes.objects_are_words else ("fasttext",)
            network.whitening.fit(getattr(example, part) for example in examples for part in parts)

    def inherit(self, network: nn.Module, earlier: Self, weights: dict[str, Tensor]) -> None:
        """New words start as <UNK> was, and share its probability. New class names start as none."""
        fresh, weights = network.state_dict(), dict(weights)
        for name in filter(weights.__contains__, BY_WORD):
            if name in fresh and (new := len(fresh[name]) - len(weights[name])) > 0:
                first = weights[name][:1] - (math.log(new) if name.endswith("bias") else 0)
                weights[name] = torch.cat([weights[name], first.expand(new, *first.shape[1:])])
        if "label_embedding.weight" in fresh:
            weights.setdefault("label_embedding.weight", torch.zeros_like(fresh["label_embedding.weight"]))
        if {name: each.shape for name, each in fresh.items()} != {
            n: each.shape for n, each in weights.items()
        }:
            changed = (
                f"{key}={value}" for key, value in earlier.settings if value != getattr(self.settings, key)
            )
            raise InputError(
                "These settings make another network than the earlier run's, so its weights do not fit. "
                f"It has {', '.join(changed)}."
            )
        network.load_state_dict(weights)

    def count_captions(self, variant: Variant, item: Item) -> int:
        return len(captions_of(variant, item, self.settings))

    def example(self, variant: Variant, item: Item) -> Example:
        return self.build_example(variant.features(item), captions_of(variant, item, self.settings))

    def collate(self, examples: Sequence[tuple[Example, range]], seed: int) -> Batch:
        random = np.random.default_rng(seed)
        images = [
            example._replace(captions=example.captions[own.start : own.stop]) for example, own in examples
        ]
        if self.settings.swap:
            images = swap_names(images, self.settings, self.sizes.words, random)
        captions = [image.captions for image in images]
        if not self.settings.multi_label:
            captions = [
                [[(right[int(random.random() * len(right))],) for right in caption] for caption in own]
                for own in captions
            ]
        features = collate_features(images)
        targets = collate_targets(captions, features, self.sizes.words, self.settings.token_order)
        return Batch(features, targets)

    def losses(self, network: nn.Module, batch: Batch) -> Tensor:
        loss = softmax_loss if self.settings.loss == "softmax" else multi_label_loss
        return loss(network(*batch), batch.targets)

    def decode(self, network: Any, samples: Sequence[Sample], greedy: bool) -> list[Sentence]:
        images = [unpack_features(sample.records, sample.size, self.layout) for sample in samples]
        return [
            Sentence(list(words), *self._write(words, image.texts), confidence)
            for image, (words, confidence) in zip(
                images, self.decode_words(network, images, greedy), strict=True
            )
        ]

    def decode_words(
        self, network: Network, images: Sequence[Features], greedy: bool
    ) -> Iterator[tuple[Caption, float]]:
        """Each image's caption and confidence.

        How a product rounds depends on the shape of the batch, so only `greedy` takes images together.
        """
        rules, device = (self.lexicon.vocabulary.index, self.grammar), network.ocr_unknown.device
        for batch in [images] if greedy else ([image] for image in images):
            features = to_device(collate_features(list(map(self.build_example, batch))), device)
            if self.settings.consensus and not greedy:
                yield self._by_consensus(network, features, batch[0].texts)
            else:
                for image, row in zip(batch, decoding.greedy(network, features, *rules), strict=True):
                    yield self._words(row.classes, image.texts), math.exp(row.log_probability)

    def _by_consensus(
        self, network: Network, features: FeatureBatch, texts: Sequence[str]
    ) -> tuple[Caption, float]:
        fair, fluent = self.settings.consensus, self.settings.fluent
        given = network, features, self.lexicon.vocabulary.index, self.grammar
        # A second round of splices makes up for fewer candidates, but reads worse.
        likely, rounds = (fair, 1) if fluent else (math.ceil(fair * 3 / 8), 2)
        drawn = [self._words(row.classes, texts) for row in decoding.sample(*given, fair, likely)]
        values = self.consensus.weigh(drawn[fair:], drawn[:fair], rounds)
        if fluent:
            chosen = most_fluent(values, self.grammar, partial(decoding.rate, *given))
        else:
            chosen = max(values, key=values.__getitem__)
        return chosen, agreement(chosen, values[chosen])

    def _words(self, classes: Sequence[int], texts: Sequence[str]) -> Caption:
        vocabulary, words = self.lexicon.words, []
        for each in classes:
            token = each - len(vocabulary) - 1
            word = vocabulary[each if each < len(vocabulary) else UNK]
            words.append(Emitted(word) if token < 0 else Emitted(spelling(texts[token]), token))
        cut_short = self.settings.tidy and len(words) == self.steps
        while cut_short and len(words) > 1 and words[-1].text in self.grammar.dangling:
            words.pop()
        return tuple(words)

    def _write(self, words: Caption, texts: Sequence[str]) -> tuple[list[str], str]:
        return self.form.write(words, texts) if self.form else (spell(words, texts), written(words, texts))


def captions_of(variant: Variant, item: Item, settings: Settings) -> list[list[CaptionWord]]:
    return [caption for caption in variant.captions(item, _rules(settings)) if caption]


def _rules(settings: Settings) -> CaptionRules:
    learnt = settings.written_form
    return CaptionRules(settings.clean_captions, settings.word_encoding, any_script=learnt, affixes=learnt)


def _count_words(settings: Settings, variant: Variant, items: Sequence[Item]) -> Lexicon:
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
    return lexicon


def _as_written(
    settings: Settings, variant: Variant, items: Sequence[Item], lexicon: Lexicon
) -> Iterator[Written]:
    for item in items[:: 1 + len(items) // MOST_PHRASE_IMAGES]:
        texts = [word.text for word in variant.words(item)]
        for caption in item.captions:
            spans = caption_spans(caption, texts, _rules(settings))
            if settings.near_misses:
                (words,) = with_near_misses([[span.word for span in spans]], texts, lexicon.vocabulary.index)
                spans = [span._replace(word=word) for span, word in zip(spans, words, strict=True)]
            if spans:
                yield Written.of(caption, spans, texts)
