"""SmolVLM in PyTorch. Its vision encoder runs as it is on a GPU, and is converted to OpenVINO for a CPU."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from lstmr.manifests.errors import InputError, counted
from lstmr.pipeline.engines.smolvlm.files import PREPROCESSOR, ModelFiles
from lstmr.pipeline.files import publish


def load_model(files: ModelFiles) -> Any:
    """In the type that it was saved in, so that each caller widens only the half that it needs."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = files.folder
    try:
        loaded: Any = transformers.Idefics3ForConditionalGeneration.from_pretrained(
            folder, output_loading_info=True, use_safetensors=True, trust_remote_code=False, dtype="auto"
        )
    except Exception as error:
        raise InputError(f"{folder} does not hold a model that can be loaded: {error}") from None
    model, report = loaded
    if absent := sorted(report["missing_keys"]):
        raise InputError(
            f"{folder} is not a whole model: it lacks {counted(len(absent), 'weight')}, such as {absent[0]}."
        )
    return model


class Network(nn.Module):
    """Bytes (batch, side, side, 3) to visual tokens."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, files: ModelFiles) -> None:
        super().__init__()
        model, preprocessor = load_model(files).model, files.read(PREPROCESSOR)
        self.vision, self.connector = model.vision_model.float(), model.connector.float()
        self.register_buffer("mean", 255 * torch.tensor(preprocessor["image_mean"]))
        self.register_buffer("deviation", 255 * torch.tensor(preprocessor["image_std"]))
        self.eval()

    def forward(self, tiles: Tensor) -> Tensor:
        pixels = ((tiles.float() - self.mean) / self.deviation).permute(0, 3, 1, 2)
        # A whole tile needs no mask and takes the positions in order, which leaves a plain graph to convert.
        embeddings = self.vision.embeddings
        patches = embeddings.patch_embedding(pixels).flatten(2).transpose(1, 2)
        encoded = self.vision.encoder(patches + embeddings.position_embedding.weight).last_hidden_state
        return self.connector(self.vision.post_layernorm(encoded))


def on_device(files: ModelFiles, device: str) -> Callable[[np.ndarray], np.ndarray]:
    network = Network(files).to(device)

    @torch.inference_mode()
    def run(tiles: np.ndarray) -> np.ndarray:
        with torch.autocast("cuda", torch.bfloat16, enabled=device == "cuda"):
            return network(torch.from_numpy(tiles).to(device)).float().cpu().numpy()

    return run


def convert(files: ModelFiles, target: Path, int8: bool) -> None:
    """Write OpenVINO's two files. `target`, the .xml, appears last, so its presence means both are whole."""
    import openvino

    from lstmr.pipeline.engines.smolvlm.int8 import quantise

    network = Network(files)
    side = network.vision.config.image_size
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.export.export(network, (torch.zeros((1, side, side, 3), dtype=torch.uint8),))
        model = openvino.convert_model(program)
    if int8:
        quantise(model)
    with tempfile.TemporaryDirectory(dir=target.parent) as name:
        written = Path(name) / target.name
        openvino.save_model(model, written, compress_to_fp16=False)
        publish(written.with_suffix(".bin"), target.with_suffix(".bin"))
        publish(written, target)
