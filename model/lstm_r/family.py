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
from lstmr.model.lstm_r import decoding, migration
from lstmr.model.lstm_r.augmentation import augment
from lstmr.model.lstm_r.batching import Batch, FeatureBatch, collate_features, collate_targets
from lstmr.model.lstm_r.consensus import Caption, Consensus, agreement, most_fluent
from lstmr.model.lstm_r.examples import Example, ExampleBuilder, with_near_misses
from lstmr.model.lstm_r.grammar import Grammar
from lstmr.model.lstm_r.lexicon import MOST_PHRASE_IMAGES, Lexicon, Mentions, build_vocabulary, spelling
from lstmr.model.lstm_r.network import Network, multi_label_loss
from lstmr.model.lstm_r.plus import PlusNetwork, softmax_loss
from lstmr.model.lstm_r.settings import Settings
from lstmr.model.lstm_r.whitening import Whitening
from lstmr.model.lstm_r.written_form import Written, WrittenForm
from lstmr.model.sentence import DANGLING, Emitted, Sentence, spell, without_chance_matches, written
from lstmr.pipeline.features.captions import CaptionRules, Span, caption_spans
from lstmr.pipeline.features.codec import (
    FEATURE_STAGES,
    unpack_captions,
    unpack_features,
    unpack_regions,
    unpack_spans,
)
from lstmr.pipeline.features.vocabulary import UNK
from lstmr.pipeline.files import write_json
from lstmr.pipeline.prepared.run_inputs import RunInputs
from lstmr.pipeline.records import CaptionWord, Item, Layout
from lstmr.pipeline.stages.base import Sample, Wanted

LEXICON, WRITING, WRITING_FORMAT = "lexicon.json", "writing.json", 1
BY_WORD = ("word_embedding.weight", "word_scores.weight", "word_scores.bias", "label_embedding.weight")
WHITENING_IMAGES = 1000


