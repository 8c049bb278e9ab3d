"""The inner loops of attention.py. Each call does one image, and reads a region once for all its rows.

Row i belongs to `images[i]`. `regions` and `keys` are those of `image`; `queries` and `keys` hold e^2q
and e^2k. A loop fills or adds to its last arguments.
"""

import numpy as np

from lstmr.model.lstm_r.simd import compiled

Array = np.ndarray


@compiled
def forward(
    image: int,
    images: Array,
    queries: Array,
    regions: Array,
    keys: Array,
    weight: Array,
    alpha: Array,
    attended: Array,
) -> None:
    rows, count = np.flatnonzero(images == image), len(regions)
    if not count:
        return
    one = weight.dtype.type(1)  # A bare 1 would make the loop float64.
    for region in range(count):
        for row in rows:
            total = one - one
            for at in range(len(weight)):
                total += weight[at] / (one + queries[row, at] * keys[region, at])
            alpha[row, region] = -2 * total
    for row in rows:
        shares = alpha[row, :count]
        highest, total = shares.max(), one - one
        for region in range(count):
            shares[region] = np.exp(shares[region] - highest)
            total += shares[region]
        shares /= total
    for region in range(count):
        for row in rows:
            share = alpha[row, region]
            for at in range(regions.shape[1]):
                attended[row, at] += share * regions[region, at]


@compiled
def backward(
    image: int,
    images: Array,
    queries: Array,
    regions: Array,
    keys: Array,
    alpha: Array,
    by_attended: Array,
    by_queries: Array,
    by_regions: Array,
    by_keys: Array,
    by_weight: Array,
) -> None:
    """Leaves out the constant factors: 4w for the queries and keys, and -2 for w."""
    rows, one = np.flatnonzero(images == image), keys.dtype.type(1)
    by_alpha, means = np.empty((len(regions), len(rows)), keys.dtype), np.zeros(len(rows), keys.dtype)
    for region in range(len(regions)):
        for place, row in enumerate(rows):
            share, total = alpha[row, region], one - one
            for at in range(regions.shape[1]):
                total += by_attended[row, at] * regions[region, at]
                by_regions[region, at] += share * by_attended[row, at]
            by_alpha[region, place] = total
            means[place] += share * total
    for region in range(len(regions)):
        for place, row in enumerate(rows):
            by_score = alpha[row, region] * (by_alpha[region, place] - means[place])
            for at in range(len(by_weight)):
                share = one / (one + queries[row, at] * keys[region, at])
                slope = by_score * share * (one - share)
                by_queries[row, at] += slope
                by_keys[region, at] += slope
                by_weight[at] += by_score * share
