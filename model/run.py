"""A run's folder, and captioning with it. Weights are safetensors and the rest is JSON, so no code is loaded."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from lstmr.manifests.errors import InputError, check_format
from lstmr.manifests.settings import Settings
from lstmr.model.batching import join_images
from lstmr.model.decoding import search
from lstmr.model.examples import Encoder
from lstmr.model.lexicon import Lexicon
from lstmr.model.network import Network
from lstmr.model.writing import DANGLING, Emitted
from lstmr.pipeline.engines.registry import resolve_device
from lstmr.pipeline.files import replacing, write_json
from lstmr.pipeline.records import Features, Layout
from lstmr.pipeline.text import normalise

FORMAT = 1
DESCRIPTION = "run.json"
LEXICON = "lexicon.json"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
LOG = "log.jsonl"
DECODING_BATCH = 50


class Run:
    """A network with all that it takes to turn features into words."""

    def __init__(
        self, folder: Path, description: dict[str, Any], lexicon: Lexicon, device: torch.device
    ) -> None:
        self.folder, self.description, self.lexicon, self.device = folder, description, lexicon, device
        self.settings = Settings.parse(description["settings"], folder / DESCRIPTION)
        self.variant: str = description["variant"]
        self.layout = Layout(**description["layout"])
        self.encoder = Encoder(self.settings, self.layout, lexicon)
        self.network = Network(self.settings, self.encoder.sizes).to(device)

    @classmethod
    def load(cls, folder: Path | str, device: str = "auto") -> "Run":
        folder = Path(folder)
        description = read_description(folder)
        if not (folder / WEIGHTS).exists():
            raise InputError(f"{folder} has no weights yet. Finish its training with `lstmr train --resume`.")
        with intact(folder), torch.random.fork_rng(devices=[]):
            run = cls(folder, description, read_lexicon(folder), torch.device(resolve_device(device)))
            run.network.load_state_dict(read_tensors(folder / WEIGHTS)[0])
        return run

    def save_description(self) -> None:
        write_json(self.folder / LEXICON, asdict(self.lexicon))
        write_json(self.folder / DESCRIPTION, self.description, indent=2)

    def autocast(self) -> torch.autocast:
        on_gpu = self.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.autocast(self.device.type, torch.bfloat16, enabled=on_gpu)

    def caption(self, features: Iterable[Features]) -> list[list[Emitted]]:
        """One caption an image. `features` is read a batch at a time."""
        self.network.eval()
        captions, remaining = [], iter(features)
        while batch := list(islice(remaining, DECODING_BATCH)):
            images = join_images([self.encoder(each) for each in batch]).to(self.device)
            with torch.inference_mode(), self.autocast():
                found = search(self.network, images, self.lexicon.vocabulary.index, self.settings.beam)
            for classes, each in zip(found, batch, strict=True):
                words = self.words(classes, each.texts)
                cut_short = self.settings.tidy and len(words) == self.settings.max_words
                while cut_short and len(words) > 1 and words[-1].text in DANGLING:
                    words.pop()
                captions.append(words)
        return captions

    def words(self, classes: Sequence[int], texts: Sequence[str]) -> list[Emitted]:
        vocabulary = self.lexicon.words
        tokens = (each - len(vocabulary) - 1 for each in classes)
        return [
            Emitted(vocabulary[each])
            if token < 0
            else Emitted(normalise(texts[token]) or texts[token], token)
            for each, token in zip(classes, tokens, strict=True)
        ]


@contextmanager
def intact(folder: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"The run {folder} cannot be read: {error}\nCopy it again, or train it anew."
        ) from None


def read_description(folder: Path) -> dict[str, Any]:
    path = folder / DESCRIPTION
    if not path.is_file():
        raise InputError(
            f"{folder} is not a run: it has no {DESCRIPTION}. `lstmr train` writes WORK/runs/NAME."
        )
    with intact(folder):
        description = dict(json.loads(path.read_bytes()))
    check_format(description.get("format"), FORMAT, path)
    return description


def read_lexicon(folder: Path) -> Lexicon:
    return Lexicon(**json.loads((folder / LEXICON).read_bytes()))


def write_tensors(path: Path, tensors: Mapping[str, Tensor], notes: object = None) -> None:
    content = save(dict(tensors), {"lstmr": json.dumps({"format": FORMAT, "notes": notes})})
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    with safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["lstmr"])
        check_format(header["format"], FORMAT, path)
        return {name: file.get_tensor(name) for name in file.keys()}, header["notes"]  # noqa: SIM118
