"""A ResNet's convolutions in 8-bit integers, which a CPU multiplies about twice as fast.

The range of each layer's input is measured on generated pictures. They serve as well as photos do,
need no download, and keep one image's features independent of the rest of a data set.
"""

from typing import Any

import numpy as np
import openvino
from openvino import opset13 as ops
from PIL import Image, ImageDraw, ImageFilter

from lstmr.pipeline.engines.support import compile_for_cpu

# Seven bits: without VNNI, a processor adds two products in 16 bits, and eight would overflow there.
LARGEST_WEIGHT = 63
BLURS_AND_CONTRASTS = ((0, 0.6), (0.7, 0.8), (1.5, 1.0), (0.5, 0.4))


def quantise(model: openvino.Model) -> None:
    """Change a model that takes bytes (1, height, width, 3), in place."""
    # The first layer reads signed values, and the last one the map from which features are pooled.
    layers = [node for node in model.get_ordered_ops() if node.get_type_name() == "Convolution"][1:-1]
    probe = openvino.Model([ops.result(layer.input_value(0)) for layer in layers], model.get_parameters())
    run = compile_for_cpu(probe, threads=1)
    samples = [run(_picture(seed, *look)[None]).to_tuple() for seed, look in enumerate(BLURS_AND_CONTRASTS)]
    for layer, seen in zip(layers, zip(*samples, strict=True), strict=True):
        inputs = np.concatenate(seen)
        if inputs.min() >= 0:
            _round_input(layer, inputs.max())
            _round_weights(layer, inputs.mean(axis=(0, 2, 3)))


def _round_input(layer: Any, largest: np.float32) -> None:
    source = layer.input_value(0)
    if source.get_node().get_type_name() == "FakeQuantize":  # A shortcut's layer shares it.
        return
    readers, zero = source.get_target_inputs(), np.float32(0)
    rounded = ops.fake_quantize(source, zero, largest, zero, largest, levels=256)
    for reader in readers:
        reader.replace_source_output(rounded.output(0))


def _round_weights(layer: Any, mean_input: np.ndarray) -> None:
    weights = layer.input_value(1).get_node().get_data()  # (out, in, height, width)
    step = np.abs(weights).max(axis=(1, 2, 3), keepdims=True).clip(min=1e-12) / LARGEST_WEIGHT
    whole = np.round(weights / step)
    # Rounding shifts each channel's mean. The bias, which the batch norm has become, takes that back.
    shift = (weights - whole * step).sum(axis=(2, 3)) @ mean_input
    (reader,) = layer.output(0).get_target_inputs()
    bias = reader.get_node().input(1)
    corrected = bias.get_source_output().get_node().get_data() + shift[:, None, None]
    bias.replace_source_output(ops.constant(corrected).output(0))
    restored = ops.multiply(ops.convert(ops.constant(whole.astype(np.int8)), "f32"), ops.constant(step))
    layer.input(1).replace_source_output(restored.output(0))


def _picture(seed: int, blur: float, contrast: float, side: int = 768) -> np.ndarray:
    """Overlapping shapes of all sizes ("dead leaves"), whose statistics are close to a photo's."""
    random = np.random.default_rng(seed)
    picture = Image.new("RGB", (side, side))
    draw = ImageDraw.Draw(picture)
    for radius in sorted(4 / np.sqrt(random.uniform(2e-4, 1, 6000)), reverse=True):
        x, y = random.uniform(0, side, 2)
        across, down = 2 * radius * np.exp(random.normal(0, 0.7, 2))
        colour = (random.uniform(0, 255) + random.normal(0, 30, 3)).clip(0, 255)
        shape = draw.ellipse if random.random() < 0.5 else draw.rectangle
        shape((x - across, y - down, x + across, y + down), tuple(map(int, colour)))
    pixels = np.asarray(picture.reduce(2).filter(ImageFilter.GaussianBlur(blur)), float)
    return (pixels.mean() + (pixels - pixels.mean()) * contrast).astype(np.uint8)
