"""Finding the lines of a picture with PP-OCR's detector, at whatever size its text is."""

from collections.abc import Callable
from itertools import product

import numpy as np
import shapely

from lstmr.pipeline.engines.support import fit, sides

# The detector first sees a picture at its own size within these areas, times the user's scale.
FEWEST_PIXELS, MOST_PIXELS = 736**2, 1280**2
PIXEL_LIMIT, SIDE_LIMIT = 2048**2, 4096
SHRUNK = 0.75  # A picture that was shrunk further may have lost text, and gets a closer look in tiles.
CLOSE_PIXEL_LIMIT = 6000**2
TILE, MARGIN = 768, 64
SMALL_LINE = 16  # Pixels, as the detector sees it. Lower lines are found only in part.
SMALL_LINES = 3  # So many in a tile are print, and not a distant sign.
FLAT_SHARE, INK = 0.6, 40  # A screen or a clean scan has mostly equal neighbouring pixels, and sharp edges.


class LineFinder:
    def __init__(self, network: Callable[[np.ndarray], np.ndarray], scale: float) -> None:
        """`network` gives the probability of text at each pixel."""
        from rapidocr.ch_ppocr_det.utils import DBPostProcess

        self._network, self._scale = network, scale
        # RapidOCR's own settings, but for the number of lines.
        self._outline = DBPostProcess(
            thresh=0.3, box_thresh=0.5, max_candidates=20_000, unclip_ratio=1.6, use_dilation=True
        )

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        """The corners (4, 2) of each line."""
        height, width = pixels.shape[:2]
        area = min(max(width * height, FEWEST_PIXELS), MOST_PIXELS) * self._scale**2
        scaled = _resized(pixels, fit((width, height), min(area, PIXEL_LIMIT), SIDE_LIMIT))
        lines = self._lines(self._network(scaled), pixels)
        zoom = max(scaled.shape[:2]) / max(width, height)
        if zoom >= SHRUNK * min(self._scale, 1):
            return lines
        small = [line for line in lines if min(sides(line)) * zoom < SMALL_LINE]
        large = [line for line in lines if min(sides(line)) * zoom >= SMALL_LINE]
        found = large + _apart(self._look_closely(pixels, small), large)
        return found + _apart(small, found)

    def _lines(self, probabilities: np.ndarray, pixels: np.ndarray) -> list[np.ndarray]:
        lines, _ = self._outline(probabilities[None, None], pixels.shape[:2])
        return [line.astype(np.float32) for line in lines]

    def _look_closely(self, pixels: np.ndarray, small: list[np.ndarray]) -> list[np.ndarray]:
        """Only at the tiles that may hold small text. They make one map, so no line is cut at a border."""
        height, width = pixels.shape[:2]
        area = min(width * height * min(self._scale, 1) ** 2, CLOSE_PIXEL_LIMIT)
        close = pixels if area == width * height else _resized(pixels, fit((width, height), area, 10**6))
        centres = np.reshape([line.mean(axis=0) for line in small], (-1, 2)) * len(close) / height
        probabilities = np.zeros(close.shape[:2], np.float32)
        for top, left in product(range(0, close.shape[0], TILE), range(0, close.shape[1], TILE)):
            y, x = max(top - MARGIN, 0), max(left - MARGIN, 0)
            tile = close[y : top + TILE + MARGIN, x : left + TILE + MARGIN]
            nearby = (abs(centres - (left + TILE / 2, top + TILE / 2)) < TILE).all(axis=1).sum()
            if nearby >= SMALL_LINES or _is_drawn(tile):
                padded = np.pad(tile, [(0, -side % 32) for side in tile.shape[:2]] + [(0, 0)], "edge")
                inner = probabilities[top : top + TILE, left : left + TILE]
                inner[:] = self._network(padded)[top - y :, left - x :][: len(inner), : inner.shape[1]]
        return self._lines(probabilities, pixels) if probabilities.any() else []


def _resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    import cv2

    shrinks = size[0] < pixels.shape[1] * 0.7
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def _is_drawn(tile: np.ndarray) -> bool:
    steps = abs(np.diff(tile[::2, :, 1].astype(np.int16)))
    return bool(steps.size and (steps == 0).mean() > FLAT_SHARE and (steps > INK).sum() > 10)


def _apart(lines: list[np.ndarray], others: list[np.ndarray]) -> list[np.ndarray]:
    """The lines that lie on none of the others."""
    if not lines or not others:
        return lines
    ours, theirs = (shapely.convex_hull(shapely.multipoints(np.array(each))) for each in (lines, others))
    a, b = shapely.STRtree(theirs).query(ours)
    smaller = np.minimum(shapely.area(ours[a]), shapely.area(theirs[b]))
    covered = set(a[shapely.area(shapely.intersection(ours[a], theirs[b])) > smaller / 3])
    return [line for number, line in enumerate(lines) if number not in covered]
