"""Areas, overlaps and distances of many quadrilaterals at once.

Arrays are (2, 4, n): x and y, corner, polygon. The long axis comes last, so numpy's inner loops are long.
Shapely gives the same values, and is the oracle of the tests, but it pays for a call on every pair.
"""

import numpy as np

_NEXT = [1, 2, 3, 0]
_IN_CACHE = 2048  # Pairs at a time: larger temporaries cost page faults.
_TOUCHING = 1e-6  # Of the image's size: about what float32 can tell apart.


def corners_first(quads: np.ndarray) -> np.ndarray:
    """(n, 4, 2) to (2, 4, n), in float64."""
    return np.ascontiguousarray(quads.T, np.float64)


def edges(polygons: np.ndarray) -> np.ndarray:
    return polygons[:, _NEXT] - polygons


def area(polygons: np.ndarray) -> np.ndarray:
    x, y = polygons
    return np.abs((x[2] - x[0]) * (y[3] - y[1]) - (x[3] - x[1]) * (y[2] - y[0])) / 2


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """part / whole within 0 to 1, and 0 where the whole is 0."""
    return np.divide(part, whole, out=np.zeros_like(part), where=whole > 0).clip(0, 1)


def bounds_overlap(polygons: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Which pairs (i, j) have upright bounding boxes that meet. No other pair can touch."""
    low, high = polygons.min(1), polygons.max(1)
    overlap = (low.take(i, 1) <= high.take(j, 1)) & (low.take(j, 1) <= high.take(i, 1))
    return np.flatnonzero(overlap[0] & overlap[1])


def distance_and_overlap(polygons: np.ndarray, i: np.ndarray, j: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shortest distance and the common area of each pair (i, j), for coordinates of about 0 to 1."""
    sides = edges(polygons)
    scaled = sides / np.maximum((sides**2).sum(0), 1e-20)
    table = np.concatenate([polygons, sides, scaled]).astype(np.float32)
    distance = np.empty(len(i), np.float32)
    for start in range(0, len(i), _IN_CACHE):
        part = slice(start, start + _IN_CACHE)
        a, b = table.take(i[part], 2), table.take(j[part], 2)
        distance[part] = np.sqrt(np.minimum(_corners_to_edges(a, b), _corners_to_edges(b, a)))
    common = np.zeros(len(i))
    near = bounds_overlap(polygons, i, j)
    if len(near):
        a, b = polygons.take(i[near], 2), polygons.take(j[near], 2)
        touch = (distance[near] < _TOUCHING) | _cross_or_contain(a, b)
        distance[near[touch]] = 0
        common[near[touch]] = common_area(a.compress(touch, 2), b.compress(touch, 2))
    return distance, common


def _corners_to_edges(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The least squared distance from a corner of a to an edge of b."""
    x, y, edge_x, edge_y, scaled_x, scaled_y = b
    dx, dy = a[0][:, None] - x, a[1][:, None] - y  # (corner, edge, pair)
    along = dx * scaled_x
    along += dy * scaled_y
    along.clip(0, 1, out=along)
    dx -= along * edge_x
    dy -= along * edge_y
    dx *= dx
    dy *= dy
    dx += dy
    return dx.reshape(16, -1).min(0)


def _cross_or_contain(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    (a_straddles, a_inside), (b_straddles, b_inside) = _against_edges(a, b), _against_edges(b, a)
    return (a_straddles & b_straddles.swapaxes(0, 1)).any((0, 1)) | a_inside | b_inside


def _against_edges(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which edges of a straddle the line of which edges of b, and whether a's first corner is inside b."""
    (x, y), (edge_x, edge_y) = b, edges(b)
    side = edge_x * (a[1][:, None] - y) - edge_y * (a[0][:, None] - x)  # (corner, edge, pair)
    below = y > a[1, 0]
    ray_hits = (below != below[_NEXT]) & (side[0] * edge_y > 0)
    return side * side[_NEXT] < -1e-24, np.logical_xor.reduce(ray_hits)


def common_area(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The area that a[k] and b[k] share.

    A polygon is the signed sum of the trapezoids under its edges, so the common area is the signed sum
    of what each two trapezoids share. Shared edges and corners need no special case.
    """
    a_edges, b_edges = edges(a), edges(b)
    (ax, ay), (adx, ady), (bx, by), (bdx, bdy) = a[:, :, None], a_edges[:, :, None], b, b_edges
    left = np.maximum(np.minimum(ax, ax + adx), np.minimum(bx, bx + bdx))  # (edge of a, edge of b, pair)
    right = np.minimum(np.maximum(ax, ax + adx), np.maximum(bx, bx + bdx))
    width = np.maximum(right - left, 0)
    a_slope, b_slope = ady / np.where(adx == 0, np.inf, adx), bdy / np.where(bdx == 0, np.inf, bdx)
    a_left = ay + a_slope * (left - ax)
    above_left = a_left - by - b_slope * (left - bx)
    above_right = above_left + (a_slope - b_slope) * width
    # The mean height of the lower edge is that of a's edge, less the mean of how far it is above b's.
    above = np.maximum(above_left, 0) + np.maximum(above_right, 0)
    excess = above * above / (2 * np.maximum(np.abs(above_left) + np.abs(above_right), 1e-300))
    shared = width * (a_left + a_slope * width / 2 - excess)
    return np.abs((shared * (np.sign(adx) * np.sign(bdx))).sum((0, 1)))
