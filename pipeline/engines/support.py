"""What several engines need: finding packages, sizing pictures and running OpenVINO."""

import math
from importlib.util import find_spec
from typing import Any

from lstmr.pipeline.records import Size


def lacking(modules: list[str], command: str) -> str | None:
    """An answer for `Engine.missing`, found without importing anything."""
    absent = [module for module in modules if find_spec(module) is None]
    return f"{', '.join(absent)} is not installed. Get it with: {command}" if absent else None


def fit(size: Size, pixels: float, longest: int, multiple: int = 32) -> Size:
    """`size` scaled to about that many pixels. No side passes `longest`, and none shrinks to nothing."""
    scale = min(math.sqrt(pixels / (size[0] * size[1])), longest / max(size))
    width, height = (max(1, math.floor(side * scale / multiple + 0.5)) * multiple for side in size)
    return width, height


def compile_for_cpu(model: Any, threads: int) -> Any:
    """An OpenVINO model, or its file, as a function from an array to a list of arrays."""
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": threads,
        # Some processors would otherwise use 16 bits, and give other features than the rest.
        "INFERENCE_PRECISION_HINT": "f32",
        # Every worker would pin itself to the same first core.
        "ENABLE_CPU_PINNING": False,
    }
    return openvino.Core().compile_model(model, "CPU", settings)
