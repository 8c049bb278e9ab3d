"""SmolVLM's vision encoder: a picture, as one tile, to the visual tokens that its language model reads."""

from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL.Image import Image, Resampling

from lstmr.manifests.validation import Strict
from lstmr.pipeline.engines.base import Engine
from lstmr.pipeline.engines.conversion import convert_once
from lstmr.pipeline.engines.smolvlm.files import CONFIG, DEFAULT_MODEL, ModelFiles
from lstmr.pipeline.engines.support import cache_folder, compile_for_cpu
from lstmr.pipeline.files import hash_value

VERSION = 1
Precision = Literal["int8", "float32"]  # On a CPU.


class VisionEncoder(Engine):
    class Options(Strict):
        precision: Precision = "int8"

    def recipe(self) -> dict[str, Any]:
        return {"version": VERSION, "weights": self._files.digest, **self.options.model_dump()}

    def fetch(self, device: str) -> None:
        if device != "cuda":
            convert_once(self._converted, "the vision encoder", self._convert)

    def _convert(self, scratch: Path) -> Any:
        from lstmr.pipeline.engines.smolvlm.network import convert

        return convert(self._files, self.options.precision == "int8")

    def load(self, device: str, threads: int) -> None:
        self._side = self._files.read(CONFIG)["vision_config"]["image_size"]
        if device == "cuda":
            from lstmr.pipeline.engines.smolvlm.network import on_device

            self._network = on_device(self._files, device)
            return
        self.fetch(device)
        compiled = compile_for_cpu(self._converted, threads)
        self._network = lambda tiles: np.concatenate([compiled(tile[None])[0] for tile in tiles])

    def encode(self, images: Sequence[Image]) -> np.ndarray:
        """(images, visual tokens, width)"""
        square = self._side, self._side
        return self._network(np.array([image.resize(square, Resampling.LANCZOS) for image in images]))

    @cached_property
    def _files(self) -> ModelFiles:
        return ModelFiles(self.argument or DEFAULT_MODEL, self.base)

    @cached_property
    def _converted(self) -> Path:
        return cache_folder() / f"smolvlm-{hash_value([self.recipe(), version('openvino')])}.xml"
