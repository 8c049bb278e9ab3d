"""The model's language half. Its vision half has already run, as a stage."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from torch import Tensor, nn
from transformers import GenerationConfig, LogitsProcessor, LogitsProcessorList

from lstmr.manifests.errors import InputError
from lstmr.pipeline.engines.vlm.files import ModelFiles
from lstmr.pipeline.engines.vlm.network import load_model, release
from lstmr.pipeline.files import replacing

ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")
IGNORED = -100


class Batch(NamedTuple):
    inputs: dict[str, Tensor]
    visual: Tensor  # (rows, visual tokens, width)
    targets: Tensor  # (rows, k): the piece that follows each of the last k places, or IGNORED


class Network(nn.Module):
    def __init__(self, files: ModelFiles) -> None:
        super().__init__()
        self._name = files.name
        self.model = load_model(files).requires_grad_(False)
        release(self.model.get_encoder(modality="image"))
        self.model.float()  # In bfloat16, a caption would depend on the others in its batch.

    def add_adapter(self, rank: int, layers: int) -> None:
        """LoRA on the linear layers of the last blocks. Those below them then need no backward pass."""
        import peft  # Slow to import, and not needed without training.

        own, numbers = set(self.model.get_decoder().modules()), {}
        for name, module in self.model.named_modules():
            if isinstance(module, nn.Linear) and module in own and (block := re.search(r"\.(\d+)\.", name)):
                numbers[name] = int(block[1])
        tuned = [name for name, number in numbers.items() if number > max(numbers.values()) - layers]
        targets = "|".join(map(re.escape, tuned))
        self.model = peft.get_peft_model(
            self.model, peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets)
        )
        name, _, revision = self._name.partition("@")
        config = self.model.peft_config["default"]
        config.base_model_name_or_path = Path(name).name if Path(name).is_absolute() else name
        config.revision = revision or None

    def save_adapter(self, folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            self.model.save_pretrained(scratch, save_embedding_layers=False)
            for name in ADAPTER_FILES:
                with replacing(folder / name) as temporary:  # A copy, as PEFT's own is for its owner alone.
                    shutil.copyfile(Path(scratch, name), temporary)

    @contextmanager
    def _seeing(self, visual: Tensor) -> Iterator[None]:
        """Meanwhile the places for a picture are embedded as these visual tokens, so no pixels are needed."""

        def fill(_module: nn.Module, inputs: tuple[Tensor], embedded: Tensor) -> Tensor:
            places = (inputs[0] == self.model.config.image_token_id)[..., None]
            if places.any() and places.shape[1] > 1 and places.sum() != visual.shape[:2].numel():
                raise InputError(
                    f"The processor of {self._name} does not fit it: they disagree on a picture's size."
                )
            return embedded.masked_scatter(places, visual.to(embedded))

        with self.model.get_input_embeddings().register_forward_hook(fill):
            yield

    def forward(self, batch: Batch) -> Tensor:
        """The logits of the places that `targets` covers."""
        with self._seeing(batch.visual):
            return self.model(**batch.inputs, logits_to_keep=batch.targets.shape[1], use_cache=False).logits

    def generate(
        self, inputs: dict[str, Tensor], visual: Tensor, guides: LogitsProcessor, end: int, longest: int
    ) -> None:
        """Greedy, whatever the model's own files ask for. The guides keep what is written."""
        inputs = {name: each.to(self.model.device) for name, each in inputs.items()}
        greedy = GenerationConfig(
            do_sample=False, num_beams=1, repetition_penalty=1.0, eos_token_id=end, pad_token_id=end
        )
        greedy.max_new_tokens = longest
        with self._seeing(visual):
            self.model.generate(
                **inputs, generation_config=greedy, logits_processor=LogitsProcessorList([guides])
            )
