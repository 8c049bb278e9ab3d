"""What `plus` adds to the paper's features, all derived from the stored texts, lines and blocks."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from lstmr.pipeline.records import Features

OFFSETS = np.array([-2, -1, 1, 2, 3])
ORDER_RELATIONS = len(OFFSETS) + 4
ORDER_FEATURES = 5
SPELLING_FEATURES = 19
LAYOUT_RELATIONS = 6
LAYOUT_FEATURES = 11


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


def layout_relations(features: Features) -> np.ndarray:
    """(n, n, LAYOUT_RELATIONS): in which line and block j stands, seen from i."""
    line, block, place = (
        each - each[:, None] for each in (features.lines, features.blocks, np.arange(len(features.lines)))
    )
    columns = (
        line == 0,
        block == 0,
        line == 1,
        block == 1,
        (place == 1) & (line == 0),
        (place == 1) & (block == 0),
    )
    return np.stack(columns, axis=-1, dtype=np.float32)


def layout_features(features: Features) -> np.ndarray:
    """(n, LAYOUT_FEATURES): where a token stands in its line and block, and how prominent those are."""
    if not len(features.texts):
        return np.zeros((0, LAYOUT_FEATURES), np.float32)
    heights = np.nan_to_num(np.linalg.norm(features.quads[:, 3] - features.quads[:, 0], axis=1)) + 1
    letters, columns = np.array(list(map(len, features.texts))), []
    for numbers in (features.lines, features.blocks):
        together = numbers == numbers[:, None]
        height = together @ (heights * letters) / (together @ letters)
        starts = np.diff(numbers, prepend=-1) != 0
        relative = height / height.max()
        columns += [
            starts,
            np.roll(starts, -1),
            np.log(together.sum(1)) / 2,
            np.log(relative),
            relative > 0.95,
        ]
    return np.stack([*columns, together @ features.reliable / together.sum(1)], axis=-1, dtype=np.float32)
