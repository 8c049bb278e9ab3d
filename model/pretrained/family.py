"""The pretrained model as a family: used as it is, or tuned with LoRA."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from lstmr.model.family import Family
from lstmr.model.pretrained.chat import Chat
from lstmr.model.pretrained.finishing import Style, finish
from lstmr.model.pretrained.guide import PIECES_PER_WORD, Guide, Guides
from lstmr.model.pretrained.network import ADAPTER_FILES, IGNORED, Batch, Network
from lstmr.model.pretrained.settings import UNTUNED, Settings
from lstmr.model.pretrained.swapping import Names, swap_name
from lstmr.model.sentence import SENTENCE_MARKS, Sentence
from lstmr.pipeline.engines.precision import Hardware, autocast, fastest
from lstmr.pipeline.engines.vlm.files import ModelFiles
from lstmr.pipeline.features.codec import unpack_transcript, unpack_words
from lstmr.pipeline.features.misreading import misread
from lstmr.pipeline.features.transcript import Transcript
from lstmr.pipeline.files import relative_if_near, write_json
from lstmr.pipeline.prepared.run_inputs import RunInputs
from lstmr.pipeline.records import Item, Layout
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
    decoding_batch = 24
    run_files = (BASE_MODEL, *ADAPTER_FILES)
    objective = "softmax"

    def __init__(self, settings: Any, style: Style) -> None:
        self.files = ModelFiles(settings.model)
        self.settings, self.style = settings.model_copy(update={"model": self.files.name}), style
        self.base_model, self.chat, self.names = self.files.digest, Chat(self.files), Names()

    @classmethod
    def stages(cls, settings: Any) -> Wanted:
        options = {"model": ModelFiles(settings.model).name, "precision": settings.precision}
        return {"text": {}, "tokens": {}, "visual_tokens": options}

    @classmethod
    def create(cls, settings: Any, inputs: RunInputs, items: Sequence[Item]) -> Self:
        texts = ((item, [word.text for word in inputs.variant.words(item)]) for item in items)
        examples = [(caption, each) for item, each in texts for caption in _captions(item)]
        family = cls(settings, Style.learn(examples))
        family.names = Names.learn(examples)
        return family

    @classmethod
    def load(cls, settings: Any, layout: Layout, folder: Path | None) -> Self:
        if folder is None:
            unset = {key: value for key, value in UNTUNED.items() if key not in settings.model_fields_set}
            return cls(settings.model_copy(update=unset), Style())
        stored = json.loads((folder / BASE_MODEL).read_bytes())
        model = str(folder / stored["model"]) if stored["model"].startswith(".") else stored["model"]
        style = Style(True, stored["respell"], stored.get("reads_names", False))
        return cls(settings.model_copy(update={"model": model}), style)

    def save(self, folder: Path) -> None:
        model, run = Path(self.files.name), folder.resolve()
        stored = {
            "model": relative_if_near(model, run, run.parents[2]) if model.is_absolute() else self.files.name,
            "respell": self.style.respell,
            "reads_names": self.style.reads_names,
        }
        write_json(folder / BASE_MODEL, stored, indent=2)

    def build_network(self) -> Network:
        network = Network(self.files)
        if self.style.tuned:
            network.add_adapter(self.settings.rank, self.settings.tuned_layers)
        return network

    def migrate_weights(
        self, network: nn.Module, weights: dict[str, Tensor], stored: dict[str, Any]
    ) -> dict[str, Tensor]:
        """Release 0.1 named them from the language model down: decoder.layers.N…"""
        own = {
            name[name.find(".layers.") :]: name
            for name, each in network.named_parameters()
            if each.requires_grad
        }
        return {own.get(name.removeprefix("decoder"), name): each for name, each in weights.items()}

    def export(self, network: Any, folder: Path) -> None:
        network.save_adapter(folder)

    def count_captions(self, inputs: RunInputs, item: Item) -> int:
        return len(_captions(item))

    def example(self, inputs: RunInputs, item: Item) -> Example:
        visual, text = _read(inputs.sample(item))
        return Example(visual, self._prompt_words(text), _captions(item))

    def _prompt_words(self, text: Transcript) -> list[str]:
        """The most prominent reliable ones. Capitals take many pieces, so they are written as names are."""
        chosen = text.reliable_part().most_prominent(self.settings.prompt_tokens)
        words = filter(None, (word.text.strip(SENTENCE_MARKS) for word in chosen))
        return [word.capitalize() if word.isalpha() else word for word in words]

    def _prompt(self, words: Sequence[str]) -> list[int]:
        return self.chat.prompt(self.settings.prompt + (f" Text: {' '.join(words)}" if words else ""))

    def collate(self, examples: Sequence[tuple[Example, range]], seed: int) -> Batch:
        random, settings = np.random.default_rng(seed), self.settings
        rows, answers, visual = [], [], []
        for example, caption in ((each, each.captions[index]) for each, own in examples for index in own):
            # Swapping alone would teach that any unfamiliar word is the name. Many are misreadings.
            damaged = (
                misread(word, "".join(example.words), random)
                if random.random() < settings.misreading
                else word
                for word in example.words
            )
            words = [word[:1].upper() + word[1:] for word in damaged if word]
            if random.random() < settings.swap:
                words, caption = swap_name(words, caption, self.names, self.chat, random) or (words, caption)
            answer = [*self.chat.encode(self.chat.space + caption), self.chat.end]
            answers.append(torch.tensor(answer[: PIECES_PER_WORD * settings.max_words]))
            rows.append(self._prompt(words) + answers[-1][:-1].tolist())
            visual.append(example.visual)
        # Rows are padded on the right, so that their positions are those of decoding.
        length = max(map(len, rows))
        starts = [len(row) - len(answer) for row, answer in zip(rows, answers, strict=True)]
        targets = torch.full((len(rows), length), IGNORED)
        for row, start, pieces in zip(targets, starts, answers, strict=True):
            row[start : start + len(pieces)] = pieces
        return Batch(
            self.chat.inputs(rows, "right"), torch.from_numpy(np.stack(visual)), targets[:, min(starts) :]
        )

    def losses(self, network: nn.Module, batch: Batch) -> Tensor:
        device, kept = batch.targets.device.type, batch.targets != IGNORED
        with autocast(device, fastest(Hardware.here(device))):
            logits = network(batch)
        return nn.functional.cross_entropy(logits[kept].float(), batch.targets[kept], reduction="none")

    def draft(self, network: Any, samples: Sequence[Sample]) -> list[Guide]:
        visual, texts = zip(*map(_read, samples), strict=True)
        guides = [Guide(self.chat, text, self.settings, self.style.tuned) for text in texts]
        inputs = self.chat.inputs([self._prompt(self._prompt_words(text)) for text in texts], "left")
        longest = PIECES_PER_WORD * self.settings.max_words + 1
        network.generate(inputs, torch.from_numpy(np.stack(visual)), Guides(guides), self.chat.end, longest)
        return guides

    def decode(self, network: Any, samples: Sequence[Sample], greedy: bool) -> list[Sentence]:
        return [finish(guide, self.style) for guide in self.draft(network, samples)]


def _read(sample: Sample) -> tuple[np.ndarray, Transcript]:
    text = unpack_transcript(sample.records["text"]).of_tokens(unpack_words(sample.records["tokens"]))
    return sample.records["visual_tokens"]["features"], text


def _captions(item: Item) -> list[str]:
    """On one line, and without the space that tokenised data sets put before a comma or a full stop."""
    texts = (" ".join(WORD.findall(caption)) for caption in item.captions if any(map(is_letter, caption)))
    return [re.sub(r" ([.,])(?= |$)", r"\1", text) for text in texts]
