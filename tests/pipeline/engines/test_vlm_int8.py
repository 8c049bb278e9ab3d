import numpy as np
import openvino
import pytest
import torch
from openvino import opset13 as ops

from lstmr.pipeline.engines.vlm.int8 import quantise


@pytest.mark.parametrize(("mode", "approximate"), [("TANH", "tanh"), ("ERF", "none")])
def test_gelu_keeps_its_values_and_loses_its_tanh(mode, approximate):
    values = np.append(np.linspace(-8, 8, 99), [-1e4, 1e4]).astype(np.float32)
    given = ops.parameter(values.shape, np.float32)
    model = openvino.Model(ops.relu(ops.add(ops.gelu(given, mode), np.float32(1))), [given])
    quantise(model)
    assert ("Gelu" in {node.get_type_name() for node in model.get_ops()}) == (mode == "ERF")
    found = openvino.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(values)[0]
    expected = torch.nn.functional.gelu(torch.from_numpy(values), approximate=approximate) + 1
    np.testing.assert_allclose(found, expected, atol=1e-5)
