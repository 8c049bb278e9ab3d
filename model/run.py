"""A run's folder, and captioning with it. It holds safetensors and JSON, so loading runs no code."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from lstmr.manifests.errors import InputError, check_format
from lstmr.manifests.schema import DEFAULT_VARIANT
from lstmr.manifests.settings import preset_names
from lstmr.model.family import DEFAULT_FAMILY, Family, family_of, find_family, load_settings
from lstmr.model.writing import Sentence
from lstmr.pipeline.engines.registry import resolve_device
from lstmr.pipeline.files import replacing
from lstmr.pipeline.records import Layout
from lstmr.pipeline.stages.base import Sample

FORMAT = 1
DESCRIPTION = "run.json"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
LOG = "log.jsonl"


class Run:
    """A network with all that it takes to turn samples into words. An untuned model has no folder."""

    def __init__(
        self, folder: Path | None, description: dict[str, Any], family: Family, device: torch.device
    ) -> None:
        self.folder, self.description, self.family, self.device = folder, description, family, device
        self.variant: str = description["variant"]
        self.stages = family.stages(family.settings)
        self.network = family.build_network().to(device)

    @classmethod
    def load(cls, source: Path | str, device: str = "auto") -> "Run":
        """From a run's folder, or from a pretrained family's PRESET or PRESET:MODEL."""
        folder, place = Path(source), torch.device(resolve_device(device))
        with torch.random.fork_rng(devices=[]):
            if is_pretrained(source):
                preset, _, model = str(source).partition(":")
                settings = load_settings(preset, [f"model={model}"] if model else [])
                family = find_family(family_of(preset)).load(settings, Layout(), None)
                description: dict[str, Any] = {"preset": preset, "variant": DEFAULT_VARIANT, "held_out": []}
                return cls(None, description, family, place)
            description = read_description(folder)
            if not (folder / WEIGHTS).exists():
                raise InputError(f"{folder} has no weights yet. Finish it with `lstmr train --resume`.")
            with intact(folder):
                kind = find_family(description["family"])
                settings = kind.Settings.parse(description["settings"], folder / DESCRIPTION)
                family = kind.load(settings, Layout(**description["layout"]), folder)
                run = cls(folder, description, family, place)
                run.network.load_state_dict(_frozen(run.network) | read_tensors(folder / WEIGHTS)[0])
        return run

    def autocast(self) -> torch.autocast:
        on_gpu = self.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.autocast(self.device.type, torch.bfloat16, enabled=on_gpu)

    def caption(
        self, samples: Iterable[Sample], *, greedy: bool = False, network: nn.Module | None = None
    ) -> list[Sentence]:
        """One caption per sample, which are read a batch at a time. `network` replaces the run's own."""
        network = (self.network if network is None else network).eval()
        sentences, remaining = [], iter(samples)
        while batch := list(islice(remaining, self.family.decoding_batch)):
            with torch.inference_mode(), self.autocast():
                sentences += self.family.decode(network, batch, greedy)
        return sentences


def is_pretrained(source: Path | str) -> bool:
    """Whether it names a model that needs no training. A run's folder of that name wins."""
    preset = str(source).partition(":")[0]
    if preset not in preset_names() or Path(source, DESCRIPTION).exists():
        return False
    return find_family(family_of(preset)).pretrained


def _frozen(network: nn.Module) -> dict[str, Tensor]:
    parameters = network.named_parameters(remove_duplicate=False)
    return {name: weight for name, weight in parameters if not weight.requires_grad}


def learnt_state(network: nn.Module) -> dict[str, Tensor]:
    frozen = _frozen(network)
    return {name: tensor for name, tensor in network.state_dict().items() if name not in frozen}


@contextmanager
def intact(folder: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, RuntimeError) as error:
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
        # The first release recorded no family, and took objects as wide as FastText's vectors for words.
        layout = description["layout"]
        layout.setdefault("objects_are_words", layout["object_dim"] == layout["fasttext_dim"] > 0)
        return {"family": DEFAULT_FAMILY} | description


def write_tensors(path: Path, tensors: Mapping[str, Tensor], notes: object = None) -> None:
    content = save(dict(tensors), {"lstmr": json.dumps({"format": FORMAT, "notes": notes})})
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    path.open("rb").close()  # safetensors calls any file that it cannot open missing.
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["lstmr"])
            check_format(header["format"], FORMAT, path)
            return {name: file.get_tensor(name) for name in file.keys()}, header["notes"]  # noqa: SIM118
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read: it is cut short, damaged or not from lstmr ({error}).\n"
            "Copy it again, or train anew."
        ) from None