class LstmR(Family):
    Settings = Settings
    run_files = (LEXICON, WRITING)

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
        self.build_example = ExampleBuilder(settings, layout, lexicon, self.grammar)
        self.sizes, self.objective = self.build_example.sizes, "softmax" if settings.plus else "sigmoid"
        self.consensus = Consensus(lexicon.phrases, lexicon.phrase_images, self.steps)

    @classmethod
    def stages(cls, settings: Any) -> Wanted:
        own = ("offsets", "caption_spans") if settings.plus else ()
        return {name: {} for name in (*FEATURE_STAGES, "captions", *own)}

    @classmethod
    def create(cls, settings: Any, inputs: RunInputs, items: Sequence[Item]) -> Self:
        lexicon = _count_words(settings, inputs, items)
        return cls(settings, inputs.layout, lexicon)._learn_form(inputs, items)

    def extended(self, settings: Any, inputs: RunInputs, items: Sequence[Item]) -> Self:
        lexicon = self.lexicon.updated(_count_words(settings, inputs, items))
        return type(self)(settings, self.layout, lexicon, self.grammar, self.form)._learn_form(inputs, items)

    def _learn_form(self, inputs: RunInputs, items: Sequence[Item]) -> Self:
        settings, lexicon = self.settings, self.lexicon
        if not settings.plus:
            return type(self)(settings, self.layout, lexicon)
        captions = list(_as_written(settings, inputs, items, lexicon))
        grammar = Grammar.learn([each.words for each in captions], self.grammar if self.form else None)
        is_own = frozenset(grammar.own).__contains__
        captions = [each._replace(words=without_chance_matches(each.words, is_own)) for each in captions]
        form = WrittenForm.learn(captions, lexicon.vocabulary.index)
        return type(self)(
            settings, self.layout, lexicon, grammar, self.form.updated(form) if self.form else form
        )

    @classmethod
    def load(cls, settings: Any, layout: Layout, folder: Path | None) -> Self:
        assert folder
        lexicon = Lexicon(**json.loads((folder / LEXICON).read_bytes()))
        if not (folder / WRITING).exists():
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
        return (PlusNetwork if self.settings.plus else Network)(self.settings, self.sizes)

    def migrate_weights(
        self, network: nn.Module, weights: dict[str, Tensor], stored: dict[str, Any]
    ) -> dict[str, Tensor]:
        columns = {
            "relation_embedding.0.weight": self.build_example.pair_columns,
            "cue_embedding.0.weight": self.build_example.token_columns,
        }
        return migration.weights(weights, stored, dict(network.named_parameters()), columns)

    def initialise(self, network: nn.Module, inputs: RunInputs, items: Sequence[Item]) -> None:
        if isinstance(network.whitening, Whitening):
            examples = (self.example(inputs, item) for item in items[:: 1 + len(items) // WHITENING_IMAGES])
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

    def count_captions(self, inputs: RunInputs, item: Item) -> int:
        return len(captions_of(inputs, item, self.settings))

    def example(self, inputs: RunInputs, item: Item) -> Example:
        return self._example(
            inputs.sample(item, *FEATURE_STAGES, "offsets"), captions_of(inputs, item, self.settings)
        )

    def _example(self, sample: Sample, captions: Sequence[list[CaptionWord]] = ()) -> Example:
        features = unpack_features(sample.records, sample.size, self.layout)
        return self.build_example(features, sample.records.get("offsets"), captions)

    def collate(self, examples: Sequence[tuple[Example, range]], seed: int) -> Batch:
        random = np.random.default_rng(seed)
        images = [
            example._replace(captions=example.captions[own.start : own.stop]) for example, own in examples
        ]
        if self.settings.plus:
            images = augment(images, self.sizes.words, random)
        captions = [image.captions for image in images]
        if not self.settings.multi_label:
            captions = [
                [[(right[int(random.random() * len(right))],) for right in caption] for caption in own]
                for own in captions
            ]
        features = collate_features(images)
        targets = collate_targets(captions, features, self.sizes.words, self.settings.plus)
        return Batch(features, targets)

    def losses(self, network: nn.Module, batch: Batch) -> Tensor:
        loss = softmax_loss if self.settings.plus else multi_label_loss
        return loss(network(*batch), batch.targets)

    def decode(self, network: Any, samples: Sequence[Sample], greedy: bool) -> list[Sentence]:
        decoded = self.decode_words(network, list(map(self._example, samples)), greedy)
        return [self._sentence(*each, sample.texts) for each, sample in zip(decoded, samples, strict=True)]

    def decode_words(
        self, network: Network, images: Sequence[Example], greedy: bool
    ) -> Iterator[tuple[Caption, float]]:
        """Each image's caption and confidence.

        How a product rounds depends on the shape of the batch, so only `greedy` takes images together.
        """
        rules, device = (self.lexicon.vocabulary.index, self.grammar), network.ocr_unknown.device
        for batch in [images] if greedy else ([image] for image in images):
            features = to_device(collate_features(batch), device)
            if self.settings.consensus and not greedy:
                yield self._by_consensus(network, features, batch[0].words)
            else:
                for image, row in zip(batch, decoding.greedy(network, features, *rules), strict=True):
                    yield self._words(row.classes, image.words), math.exp(row.log_probability)

    def _by_consensus(
        self, network: Network, features: FeatureBatch, tokens: Sequence[str]
    ) -> tuple[Caption, float]:
        count, given = (
            self.settings.consensus,
            (network, features, self.lexicon.vocabulary.index, self.grammar),
        )
        drawn = [self._words(row.classes, tokens) for row in decoding.sample(*given, count)]
        values = self.consensus.weigh(candidates=drawn[count:], samples=drawn[:count])
        chosen = most_fluent(values, self.grammar, partial(decoding.rate, *given))
        return chosen, agreement(chosen, values[chosen])

    def _words(self, classes: Sequence[int], tokens: Sequence[str]) -> Caption:
        vocabulary, words = self.lexicon.words, []
        for each in classes:
            token = each - len(vocabulary) - 1
            word = vocabulary[each if each < len(vocabulary) else UNK]
            words.append(Emitted(word) if token < 0 else Emitted(tokens[token], token))
        # A caption that ran out of steps may end on a word that ends none.
        while (
            self.settings.plus
            and words[1:]
            and words[-1].token is None
            and words[-1].text in self.grammar.dangling
        ):
            words.pop()
        return tuple(words)

    def _sentence(self, words: Caption, confidence: float, texts: Sequence[str]) -> Sentence:
        traced = without_chance_matches(
            words, lambda word: word in DANGLING or word in self.grammar.recurring
        )
        spelt, text = (
            self.form.write(words, texts) if self.form else (spell(traced, texts), written(traced, texts))
        )
        return Sentence(traced, spelt, text, confidence)


def captions_of(inputs: RunInputs, item: Item, settings: Settings) -> list[list[CaptionWord]]:
    if not settings.plus and settings.clean_captions and settings.word_encoding:
        return list(filter(None, unpack_captions(inputs.sample(item, "captions").records["captions"])))
    return [[span.word for span in spans] for spans in _spans(inputs, item, settings) if spans]


def _spans(inputs: RunInputs, item: Item, settings: Settings) -> list[list[Span]]:
    """The shards hold the words of `paper` and of `plus`. Only Table 3's other rules are applied here."""
    if settings.plus and settings.clean_captions and settings.word_encoding:
        return unpack_spans(inputs.sample(item, "caption_spans").records["caption_spans"])
    rules = CaptionRules(settings.clean_captions, settings.word_encoding, settings.plus, settings.plus)
    texts = inputs.sample(item, "tokens").texts
    return [caption_spans(caption, texts, rules) for caption in item.captions]


def _count_words(settings: Settings, inputs: RunInputs, items: Sequence[Item]) -> Lexicon:
    def counted(item: Item) -> tuple[Mentions, list[str]]:
        sample = inputs.sample(item, "tokens", *["objects"] * bool(settings.max_objects))
        labels = unpack_regions(sample.records["objects"]).labels if "objects" in sample.records else None
        return Mentions.of(map(spelling, sample.texts), captions_of(inputs, item, settings)), labels or []

    captions = (captions_of(inputs, item, settings) for item in items)
    if not settings.plus:
        return Lexicon(build_vocabulary(list(chain(*captions)), settings.vocabulary_threshold).words)
    lexicon = Lexicon.count(map(counted, items), settings)
    lexicon.count_phrases(captions)
    return lexicon


def _as_written(
    settings: Settings, inputs: RunInputs, items: Sequence[Item], lexicon: Lexicon
) -> Iterator[Written]:
    for item in items[:: 1 + len(items) // MOST_PHRASE_IMAGES]:
        texts = inputs.sample(item, "tokens").texts
        for caption, spans in zip(item.captions, _spans(inputs, item, settings), strict=True):
            (words,) = with_near_misses([[span.word for span in spans]], texts, lexicon.vocabulary.index)
            if spans:
                yield Written.of(
                    caption,
                    [span._replace(word=word) for span, word in zip(spans, words, strict=True)],
                    texts,
                )
