"""A run's folder, and captioning with it. It holds safetensors and JSON, so loading runs no code."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from lstmr.manifests.errors import InputError, check_format
from lstmr.manifests.settings import Settings
from lstmr.model.lstm_r.batching import join_images
from lstmr.model.lstm_r.consensus import Caption, Consensus
from lstmr.model.lstm_r.decoding import greedy, sample
from lstmr.model.lstm_r.examples import Encoder
from lstmr.model.lstm_r.lexicon import Lexicon, spelling
from lstmr.model.lstm_r.network import Network
from lstmr.model.writing import DANGLING, Emitted
from lstmr.pipeline.engines.registry import resolve_device
from lstmr.pipeline.features.codec import FEATURE_STAGES
from lstmr.pipeline.files import replacing, write_json
from lstmr.pipeline.records import Features, Layout
from lstmr.pipeline.stages.base import Wanted

FORMAT = 1
WANTED: Wanted = {name: {} for name in (*FEATURE_STAGES, "captions")}
DESCRIPTION = "run.json"
LEXICON = "lexicon.json"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
LOG = "log.jsonl"
DECODING_IMAGES = 50
DECODING_ROWS = {"cpu": 400, "cuda": 8000}
CANDIDATES = 3 / 8  # For each fair sample that judges them.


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

    def caption(self, features: Iterable[Features], *, consensus: bool = True) -> list[list[Emitted]]:
        """One caption an image. `features` is read a batch at a time. `consensus=False` is greedy."""
        self.network.eval()
        index, fair = self.lexicon.vocabulary.index, self.settings.consensus * consensus
        width = fair + math.ceil(fair * CANDIDATES) or 1
        size = min(DECODING_IMAGES, max(DECODING_ROWS[self.device.type] // width, 1))
        captions, remaining = [], iter(features)
        while batch := list(islice(remaining, size)):
            images = join_images([self.encoder(each) for each in batch]).to(self.device)
            with torch.inference_mode(), self.autocast():
                network = self.network
                rows = (
                    sample(network, images, index, fair, width - fair)
                    if fair
                    else greedy(network, images, index)
                )
            for image, each in enumerate(batch):
                own = [self._words(row, each.texts) for row in rows[image * width : (image + 1) * width]]
                captions.append(list(self._consensus.choose(own[fair:], own[:fair]) if fair else own[0]))
        return captions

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
