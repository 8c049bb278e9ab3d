"""The precision of every network is chosen here.

Precision changes features, so an engine's recipe records it, and the engine then keeps to it on any machine:
`fastest` chooses it once, and `runnable` says what to load.
"""

import logging
import platform
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from lstmr.manifests.validation import Strict
from lstmr.pipeline.engines.support import openvino_core

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)
Precision = Literal["int8", "bfloat16", "float32"]


class Hardware(NamedTuple):
    """What the networks will run on: this machine, or a cluster's workers."""

    device: str = "cpu"
    bfloat16: bool = False  # On that device.
    cpu_bfloat16: bool = False  # For the networks that stay on the CPU.
    int8: bool = True  # Whether the CPU multiplies 8-bit integers quickly.

    @classmethod
    def here(cls, device: str) -> "Hardware":
        return cls(device, has_bfloat16(device), has_bfloat16("cpu"), has_int8())


def has_int8() -> bool:
    """OpenVINO lists INT8 on ARM too, where it simulates much of it in floats."""
    capabilities = openvino_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return "INT8" in capabilities and platform.machine().lower() in ("x86_64", "amd64")


def has_bfloat16(device: str) -> bool:
    """Whether "cpu" or "cuda" has instructions for it. Emulated, it is slower than float32."""
    if device == "cpu":
        return "BF16" in openvino_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    import torch

    return device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def fastest(hardware: Hardware, int8: bool = False) -> Precision:
    """`int8` says that the network has an 8-bit form."""
    if int8 and hardware.int8 and hardware.device == "cpu":
        return "int8"
    # Not float16 on older GPUs: it overflows, and training would need a gradient scaler.
    return "bfloat16" if hardware.bfloat16 else "float32"


def default_precision(device: str) -> Precision:
    """For a network whose precision nothing records. All CPUs then give the same values."""
    return "float32" if device == "cpu" else fastest(Hardware(device, has_bfloat16(device)))


@cache
def runnable(precision: Precision, device: str) -> Precision:
    """A recorded precision on this machine. Only float32 may stand in, for the bfloat16 that rounds it."""
    if precision == "bfloat16" and not has_bfloat16(device):
        kind = "processor" if device == "cpu" else "GPU"
        log.warning(f"This {kind} has no bfloat16, so what was computed in it is continued in float32.")
        return "float32"
    return precision


def recorded(options: Strict) -> dict[str, Any]:
    """An engine's options for its recipe. bfloat16 is left out unless it is on, as in the first release."""
    values = options.model_dump(exclude={"min_confidence"})
    return {name: value for name, value in values.items() if value or name != "bfloat16"}


def autocast(device: str, precision: Precision | None = None) -> "torch.autocast":
    """By default in `default_precision`. In float32 it also switches off an autocast of the caller's."""
    import torch

    enabled = (precision or default_precision(device)) == "bfloat16"
    return torch.autocast(device, torch.bfloat16 if enabled else None, enabled=enabled)


def to_numpy(tensor: "torch.Tensor") -> np.ndarray:
    """As float32, since numpy has no bfloat16."""
    return tensor.detach().float().cpu().numpy()
