"""What a run is to be: a new one, one that starts from another's weights, or one that goes on."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from lstmr.manifests.errors import InputError, counted
from lstmr.manifests.settings import FEW_IMAGES, SMALL_DATA_SET, parse_overrides
from lstmr.model.family import DEFAULT_FAMILY, Family, family_of, find_family, load_settings
from lstmr.model.run import Run, is_pretrained, learnt_state, read_log, stored_settings
from lstmr.pipeline.prepared.splits import divide
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.records import Item, Layout

log = logging.getLogger(__name__)
Description = dict[str, Any]  # A run.json, or its first keys.
START_AGAIN = "choose another --run, or start again with --overwrite"


class Parent(NamedTuple):
    """The run whose weights training starts from."""

    folder: Path
    family: Family
    layout: Layout
    weights: dict[str, Tensor]

    @classmethod
    def of(cls, run: Run) -> "Parent":
        assert run.folder
        return cls(run.folder, run.family, Layout(**run.description["layout"]), learnt_state(run.network))


@dataclass
class Request:
    """The command line's choices. None leaves one as it was, or at its default."""

    preset: str | None
    overrides: Sequence[str]
    seed: int | None
    source: Path | None  # --from

    def new(self, data: Variant) -> tuple[Description, Any]:
        preset = self.preset
        if not preset:
            preset, reason = default_preset(divide(data.items, 0)[0], parse_overrides(self.overrides))
            log.info(f"The preset is {preset}, since {reason}. --preset chooses another.")
        return self._choices(family_of(preset), preset, data), load_settings(preset, self.overrides)

    def derived(self, data: Variant, folder: Path) -> tuple[Description, Any, Parent]:
        assert self.source
        if is_pretrained(self.source):
            raise InputError(f"--from takes a trained run. To tune {self.source}, use --preset.")
        if self.source.resolve() == folder.resolve():
            raise InputError("A run cannot start from itself. To train it longer: --resume --set epochs=N")
        run = Run.load(self.source, "cpu")
        parent, preset, before = Parent.of(run), run.description["preset"], run.family.settings.model_dump()
        if self.preset not in (None, preset):
            raise InputError(f"--from takes the settings of {self.source} ({preset}). Leave --preset out.")
        settings = run.family.Settings.parse(before | parse_overrides(self.overrides), "--set")
        for key, value in settings.model_dump().items():
            if value != before[key] and not _keeps_shapes(parent, key, value):
                raise InputError(
                    f"{self.source} has {key}={before[key]}, and its weights do not fit a network with "
                    f"{key}={value}. Leave that --set out, or train without --from."
                )
        choices = self._choices(run.description["family"], preset, data) | {
            "from": self.source.resolve().name
        }
        return choices, settings, parent

    def resumed(self, data: Variant, folder: Path, earlier: Description) -> tuple[Description, Any]:
        """Only the number of epochs can change."""
        parse = find_family(earlier["family"]).Settings.parse
        settings = stored = stored_settings(folder, earlier)
        if self.preset in (None, earlier["preset"]):
            settings = parse(stored.model_dump() | parse_overrides(self.overrides), "--set")
        before = earlier | stored.model_dump()
        before["from"] = Path(before.get("from", "")).name or None  # Release 0.1 stored the whole path.
        source = self.source.resolve().name if self.source else None
        asked = {"variant": data.name, "preset": self.preset, "seed": self.seed, "from": source}
        asked |= settings.model_dump(exclude={"epochs"})
        for key, value in asked.items():
            if value not in (None, before.get(key)):
                raise InputError(
                    f"This run was started with {key}={before.get(key)}, not {value}. "
                    f"Resume it as it was, {START_AGAIN}."
                )
        if settings.epochs == stored.epochs:
            return earlier, settings
        done = stored.epochs if earlier["result"] else len(read_log(folder))
        if settings.epochs < done:
            raise InputError(
                f"This run has already had {done} epochs, and epochs={settings.epochs} counts them all. "
                f"Give a larger number, {START_AGAIN}."
            )
        longer = {"settings": earlier["settings"] | {"epochs": settings.epochs}, "result": None}
        return earlier | longer, settings

    def _choices(self, family: str, preset: str, data: Variant) -> Description:
        return {"family": family, "variant": data.name, "preset": preset, "seed": self.seed or 0}


def default_preset(training: Sequence[Item], overrides: Collection[str] = ()) -> tuple[str, str]:
    """With the reason for it."""
    images = counted(len(training), "training image")
    if len(training) >= SMALL_DATA_SET:
        return "plus", f"{images} are enough for the large network"
    if len(training) >= FEW_IMAGES:
        return "plus-small", f"{images} are enough to learn the language, and fewer than {SMALL_DATA_SET:,}"
    if not any(item.path for item in training):
        return "plus-small", "the pretrained model needs pixels, and these data have none"
    of_lstm_r = find_family(DEFAULT_FAMILY).Settings.model_fields.keys() & overrides
    if of_lstm_r and (own := sorted(of_lstm_r - find_family("pretrained").Settings.model_fields.keys())):
        return "plus-small", f"{own[0]} is a setting of LSTM-R"
    return "pretrained", f"{images} cannot teach LSTM-R the language, which takes about {FEW_IMAGES:,}"


def _keeps_shapes(parent: Parent, key: str, value: object) -> bool:
    changed = parent.family.settings.model_copy(update={key: value})
    network = parent.family.load(changed, parent.layout, parent.folder).build_network()
    return _shapes(learnt_state(network)) == _shapes(parent.weights)


def _shapes(weights: dict[str, Tensor]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(weight.shape) for name, weight in weights.items()}
