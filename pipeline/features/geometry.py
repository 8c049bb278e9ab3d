"""OCR boxes, and the 11 values that relate each two of them (the paper's section 3.3)."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from lstmr.pipeline.features import polygons
from lstmr.pipeline.records import Point, Quad, Size, Word

RELATION_DIM = 11
UNBOUNDED = (10**9, 10**9)  # Stands for the size of an image where that is unknown.

_RIGHT = 8  # The angle class of "to the right", and of two equal centres.
_REVERSED = [2, 3, 0, 1, 4, 5, 6, 7, 9, 8, 10]  # Where the values of (i, j) stand in (j, i).
_PAIRS_AT_ONCE = 8192  # Enough to hide numpy's cost per call, and few enough to stay in the cache.
_UNKNOWN = ((math.nan, math.nan),) * 4


def relations(quads: ArrayLike, width: int, height: int) -> np.ndarray:
    """(n, n, 11) float32: w_i, h_i, w_j, h_j, w_d, h_d, distance, iou, ioa_ij, ioa_ji and angle class.

    `quads` is (n, 4, 2), in pixels and clockwise from the text's top left. A token whose corners are NaN
    has no box, and all its relations are zero.
    """
    corners = np.array(quads, np.float32)
    if corners.size and corners.shape[1:] != (4, 2):
        raise ValueError(f"quads must have the shape (n, 4, 2), not {corners.shape}.")
    if width <= 0 or height <= 0:
        raise ValueError(f"The image's size must be positive, not {width} by {height}.")
    corners = corners.reshape(-1, 4, 2)
    for index, points in enumerate(corners.tolist()):
        quad = [(x, y) for x, y in points]
        turns = sorted(_turns(quad))
        if turns[1] < 0 < turns[2]:  # Crossed edges enclose no one area.
            corners[index] = _clockwise(quad)
    return relations_batch([corners], [(width, height)])[0]


def relations_batch(quads: Sequence[np.ndarray], sizes: Sequence[Size | None]) -> list[np.ndarray]:
    """`relations` of many images whose quads are repaired, which is faster than one by one."""
    results: list[np.ndarray] = []
    start = pairs = 0
    for end, corners in enumerate(quads, 1):
        pairs += len(corners) ** 2 // 2
        if pairs >= _PAIRS_AT_ONCE or end == len(quads):
            results += _relate_images(quads[start:end], sizes[start:end])
            start, pairs = end, 0
    return results


def _relate_images(quads: Sequence[np.ndarray], sizes: Sequence[Size | None]) -> list[np.ndarray]:
    counts = np.array([len(corners) for corners in quads])
    ends = np.cumsum(counts**2)
    table = np.zeros((ends[-1], RELATION_DIM), np.float32)
    pixels = polygons.corners_first(np.concatenate(quads))
    scale = np.repeat(np.array([size or (math.nan, math.nan) for size in sizes], float), counts, 0).T[:, None]
    known = np.isfinite(pixels + scale).all((0, 1))
    if known.any():
        first_tokens, first_rows = np.cumsum(counts) - counts, ends - counts**2
        offsets = np.repeat(
            [first_tokens, first_tokens, first_rows, first_rows], counts * (counts + 1) // 2, 1
        )
        pairs = np.concatenate([_upper_triangle(count) for count in counts.tolist()], 1) + offsets
        if not known.all():
            pairs = pairs.compress(known[pairs[0]] & known[pairs[1]], 1)
            pixels, scale = np.where(known, pixels, 0), np.where(known, scale, 1)
        i, j, forward_rows, backward_rows = pairs
        forward, backward = _relate_pairs(pixels, scale, i, j)
        rows = table.view(f"V{table.strides[0]}")[:, 0]  # Whole rows are placed faster than their values.
        rows[backward_rows] = np.ascontiguousarray(backward.T).view(rows.dtype)[:, 0]
        rows[forward_rows] = np.ascontiguousarray(forward.T).view(rows.dtype)[:, 0]
    return [
        table[end - count**2 : end].reshape(count, count, RELATION_DIM)
        for end, count in zip(ends.tolist(), counts.tolist(), strict=True)
    ]


@lru_cache(maxsize=128)
def _upper_triangle(count: int) -> np.ndarray:
    i, j = np.triu_indices(count)
    return np.array([i, j, i * count + j, j * count + i])


def _relate_pairs(
    pixels: np.ndarray, scale: np.ndarray, i: np.ndarray, j: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The relations of (i, j) and of (j, i), each (11, pairs)."""
    top, right, bottom, left = np.sqrt((polygons.edges(pixels) ** 2).sum(0))
    extents = (np.array([top + bottom, left + right]) / (2 * scale[:, 0])).astype(np.float32)
    values = np.zeros((RELATION_DIM, len(i)), np.float32)
    values[0:2], values[2:4] = extents.take(i, 1), extents.take(j, 1)
    values[4:6] = np.abs(values[0:2] - values[2:4])

    shapes = pixels / scale
    areas = polygons.area(pixels) / scale.prod(0)[0]
    common = areas[i]  # Right for each token with itself.
    others = np.flatnonzero(i != j)
    values[6, others], common[others] = polygons.distance_and_overlap(shapes, i[others], j[others])
    overlap = np.flatnonzero(common)
    common, area_i, area_j = common[overlap], areas[i[overlap]], areas[j[overlap]]
    common = np.minimum(common, np.minimum(area_i, area_j))
    values[7:10, overlap] = polygons.share(
        np.array([common] * 3), np.array([area_i + area_j - common, area_i, area_j])
    )

    x, y = pixels.mean(1)
    dx, dy = x[j] - x[i], y[i] - y[j]  # y points up
    sector = np.floor(np.arctan2(dy, dx) * (4 / math.pi) - 0.5).astype(np.int32)
    values[10] = (sector & 7) + 1
    reverse = values[_REVERSED]
    reverse[10] = np.where((dx == 0) & (dy == 0), _RIGHT, ((sector + 4) & 7) + 1)
    return values, reverse


