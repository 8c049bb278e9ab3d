"""A vision transformer's linear layers in 8-bit integers.

Each patch is scaled by its own largest value as it passes. Fixed ranges, as DETR's backbone has, would cut
off the few large values on which such an encoder depends. NNCF's weight compression does the same only on
processors with VNNI, and even there it is slower: 0.87 s a picture against 0.62 s, on a core of a Zen 5.
"""

import math
from typing import Any

import numpy as np
import openvino
from openvino import opset13 as ops
from openvino.utils import replace_node

LARGEST_WEIGHT = 63  # Seven bits, since eight overflow on a processor without VNNI.
GELU_MINIMUM = -0.17
GELU_ZERO = 16  # Of the 256 levels, these few are below zero.


def quantise(model: openvino.Model) -> None:
    """Change the model in place. The last layer, which gives the tokens, stays as it is."""
    products = (node for node in model.get_ordered_ops() if node.get_type_name() == "MatMul")
    layers = [node for node in products if node.input_value(1).get_node().get_type_name() == "Constant"]
    inputs: dict[str, tuple[Any, Any]] = {}  # Query, key and value share theirs.
    for layer in layers[:-1]:
        source = layer.input_value(0).get_node()
        if source.get_output_size() > 1 or source.get_output_partial_shape(0).is_dynamic:
            continue
        if source.get_name() not in inputs:
            inputs[source.get_name()] = _round_input(source)
        rounded, scale = inputs[source.get_name()]
        replace_node(layer, ops.multiply(_linear(rounded, _round_weights(layer)), scale))
    for node in model.get_ordered_ops():
        if node.get_type_name() == "Gelu" and node.get_attributes()["approximation_mode"] == "TANH":
            replace_node(node, _gelu_by_sigmoid(node.input_value(0)))


def _gelu_by_sigmoid(x: Any) -> Any:
    """The same function, as 1 + tanh(u) = 2 sigmoid(2u). With tanh, the encoder is 6% slower."""
    linear = np.float32(math.sqrt(8 / math.pi))
    slope = ops.add(ops.multiply(ops.multiply(x, x), linear * np.float32(0.044715)), linear)
    return ops.multiply(x, ops.sigmoid(ops.multiply(x, slope)))


def _linear(patches: Any, kernel: Any) -> Any:
    """As a 1 × 1 convolution, which OpenVINO runs 1.7 times as fast on a processor without VNNI."""
    *leading, inputs = patches.get_output_shape(0)
    count, outputs = math.prod(leading), kernel.get_output_shape(0)[0]
    rows = next(side for side in range(math.isqrt(count), 0, -1) if count % side == 0)
    grid = ops.transpose(ops.reshape(patches, np.array([1, rows, -1, inputs]), False), np.array([0, 3, 1, 2]))
    product = ops.convolution(grid, kernel, [1, 1], [0, 0], [0, 0], [1, 1])
    return ops.reshape(ops.transpose(product, np.array([0, 2, 3, 1])), np.array([*leading, outputs]), False)


def _round_input(source: Any) -> tuple[Any, Any]:
    after_gelu = source.get_type_name() == "Gelu"
    zero = GELU_ZERO if after_gelu else 128
    low, high = np.float32(-zero / (255 - zero)), np.float32(1)
    largest = ops.reduce_max(source if after_gelu else ops.abs(source), np.array([-1]), True)
    scale = ops.maximum(largest, np.float32(GELU_MINIMUM / low if after_gelu else 1e-6))
    return ops.fake_quantize(ops.divide(source, scale), low, high, low, high, levels=256), scale


def _round_weights(layer: Any) -> Any:
    weights = layer.input_value(1).get_node().get_data()
    weights = weights if layer.get_attributes()["transpose_b"] else weights.T  # (out, in)
    weights = weights[..., None, None]
    step = np.abs(weights).max(axis=1, keepdims=True).clip(min=1e-12) / LARGEST_WEIGHT
    whole = np.ascontiguousarray(np.round(weights / step), np.int8)
    return ops.multiply(ops.convert(ops.constant(whole), "f32"), ops.constant(step))
