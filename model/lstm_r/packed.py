"""Products of a few rows with one large float32 matrix, on an x86 CPU.

BLAS rearranges the matrix for every product, which with so few rows takes much of its time.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lstmr.model.lstm_r import threads
from lstmr.model.lstm_r.simd import LANES, add_product, compiled, load, prefetch, store, zeros

LARGE_MATRIX = 1 << 21  # At a quarter of this size, BLAS is just as fast.
TILE = 5  # Rows whose sums stay in AVX2's registers.
STRIPS_A_TASK = 4


def suits(matrix: Tensor) -> bool:
    return (
        matrix.dtype == torch.float32
        and matrix.numel() >= LARGE_MATRIX
        and not torch.is_autocast_enabled("cpu")
        and cpu_suits()
    )


def cpu_suits() -> bool:
    return torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") and threads.can_share()


class Packed:
    """The matrix in strips of LANES columns, each of which lies row after row in memory."""

    def __init__(self, matrix: Tensor) -> None:
        self.depth, self.columns = matrix.shape
        if self.columns % LANES:
            matrix = F.pad(matrix, (0, -self.columns % LANES))
        self.strips = matrix.unflatten(1, (-1, LANES)).transpose(0, 1).contiguous().numpy()

    def __call__(self, rows: Tensor) -> Tensor:
        """`rows @ matrix`. A row's result depends on neither the other rows nor the number of threads."""
        count = len(rows) + -len(rows) % TILE
        padded, out = rows.new_zeros(count, self.depth), rows.new_empty(count, len(self.strips) * LANES)
        padded[: len(rows)] = rows
        arrays = padded.numpy(), self.strips, out.numpy()
        firsts = range(0, len(self.strips), STRIPS_A_TASK)
        threads.share_out(lambda task: _multiply(firsts[task], *arrays), len(firsts))
        return out[: len(rows), : self.columns]


@compiled
def _multiply(first: int, rows: np.ndarray, strips: np.ndarray, out: np.ndarray) -> None:
    # While a strip meets all the rows, the next one is fetched from memory, `pace` floats at each turn.
    pace = LANES * TILE // len(rows) + 1
    for number in range(first, min(first + STRIPS_A_TASK, len(strips))):
        strip = strips[number]
        ahead = strip.size
        for top in range(0, len(rows), TILE):
            tile = rows[top:]
            a = b = c = d = e = zeros()
            for at in range(len(strip)):
                prefetch(strip, ahead)
                ahead += pace
                vector = load(strip, at * LANES)
                a = add_product(a, tile[0, at], vector)
                b = add_product(b, tile[1, at], vector)
                c = add_product(c, tile[2, at], vector)
                d = add_product(d, tile[3, at], vector)
                e = add_product(e, tile[4, at], vector)
            for row, sums in enumerate((a, b, c, d, e)):
                store(out[top + row], number * LANES, sums)