def quad_array(words: Sequence[Word]) -> np.ndarray:
    """(n, 4, 2) float32, with NaN for a word that has no box."""
    points = chain.from_iterable(_UNKNOWN if word.quad is None else word.quad for word in words)
    return np.fromiter(chain.from_iterable(points), np.float32, 8 * len(words)).reshape(-1, 4, 2)


def repair_quad(quad: Quad | None, size: Size | None) -> Quad | None:
    """The quad inside the image, convex, and clockwise from its first corner.

    A box with no area keeps its place. None means that the corners say nothing: they are not numbers,
    are all zero, or lie wholly outside the image.
    """
    if quad is None:
        return None
    width, height = size or UNBOUNDED
    (x0, y0), (x1, y1), (x2, y2), (x3, y3) = quad
    if (
        (0 <= x0 <= width and 0 <= x1 <= width and 0 <= x2 <= width and 0 <= x3 <= width)
        and (0 <= y0 <= height and 0 <= y1 <= height and 0 <= y2 <= height and 0 <= y3 <= height)
        and min(_turns(quad)) > 0
    ):
        return quad
    xs, ys = (x0, x1, x2, x3), (y0, y1, y2, y3)
    if not all(map(math.isfinite, xs + ys)):
        return None
    if max(xs) < 0 or max(ys) < 0 or min(xs) > width or min(ys) > height:
        return None
    corners = [(float(min(max(x, 0), width)), float(min(max(y, 0), height))) for x, y in quad]
    if not any(x or y for x, y in corners):
        return None
    turns = sorted(_turns(corners))
    if turns[0] < -1e-6 and turns[1] <= 0:  # One wrong turn alone is a dent, not a wrong order.
        corners = _clockwise(corners)
    turns = list(_turns(corners))
    if min(turns) < -1e-6:  # Move the corner that points inwards out to the hull.
        inward = turns.index(min(turns))
        (ax, ay), (bx, by) = corners[inward - 1], corners[(inward + 1) % 4]
        corners[inward] = ((ax + bx) / 2, (ay + by) / 2)
    return corners[0], corners[1], corners[2], corners[3]


def need_no_repair(quads: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Which of (n, 4, 2) quads, in images of (n, 2) sizes, are unknown or pass `repair_quad` at a glance."""
    corners = np.ascontiguousarray(quads.transpose(1, 2, 0), np.float64)
    with np.errstate(invalid="ignore"):
        sound = ((corners >= 0) & (corners <= sizes.T)).all((0, 1)) & (np.min(_turns(corners), 0) > 0)
    return sound | np.isnan(corners).all((0, 1))


def _turns(corners: Sequence[Point] | np.ndarray) -> tuple[float, float, float, float]:
    """How the outline turns at each corner: positive is clockwise, as y points down."""
    (x0, y0), (x1, y1), (x2, y2), (x3, y3) = corners
    return (
        (x0 - x3) * (y1 - y0) - (y0 - y3) * (x1 - x0),
        (x1 - x0) * (y2 - y1) - (y1 - y0) * (x2 - x1),
        (x2 - x1) * (y3 - y2) - (y2 - y1) * (x3 - x2),
        (x3 - x2) * (y0 - y3) - (y3 - y2) * (x0 - x3),
    )


def _clockwise(corners: Sequence[Point]) -> list[Point]:
    centre_x, centre_y = sum(x for x, _ in corners) / 4, sum(y for _, y in corners) / 4
    ordered = sorted(corners, key=lambda corner: math.atan2(corner[1] - centre_y, corner[0] - centre_x))
    first = ordered.index(corners[0])
    return ordered[first:] + ordered[:first]
