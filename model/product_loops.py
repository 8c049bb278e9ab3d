"""The inner loops of products.py, on float32 arrays.

A *strip* is a few columns of a matrix, copied so that they lie row after row in memory. A *panel* is the
strips that one task multiplies, and that fit into a core's second cache.
"""

import numpy as np
from numba import njit

from lstmr.model.simd import LANES, add_product, compiled, load, prefetch, store, zeros

Array = np.ndarray

FLOAT = 4  # Bytes.
TILE = 5  # Rows of sums. With one vector of the right matrix, they fill AVX2's registers.
PANEL = 4 * LANES
DEPTH = 1024  # Of a panel, at most.


@compiled
def _aligned(size: int) -> Array:
    """Empty floats from the start of a cache line."""
    room = np.empty(size + LANES, np.float32)
    return room[LANES - np.intp(room.ctypes.data) // FLOAT % LANES :][:size]


@njit(inline="always")
def _pack(matrix: Array, strips: Array, width: int) -> None:
    """Fills the last strip up with zeros. It reads in the order of the matrix's memory."""
    (depth, columns), down, across = matrix.shape, matrix.strides[0] // FLOAT, matrix.strides[1] // FLOAT
    whole = columns // width
    if across == 1:
        for first in range(0, depth, LANES):
            for strip in range(whole):
                source, target = matrix[first : first + LANES, strip * width :], strips[strip, first:]
                for row in range(len(source)):
                    prefetch(source, (row + LANES) * down)
                    if width == LANES:
                        store(target, row * LANES, load(source, row * down))
                    else:
                        for column in range(width):
                            target[row, column] = source[row, column]
    else:
        for strip in range(whole):
            source, target = matrix[:, strip * width :], strips[strip]
            for row in range(depth):
                prefetch(source, (width + row % LANES % width) * across + row)
                for column in range(width):
                    target[row, column] = source[row, column]
    for strip in range(whole, (columns + width - 1) // width):
        for row in range(depth):
            for column in range(width):
                inside = strip * width + column < columns
                strips[strip, row, column] = matrix[row, strip * width + column] if inside else 0


@compiled
def pack_left(transposed: Array, strips: Array) -> None:
    _pack(transposed, strips, TILE)


@compiled
def pack_right(matrix: Array, strips: Array) -> None:
    _pack(matrix, strips, LANES)


@compiled
def multiply(left: Array, right: Array, out: Array) -> None:
    """`out` becomes the product of packed strips and at most PANEL columns, which are packed on the way."""
    panel = _aligned(DEPTH * PANEL).reshape(-1, DEPTH, LANES)
    for first in range(0, len(right), DEPTH):
        layer = right[first : first + DEPTH]
        pack_right(layer, panel)
        for tile in range(len(left)):
            factors = left[tile, first : first + DEPTH]
            next_factors = left.strides[0] // FLOAT
            _multiply_tile(factors, panel, out[tile * TILE :][:TILE], first > 0, factors, next_factors, 2)


@compiled
def multiply_packed(left: Array, panels: Array, out: Array) -> None:
    """The same for panels that lie ready. They come from memory, so each tile fetches a part of the next."""
    depth = panels.shape[2]
    for layer, panel in enumerate(panels):
        for tile in range(len(left)):
            factors, pace = left[tile, layer * depth :][:depth], (LANES - 1) // len(left) + 1
            share = panel.size + tile * pace * panel.size // LANES
            _multiply_tile(factors, panel, out[tile * TILE :][:TILE], layer > 0, panel, share, pace)


@compiled
def _multiply_tile(
    factors: Array, panel: Array, out: Array, add: bool, wanted: Array, ahead: int, pace: int
) -> None:
    """Sets or adds to `out`. Meanwhile it fetches `wanted` from `ahead` on, `pace` floats at each turn."""
    (rows, columns), down = out.shape, out.strides[0] // FLOAT
    sums = np.empty((TILE, LANES), np.float32)
    for strip, first in enumerate(range(0, columns, LANES)):
        for row in range(rows):
            prefetch(out, row * down + first)
            prefetch(out, row * down + first + LANES - 1)
        a = b = c = d = e = zeros()
        for at in range(len(factors)):
            prefetch(wanted, ahead)
            ahead += pace
            vector = load(panel, (strip * panel.shape[1] + at) * LANES)
            a = add_product(a, factors[at, 0], vector)
            b = add_product(b, factors[at, 1], vector)
            c = add_product(c, factors[at, 2], vector)
            d = add_product(d, factors[at, 3], vector)
            e = add_product(e, factors[at, 4], vector)
        for row, vector in enumerate((a, b, c, d, e)):
            store(sums, row * LANES, vector)
        for row in range(rows):
            if first + LANES <= columns:
                before = load(out, row * down + first) if add else zeros()
                store(out, row * down + first, add_product(before, np.float32(1), load(sums, row * LANES)))
            else:
                for column in range(first, columns):
                    out[row, column] = sums[row, column - first] + (out[row, column] if add else 0)
