"""SmolVLM in PyTorch. Its vision encoder runs as it is on a GPU, and is converted to OpenVINO for a CPU."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from lstmr.pipeline.engines.conversion import load_whole
from lstmr.pipeline.engines.precision import Precision, autocast, to_numpy
from lstmr.pipeline.engines.smolvlm.files import PREPROCESSOR, ModelFiles


def load_model(files: ModelFiles) -> Any:
    """In the type that it was saved in, so that each caller widens only the half that it needs."""
    options = {"use_safetensors": True, "trust_remote_code": False, "dtype": "auto"}
    return load_whole(transformers.Idefics3ForConditionalGeneration, files.folder, "model", **options)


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


def on_device(files: ModelFiles, device: str, precision: Precision) -> Callable[[np.ndarray], np.ndarray]:
    network = Network(files).to(device)

    @torch.inference_mode()
    def run(tiles: np.ndarray) -> np.ndarray:
        with autocast(device, precision):
            return to_numpy(network(torch.from_numpy(tiles).to(device)))

    return run


def convert(files: ModelFiles, int8: bool) -> Any:
    import openvino

    from lstmr.pipeline.engines.smolvlm.int8 import quantise

    network = Network(files)
    side = network.vision.config.image_size
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.export.export(network, (torch.zeros((1, side, side, 3), dtype=torch.uint8),))
        model = openvino.convert_model(program)
    model.reshape([1, side, side, 3])
    if int8:
        quantise(model)
    return model
