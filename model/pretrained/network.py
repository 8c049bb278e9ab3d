"""The model's language half. Its vision half has already run, as a stage."""

from typing import Any

from torch import Tensor, nn

from lstmr.model.pretrained.batching import VISUAL, Batch
from lstmr.pipeline.engines.smolvlm.files import ModelFiles
from lstmr.pipeline.engines.smolvlm.network import load_model

PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


class Network(nn.Module):
    def __init__(self, files: ModelFiles) -> None:
        super().__init__()
        model = load_model(files).requires_grad_(False)
        stored, self.decoder = model.dtype, model.model.text_model.float()
        self.decoder.get_input_embeddings().to(stored)  # They are only looked up, so this loses nothing.
        self.head = model.lm_head.float()

    def add_adapter(self, rank: int, layers: int) -> None:
        """LoRA on the last layers. Those below them then need no backward pass."""
        import peft  # Slow to import, and not needed without training.

        tuned = range(self.decoder.config.num_hidden_layers)[-layers:]
        modules = rf"layers\.({'|'.join(map(str, tuned))})\.\w+\.({'|'.join(PROJECTIONS)})"
        config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=modules)
        peft.inject_adapter_in_model(config, self.decoder)

    def embed(self, pieces: Tensor, visual: Tensor | None = None) -> Tensor:
        embedded = self.decoder.get_input_embeddings()(pieces.clamp(min=0)).float()
        if visual is not None:
            embedded[pieces == VISUAL] = visual.to(embedded.dtype)
        return embedded

    def states(self, embedded: Tensor, mask: Tensor, positions: Tensor, cache: Any = None) -> Tensor:
        # By position, since the cache's keyword differs between releases of transformers.
        output = self.decoder(None, mask, positions, cache, embedded, use_cache=cache is not None)
        return output.last_hidden_state

    def forward(self, batch: Batch) -> Tensor:
        """Logits for the targets alone."""
        states = self.states(self.embed(batch.pieces, batch.visual), batch.mask, batch.positions)
        return self.head(states[batch.sources[:, 0], batch.sources[:, 1]])
