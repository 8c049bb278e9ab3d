import subprocess
import sys

import pytest

SIGNAL_STACKS = """
import ctypes, gc
import openvino
from openvino import opset13
from lstmr.pipeline.engines.support import compile_for_cpu

def stack():
    found = (ctypes.c_size_t * 3)()
    ctypes.CDLL(None).sigaltstack(None, found)
    return found[0]

def network():
    values = opset13.parameter([1], openvino.Type.f32)
    return compile_for_cpu(openvino.Model([opset13.relu(values)], [values]), threads=1)

first = network()
before = stack()
second = network()
assert stack() == before
del first, second
gc.collect()
assert stack() == before
"""


@pytest.mark.skipif(sys.platform != "linux", reason="OpenVINO sets a signal stack only on Linux")
def test_networks_come_and_go_without_changing_the_stack_for_signals():
    subprocess.run([sys.executable, "-c", SIGNAL_STACKS], check=True)
