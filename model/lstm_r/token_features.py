"""What `plus` adds to the paper's features, all derived from the stored texts and quads."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from lstmr.pipeline.records import Features

ANGLE = 10  # Its column among the paper's relations.
OFFSETS = np.array([-2, -1, 1, 2, 3])
ORDER_RELATIONS = len(OFFSETS) + 4
ORDER_FEATURES = 5
SPELLING_FEATURES = 19
GEOMETRY_RELATIONS = 22
GEOMETRY_FEATURES = 11


def order_relations(words: Sequence[str]) -> np.ndarray:
    """(n, n, ORDER_RELATIONS): where the engine listed j, seen from i. `words` are normalised."""
    count = len(words)
    offset = (np.arange(count) - np.arange(count)[:, None])[..., None]
    _, ids = np.unique(np.array(words, object), return_inverse=True)
    same = (ids == ids[:, None])[..., None]
    columns = (offset == OFFSETS, offset > 0, offset < 0, np.log1p(abs(offset)) / 2, same)
    return np.concatenate(columns, axis=-1, dtype=np.float32)


def order_features(count: int) -> np.ndarray:
    place = np.arange(count)
    columns = (place == 0, place == 1, np.log1p(place) / 2, place / max(count, 1), place == count - 1)
    return np.stack(columns, axis=-1, dtype=np.float32)


def spelling_features(features: Features, words: Sequence[str]) -> np.ndarray:
    """(n, SPELLING_FEATURES): case, length and repeats, which PHOC and FastText do not show."""
    repeats = Counter(words)
    rows = []
    for place, (text, word) in enumerate(zip(features.texts, words, strict=True)):
        length, confidence = len(word), features.confidences[place]
        case = (text.isupper(), text.istitle(), text.islower())
        kind = (word.isalpha(), word.isdigit(), word.isalnum(), len(text) > length)
        size = (length <= 1, length == 2, length == 3, length > 9, np.log1p(length) / 2)
        repeated = (np.log(repeats[word]), word in words[:place])
        fragment = any(word in other for other in repeats if other != word)
        vowels = sum(map(word.count, "aeiouy")) / max(length, 1)
        doubt = 0.0 if np.isnan(confidence) else 1 - confidence
        rows.append((*case, *kind, *size, *repeated, fragment, vowels, doubt, np.log(len(words)) / 2, 1))
    return np.array(rows, np.float32).reshape(-1, SPELLING_FEATURES)


def geometry_features(features: Features) -> tuple[np.ndarray, np.ndarray]:
    """Relations (n, n, GEOMETRY_RELATIONS) and token features (n, GEOMETRY_FEATURES); zero without a box.

    Offsets are signed, run along and across i's own direction, and count in heights of i's text, so
    "the next word" and "the next line" look the same at any size and slant.
    """
    quads = features.quads.astype(np.float64)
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
    angle = features.relations[..., ANGLE, None] == np.arange(1, 9)
    measures = np.stack((*columns, *neighbours, np.ones_like(ratio)), axis=-1)
    relations = np.concatenate((measures, angle), axis=-1) * pairs[..., None]

    tallest = np.log(height / height.max(initial=1, where=known))
    image_height = features.size[1] if features.size else height.max(initial=1)
    sizes = (
        tallest,
        tallest > -0.2,
        np.log(height / image_height) / 3,
        np.log1p(abs(end - start) / height) / 2,
    )
    around = (each.max(axis=1, initial=0) for each in neighbours)
    own = np.stack((*sizes, *around, direction.real, direction.imag, known), axis=-1) * known[:, None]
    return relations.astype(np.float32), own.astype(np.float32)
