"""Large float32 matrix products on x86 CPUs, where torch's leave much of the speed unused.

Each sum has one order, so a result depends on neither the number of threads nor the other rows.
"""

import numpy as np
import torch
from torch import Tensor

from lstmr.model import product_loops as loops
from lstmr.model import threads
from lstmr.model.product_loops import DEPTH, LANES, PANEL, TILE

SHORTEST_SIDE = 512
MOST_THREADS = 16  # A matrix of 1,000 columns has no more panels.
TILES_A_TASK = 32


def suit(weight: Tensor, packed: bool = False) -> bool:
    return (
        weight.is_cpu
        and weight.dtype == torch.float32
        and min(weight.shape) >= SHORTEST_SIDE
        and not torch.is_autocast_enabled("cpu")
        and cpu_suits(packed)
    )


def cpu_suits(packed: bool) -> bool:
    # A tile is too small to fill AVX-512's units, so there only the saved packing can beat torch.
    kinds = ("AVX2", "AVX512") if packed else ("AVX2",)
    few_threads = torch.get_num_threads() <= MOST_THREADS
    return torch.backends.cpu.get_cpu_capability() in kinds and threads.can_share() and few_threads


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`."""
    if not left.shape[1]:
        return left @ right
    strips, out = _pack_left(left, len(right)), left.new_empty(len(left), right.shape[1])
    sources, targets = _panels(right), _panels(out)
    threads.share_out(lambda number: loops.multiply(strips, sources[number], targets[number]), len(sources))
    return out


class Packed:
    """A right matrix for many products. With few rows on the left, packing costs as much as multiplying."""

    def __init__(self, right: Tensor) -> None:
        self.shape, sources = right.shape, _panels(right)
        layers = _parts(len(right), DEPTH)
        depth = _parts(len(right), layers)
        self.panels = right.new_empty(len(sources), layers, PANEL // LANES, depth, LANES).numpy()

        def pack(number: int) -> None:
            for layer, strips in enumerate(self.panels[number]):
                loops.pack_right(sources[number][layer * depth :][:depth], strips)

        threads.share_out(pack, len(sources))

    def __call__(self, left: Tensor) -> Tensor:
        """`left @ right`."""
        strips, out = _pack_left(left, self.shape[0]), left.new_empty(len(left), self.shape[1])
        targets = _panels(out)
        threads.share_out(
            lambda number: loops.multiply_packed(strips, self.panels[number], targets[number]), len(targets)
        )
        return out


def _parts(total: int, size: int) -> int:
    return -(-total // size)


def _panels(matrix: Tensor, width: int = PANEL) -> list[np.ndarray]:
    array = matrix.detach().numpy()
    return [array[:, first : first + width] for first in range(0, array.shape[1], width)]


def _pack_left(left: Tensor, depth: int) -> np.ndarray:
    if left.shape[1] != depth:  # The loops check no bounds.
        raise ValueError(f"A matrix of {left.shape[1]} columns cannot multiply one of {depth} rows.")
    strips = left.new_empty(_parts(len(left), TILE), depth, TILE).numpy()
    sources = _panels(left.T, TILE * TILES_A_TASK)
    threads.share_out(
        lambda number: loops.pack_left(sources[number], strips[number * TILES_A_TASK :]), len(sources)
    )
    return strips
