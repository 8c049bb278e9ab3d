"""What a kind of captioner must offer. The loop, `predict`, `caption` and the report know only this."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from lstmr.manifests.errors import InputError
from lstmr.manifests.settings import TrainingSettings, parse_overrides, read_preset
from lstmr.model.sentence import Sentence
from lstmr.pipeline.prepared.run_inputs import RunInputs
from lstmr.pipeline.records import Item, Layout
from lstmr.pipeline.stages.base import Sample, Wanted

# By the name that presets and runs give under `family`. Each is imported only when it is used.
FAMILIES = {
    "lstm-r": "lstmr.model.lstm_r.family:LstmR",
    "pretrained": "lstmr.model.pretrained.family:Pretrained",
}
DEFAULT_FAMILY = "lstm-r"


class Family(ABC):
    """All that one run knows besides its weights. The loader's workers get a copy, so it holds no network."""

    Settings: ClassVar[type[TrainingSettings]]
    # Whether PRESET can stand for a run, with no training. PRESET:NAME then sets the setting `model`.
    pretrained: ClassVar[bool] = False
    decoding_batch: ClassVar[int] = 50  # Images.
    run_files: ClassVar[tuple[str, ...]] = ()  # What `save` and `export` write, which `--overwrite` deletes.
    settings: Any  # An instance of Settings.
    base_model: str = ""  # Tells apart the frozen weights that it may have.
    objective: str  # The loss's name in the log.

    @classmethod
    @abstractmethod
    def stages(cls, settings: Any) -> Wanted:
        """The stages that it reads. Its words are traced to "tokens", so that is one of them."""

    @classmethod
    @abstractmethod
    def create(cls, settings: Any, inputs: RunInputs, items: Sequence[Item]) -> Self:
        """For training on these images. It is called again on resuming, and must then give the same."""

    @classmethod
    @abstractmethod
    def load(cls, settings: Any, layout: Layout, folder: Path | None) -> Self:
        """From what `save` wrote. A pretrained model that is used as it is has no folder."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @abstractmethod
    def build_network(self) -> nn.Module:
        """Parameters that need no gradient are not stored with the run, so they are loaded here."""

    def migrate_weights(
        self, network: nn.Module, weights: dict[str, Tensor], stored: dict[str, Any]
    ) -> dict[str, Tensor]:
        """Weights that an earlier release wrote with the `stored` settings, in today's names and shapes.

        A checkpoint's averages and Adam's moments pass through here too.
        """
        return weights

    def export(self, network: nn.Module, folder: Path) -> None:  # noqa: B027
        """Write the weights that a run keeps for other programs too, in a format of theirs."""

    def initialise(self, network: nn.Module, inputs: RunInputs, items: Sequence[Item]) -> None:  # noqa: B027
        """Set the buffers that depend on the training data."""

    def extended(self, settings: Any, inputs: RunInputs, items: Sequence[Item]) -> Self:
        """For training on from this run, on these images. Extending the result again must change nothing."""
        return self.create(settings, inputs, items)

    def inherit(self, network: nn.Module, earlier: Self, weights: dict[str, Tensor]) -> None:
        """In place of `initialise`: start from the stored weights of the run that this one extends."""
        network.load_state_dict(network.state_dict() | weights)

    @abstractmethod
    def count_captions(self, inputs: RunInputs, item: Item) -> int: ...

    @abstractmethod
    def example(self, inputs: RunInputs, item: Item) -> Any:
        """A training image with all its captions. It is cached as far as its `nbytes` allows."""

    @abstractmethod
    def collate(self, examples: Sequence[tuple[Any, range]], seed: int) -> Any:
        """A batch of these captions of each example, as tensors in dicts and named tuples."""

    @abstractmethod
    def losses(self, network: nn.Module, batch: Any) -> Tensor:
        """One per predicted word. `network` may be wrapped for several processes, so only call it, once."""

    @abstractmethod
    def decode(self, network: nn.Module, samples: Sequence[Sample], greedy: bool) -> list[Sentence]:
        """`greedy` asks for the quickest way, as in validation."""


def find_family(name: str) -> type[Family]:
    if name not in FAMILIES:
        raise InputError(f'This lstmr has no family "{name}". If a newer one made the run, upgrade lstmr.')
    return pkgutil.resolve_name(FAMILIES[name])


def family_of(preset: str) -> str:
    return read_preset(preset).get("family", DEFAULT_FAMILY)


def load_settings(preset: str, overrides: Iterable[str] = (), place: str = "--set") -> Any:
    values = {key: value for key, value in read_preset(preset).items() if key != "family"}
    return find_family(family_of(preset)).Settings.parse(values | parse_overrides(overrides), place)


def to_device(batch: Any, device: torch.device) -> Any:
    if isinstance(batch, Tensor):
        return batch.to(device, non_blocking=True)
    if isinstance(batch, dict):
        return {name: to_device(part, device) for name, part in batch.items()}
    if hasattr(batch, "_fields"):
        return type(batch)(*(to_device(part, device) for part in batch))
    return batch
