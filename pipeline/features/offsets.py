"""The geometry that `plus` reads beside the paper's relations."""

import numpy as np

from lstmr.pipeline.records import Size

ANGLE = 10  # Its column among the paper's relations.
PAIR_OFFSETS, TOKEN_OFFSETS = 22, 11


def text_offsets(
    quads: np.ndarray, relations: np.ndarray, size: Size | None
) -> tuple[np.ndarray, np.ndarray]:
    """Values for pairs (n, n, PAIR_OFFSETS) and for tokens (n, TOKEN_OFFSETS); zero without a box.

    Offsets are signed, run along and across i's own direction, and count in heights of i's text, so
    "the next word" and "the next line" look the same at any size and slant.
    """
    quads = quads.astype(np.float64)
    known = np.asarray(np.isfinite(quads).all(axis=(1, 2)))
    corners = np.nan_to_num(quads[..., 0] + 1j * quads[..., 1])
    start, end = (corners[:, 0] + corners[:, 3]) / 2, (corners[:, 1] + corners[:, 2]) / 2
    height = np.maximum((abs(corners[:, 3] - corners[:, 0]) + abs(corners[:, 2] - corners[:, 1])) / 2, 1)
    direction = np.exp(1j * np.angle(end - start))
    frame = (direction * height)[:, None]  # Dividing by it turns and scales into i's frame.

    centre = ((start + end) - (start + end)[:, None]) / 2 / frame
    gap_after, gap_before = ((start - end[:, None]) / frame).real, ((start[:, None] - end) / frame).real
    gap = np.maximum(np.maximum(gap_after, gap_before), 0)
    ratio = np.log(height / height[:, None])
    turn = direction / direction[:, None]
    pairs = known & known[:, None] & (np.eye(len(known)) == 0)

    alike = np.exp(-4 * ratio**2) * pairs
    same_line = alike * np.exp(-4 * centre.imag**2)
    near = alike * np.exp(-gap / 12)
    neighbours = (
        same_line * (centre.real > 0) * np.exp(-gap / 2),
        same_line * (centre.real < 0) * np.exp(-gap / 2),
        near * np.exp(-2 * (centre.imag - 1.4) ** 2),
        near * np.exp(-2 * (centre.imag + 1.4) ** 2),
    )
    offsets = (gap_after, ((start - start[:, None]) / frame).real, centre.real, centre.imag)
    columns = (*(np.arcsinh(each) / 2 for each in offsets), ratio, alike, turn.real, turn.imag, same_line)
    angle = relations[:, ANGLE].reshape(*pairs.shape, 1) == np.arange(1, 9)
    measures = np.stack((*columns, *neighbours, np.ones_like(ratio)), axis=-1)
    between = np.concatenate((measures, angle), axis=-1) * pairs[..., None]

    tallest = np.log(height / height.max(initial=1, where=known))
    image_height = size[1] if size else height.max(initial=1)
    sizes = (
        tallest,
        tallest > -0.2,
        np.log(height / image_height) / 3,
        np.log1p(abs(end - start) / height) / 2,
    )
    around = (each.max(axis=1, initial=0) for each in neighbours)
    own = np.stack((*sizes, *around, direction.real, direction.imag, known), axis=-1) * known[:, None]
    return between, own
