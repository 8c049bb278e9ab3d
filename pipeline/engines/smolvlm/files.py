"""A pretrained model's files, from a folder or from Hugging Face, checked before anything is loaded."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from lstmr.manifests.errors import InputError
from lstmr.pipeline.engines.support import cache_folder, download
from lstmr.pipeline.files import hash_value
from lstmr.pipeline.memo import Memo

DEFAULT_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
MODEL_TYPE = "idefics3"
CONFIG, PREPROCESSOR, WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"
TOKENIZER, TOKENIZER_CONFIG = "tokenizer.json", "tokenizer_config.json"


class ModelFiles:
    """`name` is a folder, REPOSITORY or REPOSITORY@REVISION."""

    def __init__(self, name: str, base: Path = Path()) -> None:
        path = base / Path(name).expanduser()
        self._local = path.resolve() if path.is_dir() else None
        if not self._local and name.startswith(("/", ".", "~")):
            raise InputError(f"There is no folder {name}, which should hold the pretrained model.")
        self._repository, _, self._revision = name.partition("@")

    def _folder_with(self, *files: str) -> Path:
        instead = "pretrained:DIR, or --set model=DIR"
        return self._local or download(self._repository, files, instead, revision=self._revision or None)

    @cached_property
    def name(self) -> str:
        """One that will mean the same later: an absolute path, or REPOSITORY@COMMIT."""
        return str(self._local or f"{self._repository}@{self._folder_with(CONFIG).name}")

    @cached_property
    def folder(self) -> Path:
        """The architecture is checked first, so that the weights of another are not downloaded."""
        folder = self._folder_with(CONFIG)
        config = _read_json(folder / CONFIG)
        if config.get("model_type") != MODEL_TYPE:
            found = (config.get("architectures") or [config.get("model_type")])[0]
            raise InputError(
                f"{self._local or self._repository} has the architecture {found}, which is not supported. "
                f"Name an Idefics3ForConditionalGeneration, such as {DEFAULT_MODEL}."
            )
        self._revision = folder.name  # The branch may move between two downloads.
        self._folder_with(PREPROCESSOR, TOKENIZER, TOKENIZER_CONFIG, WEIGHTS)
        if not any(folder.glob("model*.safetensors")):
            raise InputError(f"{folder} has no {WEIGHTS}. Other formats are not loaded: they can run code.")
        return folder

    def read(self, file: str) -> dict[str, Any]:
        return _read_json(self.folder / file)

    @cached_property
    def digest(self) -> str:
        """Of the content, so that a copy in a folder counts as the same model."""
        memo = Memo(cache_folder(), "models")
        weights = [memo.hash_of(path) for path in sorted(self.folder.glob("model*.safetensors"))]
        memo.save()
        return hash_value([weights, self.read(CONFIG), self.read(PREPROCESSOR)])


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        raise InputError(
            f"{path} is missing or damaged. Name a folder with both the model and its processor, "
            "as save_pretrained or `hf download` writes them."
        ) from None
