"""detectron2's Faster R-CNN: finding its config and weights without importing it."""

from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image
from pydantic import Field

from lstmr.manifests.errors import InputError
from lstmr.manifests.validation import Strict, read_yaml
from lstmr.pipeline.engines.base import ObjectEngine
from lstmr.pipeline.engines.precision import autocast
from lstmr.pipeline.engines.support import cache_folder, download_url, lacking
from lstmr.pipeline.files import hash_file, hash_value, located
from lstmr.pipeline.records import Regions

DEFAULT_MODEL = "COCO-Detection/faster_rcnn_R_50_C4_3x"
PLACES = ("MODEL.WEIGHTS", "MODEL.DEVICE", "OUTPUT_DIR")  # Settings that do not decide the output.


class FasterRcnn(ObjectEngine):
    """Faster R-CNN, as in the paper. `detectron2:NAME` takes a model-zoo name or a config file."""

    class Options(Strict):
        weights: str | None = None  # Replaces the zoo's, or the config's MODEL.WEIGHTS.
        proposals: int = Field(300, ge=100, le=5000)  # The 100 regions are the best of these.

    def missing(self) -> str | None:
        return lacking(["detectron2"], "conda env create -f environment.yml (in a clone of lstmr)")

    def recipe(self) -> dict[str, Any]:
        settings = {key: str(value) for key, value in _settings(self._config).items() if key not in PLACES}
        return {
            "version": 1,
            "config": hash_value(settings),
            "weights": hash_file(self._weights),
            "proposals": self.options.proposals,
        }

    def fetch(self, device: str) -> None:
        self._build("cpu")  # Weights that do not fit are reported once, not for every image.

    def load(self, device: str, threads: int) -> None:
        import torch

        torch.set_num_threads(threads)
        self._network, self._device = self._build(device), device

    def detect(
        self, images: Sequence[Image], boxes: Sequence[np.ndarray]
    ) -> list[tuple[Regions, np.ndarray]]:
        # One at a time: a batch is padded to its largest picture, which changes the features.
        with autocast(self._device, "float32"):  # Its boxes are in pixels, too fine for bfloat16.
            return [self._network.describe(image, own) for image, own in zip(images, boxes, strict=True)]

    def _build(self, device: str) -> Any:
        from lstmr.pipeline.engines.faster_rcnn_network import Network

        return Network(self._config, self._weights, self.options.proposals, device)

    @property
    def _name(self) -> str:
        return self.argument or DEFAULT_MODEL

    @cached_property
    def _config(self) -> Path:
        own = located(self.base, self._name)
        if own.is_file():
            return own
        names = {str(path.relative_to(_zoo()).with_suffix("")): path for path in _zoo().glob("*/*rcnn*.yaml")}
        name = self._name.removesuffix(".yaml")
        if name not in names:
            offered = [known for known in names if known.startswith("COCO-Detection/faster_rcnn")]
            close = f"Choose from: {', '.join(sorted(offered))}."
            raise InputError(
                f'"{self._name}" is neither a config file nor in detectron2\'s model zoo. {close}'
            )
        return names[name]

    @cached_property
    def _weights(self) -> Path:
        if self.options.weights:
            path = located(self.base, self.options.weights)
        elif self._config.is_relative_to(_zoo()):
            return _download(self._config.relative_to(_zoo()))
        else:
            named = _settings(self._config).get("MODEL.WEIGHTS")
            # A URL there is the backbone that training starts from, not a detector.
            if not named or "://" in str(named):
                raise InputError(
                    f"{self._config} names no file of trained weights. "
                    "Set MODEL.WEIGHTS in it, or objects.options.weights in manifest.yaml."
                )
            path = self._config.parent / Path(str(named)).expanduser()
        if not path.is_file():
            raise InputError(f"detectron2's weights {path} do not exist.")
        return path


def _zoo() -> Path:
    package = find_spec("detectron2")
    assert package and package.origin
    return Path(package.origin).parent / "model_zoo" / "configs"


def _settings(config: Path, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A config by dotted keys, laid over the one that its _BASE_ names."""
    if not config.is_file() or config.resolve() in children:
        raise InputError(f"{children[-1]}: its _BASE_, {config}, is missing or leads back to it.")
    tree = read_yaml(config)
    if not isinstance(tree, dict):
        raise InputError(f"{config} is not one of detectron2's YAML configs.")
    base = tree.pop("_BASE_", None)
    inherited = (
        _settings(config.parent / Path(base).expanduser(), (*children, config.resolve())) if base else {}
    )
    return inherited | _dotted(tree)


def _dotted(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _download(name: Path) -> Path:
    path = cache_folder() / "detectron2" / name.with_suffix(".pkl")
    if path.exists():
        return path
    from lstmr.pipeline.engines.faster_rcnn_network import zoo_url

    instead = f"save it as {path} or name it in objects.options.weights in manifest.yaml"
    return download_url(zoo_url(name), path, instead)
