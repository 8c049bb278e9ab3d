"""The pretrained model as a family: used as it is, or tuned with LoRA."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from torch import Tensor, nn

from lstmr.model.family import Family
from lstmr.model.pretrained import batching, sentence
from lstmr.model.pretrained.batching import VISUAL, Batch, Row, Turn
from lstmr.model.pretrained.decoding import generate
from lstmr.model.pretrained.guide import PIECES_PER_WORD, Guide
from lstmr.model.pretrained.legible import Legible, is_incidental, legible_tokens
from lstmr.model.pretrained.misreading import misread
from lstmr.model.pretrained.network import Network
from lstmr.model.pretrained.settings import UNTUNED, Settings
from lstmr.model.pretrained.swapping import Names, swap_name
from lstmr.model.pretrained.tokenizer import Tokenizer, prompt_words
from lstmr.model.sentence import Sentence
from lstmr.pipeline.engines.precision import Hardware, autocast, fastest
from lstmr.pipeline.engines.vlm.files import ModelFiles
from lstmr.pipeline.features.codec import unpack_words
from lstmr.pipeline.files import write_json
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.records import Item, Layout, Size, Word
from lstmr.pipeline.stages.base import Sample, Wanted
from lstmr.pipeline.text import WORD, is_letter

BASE_MODEL = "base_model.json"


class Example(NamedTuple):
    visual: np.ndarray
    words: list[str]  # For the prompt.
    captions: list[str]

    @property
    def nbytes(self) -> int:
        return self.visual.nbytes


class Pretrained(Family):
    Settings = Settings
    pretrained = True
    decoding_batch = 32
    objective = "softmax"

    def __init__(self, settings: Any, tuned: bool, respell: bool) -> None:
        """`respell` gives copied words the picture's capitals."""
        self.files = ModelFiles(settings.model)
        self.settings, self.tuned = settings.model_copy(update={"model": self.files.name}), tuned
        self.respell, self.names = respell, Names()
        self.tokenizer, self._stages = Tokenizer(self.files), self.stages(settings)

    @classmethod
    def stages(cls, settings: Any) -> Wanted:
        options = {"model": ModelFiles(settings.model).name, "precision": settings.precision}
        return {"tokens": {}, "visual_tokens": options}

    @classmethod
    def create(cls, settings: Any, variant: Variant, items: Sequence[Item]) -> Self:
        texts = ((item, [word.text for word in variant.words(item)]) for item in items)
        examples = [(caption, each) for item, each in texts for caption in _captions(item)]
        family = cls(settings, tuned=True, respell=sentence.keeps_case(examples))
        family.names = Names.learn(examples)
        return family

    @classmethod
    def load(cls, settings: Any, layout: Layout, folder: Path | None) -> Self:
        if folder is None:
            return cls(settings.model_copy(update=UNTUNED), tuned=False, respell=True)
        stored = json.loads((folder / BASE_MODEL).read_bytes())
        return cls(settings.model_copy(update={"model": stored["model"]}), True, stored["respell"])

    def save(self, folder: Path) -> None:
        write_json(folder / BASE_MODEL, {"model": self.files.name, "respell": self.respell}, indent=2)

    def build_network(self) -> Network:
        network = Network(self.files)
        if self.tuned:
            network.add_adapter(self.settings.rank, self.settings.tuned_layers)
        return network

    def count_captions(self, variant: Variant, item: Item) -> int:
        return len(_captions(item))

    def example(self, variant: Variant, item: Item) -> Example:
        visual, _, legible = self._read(variant.sample(item, self._stages))
        return Example(visual, prompt_words(legible, self.settings.prompt_tokens), _captions(item))

    def _read(self, sample: Sample) -> tuple[np.ndarray, list[Word], list[Legible]]:
        tokens = unpack_words(sample.records["tokens"])
        visual = sample.records["visual_tokens"]["features"]
        return visual, tokens, legible_tokens(tokens, self.settings.min_confidence)

    def collate(self, examples: Sequence[tuple[Example, range]], seed: int) -> Batch:
        random, rows = np.random.default_rng(seed), []
        for example, own in examples:
            read = misread(example.words, self.settings.misreading, random)
            texts = [(read, example.captions[index]) for index in own]
            if random.random() < self.settings.swap:
                captions = (texts[index][1] for index in random.permutation(len(texts)).tolist())
                swaps = (swap_name(read, each, self.names, self.tokenizer, random) for each in captions)
                texts += [swapped] if (swapped := next(filter(None, swaps), None)) else []
            count = len(example.visual)
            kept = np.sort(random.permutation(count)[int(count * self.settings.visual_dropout) :])
            turns = [self._turn(words, caption) for words, caption in texts]
            rows.append(Row(self.tokenizer.before_image, example.visual, kept, turns))
        return batching.collate(rows)

    def _turn(self, words: Sequence[str], caption: str) -> Turn:
        answer = [*self.tokenizer.encode(f" {caption}"), self.tokenizer.end]
        return self.tokenizer.prompt(words), answer[: PIECES_PER_WORD * self.settings.max_words]

    def losses(self, network: nn.Module, batch: Batch) -> Tensor:
        device = batch.targets.device.type
        with autocast(device, fastest(Hardware.here(device))):
            logits = network(batch)
        return nn.functional.cross_entropy(logits.float(), batch.targets, reduction="none")

    def decode(self, network: Any, samples: Sequence[Sample], greedy: bool) -> list[Sentence]:
        settings, tokenizer = self.settings, self.tokenizer
        visual, tokens, legible = zip(*map(self._read, samples), strict=True)
        image = tokenizer.before_image + [VISUAL] * len(visual[0])
        prompts = [image + tokenizer.prompt(prompt_words(each, settings.prompt_tokens)) for each in legible]
        guides = [Guide(tokenizer, each, settings, self.tuned) for each in legible]
        generate(network, prompts, np.concatenate(visual), guides)
        return list(map(self._finish, guides, tokens, legible, (sample.size for sample in samples)))

    def _finish(
        self, guide: Guide, tokens: list[Word], legible: list[Legible], size: Size | None
    ) -> Sentence:
        """A tuned model keeps the capitals and punctuation of its training captions."""
        text = sentence.tidy(guide.text, guide.cut_short)
        if not is_incidental(legible, tokens, size):
            text = sentence.mention(text, legible, tokens, self.settings.must_mention)
        text = text if self.tuned else sentence.as_sentence(text)
        traced = sentence.trace(text, tokens, self.respell, guide.confidence)
        return traced if self.tuned else sentence.doubt_untraced(traced)


def _captions(item: Item) -> list[str]:
    """On one line, and without the space that tokenised data sets put before a comma or a full stop."""
    texts = (" ".join(WORD.findall(caption)) for caption in item.captions if any(map(is_letter, caption)))
    return [re.sub(r" ([.,])(?= |$)", r"\1", text) for text in texts]
