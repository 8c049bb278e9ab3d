"""The inner loops of attention.py, compiled by Numba on first use.

Each reads an image's region once for all its rows, and fills or adds to its last arguments. Row i belongs
to `image[i]`, and image b has `counts[b]` regions. `queries` and `keys` hold e^2q and e^2k.
"""

from collections.abc import Callable
from contextlib import suppress

import numba
import numpy as np

Array = np.ndarray


def _compiled(loop: Callable[..., None]) -> Callable[..., None]:
    # Sums may be reordered and division is unchecked, or the innermost loops would not be vectorised.
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})(loop)
    with suppress(RuntimeError):  # Without any folder to write to, each process compiles for itself.
        compiled.enable_caching()
    return compiled


@_compiled
def score(queries: Array, image: Array, counts: Array, keys: Array, weight: Array, scores: Array) -> None:
    one = weight.dtype.type(1)  # A bare 1 would make the loop float64.
    for each, count in enumerate(counts):
        rows = np.flatnonzero(image == each)
        for region in range(count):
            for row in rows:
                total = one - one
                for at in range(len(weight)):
                    total += weight[at] / (one + queries[row, at] * keys[each, region, at])
                scores[row, region] = -2 * total


@_compiled
def mix(alpha: Array, image: Array, counts: Array, regions: Array, attended: Array) -> None:
    for each, count in enumerate(counts):
        rows = np.flatnonzero(image == each)
        for region in range(count):
            for row in rows:
                share = alpha[row, region]
                for at in range(regions.shape[2]):
                    attended[row, at] += share * regions[each, region, at]


@_compiled
def mix_backward(
    by_attended: Array,
    alpha: Array,
    image: Array,
    counts: Array,
    regions: Array,
    by_alpha: Array,
    by_regions: Array,
) -> None:
    for each, count in enumerate(counts):
        rows = np.flatnonzero(image == each)
        for region in range(count):
            for row in rows:
                share, total = alpha[row, region], by_alpha[row, region]
                for at in range(regions.shape[2]):
                    total += by_attended[row, at] * regions[each, region, at]
                    by_regions[each, region, at] += share * by_attended[row, at]
                by_alpha[row, region] = total


@_compiled
def score_backward(
    by_scores: Array,
    queries: Array,
    image: Array,
    counts: Array,
    keys: Array,
    by_queries: Array,
    by_keys: Array,
    by_weight: Array,
) -> None:
    """Leaves out the constant factors: 4w for the queries and keys, and -2 for w."""
    one = keys.dtype.type(1)
    for each, count in enumerate(counts):
        rows = np.flatnonzero(image == each)
        for region in range(count):
            for row in rows:
                gradient = by_scores[row, region]
                for at in range(len(by_weight)):
                    share = one / (one + queries[row, at] * keys[each, region, at])
                    slope = gradient * share * (one - share)
                    by_queries[row, at] += slope
                    by_keys[each, region, at] += slope
                    by_weight[at] += gradient * share
