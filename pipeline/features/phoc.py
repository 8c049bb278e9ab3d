"""The Pyramidal Histogram of Characters, equal bit for bit to MMF's 604 values."""

import re
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

PHOC_DIM = 604
PACKED_BYTES = 76

_BIGRAM_LIST = (
    "th he in er an re es on st nt en at ed nd to or ea ti ar te ng al it as is "
    "ha et se ou of le sa ve ro ra ri hi ne me de co ta ec si ll so na li la el"
)
_BIGRAMS = {bigram: index for index, bigram in enumerate(_BIGRAM_LIST.split())}
_CHARACTERS = {character: index for index, character in enumerate("abcdefghijklmnopqrstuvwxyz0123456789")}
_OTHER = re.compile("[^a-z0-9]")

# Each region as its level, its number within the level, and its first index.
_CHARACTER_REGIONS = tuple(
    (level, region, start + 36 * region)
    for level, start in ((2, 0), (3, 72), (4, 180), (5, 324))
    for region in range(level)
)
_BIGRAM_REGIONS = ((2, 0, 504), (2, 1, 554))


def phoc(text: str) -> np.ndarray:
    """The 604 values of one token, as uint8 zeros and ones."""
    return np.unpackbits(np.frombuffer(_packed(text), np.uint8), count=PHOC_DIM)


def packed_phoc(texts: Iterable[str]) -> np.ndarray:
    """(n, 76) uint8: each token's values as `np.packbits` would pack them."""
    return np.frombuffer(bytearray().join(map(_packed, texts)), np.uint8).reshape(-1, PACKED_BYTES)


@lru_cache(maxsize=1 << 16)
def _packed(text: str) -> bytes:
    word = _OTHER.sub("", text.lower())
    bits = 0  # Index 0 is the highest bit, so a shift to the right adds to the index.
    for character, regions in zip(word, _regions(len(word), 1), strict=True):
        bits |= regions >> _CHARACTERS[character]
    for at, regions in enumerate(_regions(len(word), 2)):
        if (bigram := _BIGRAMS.get(word[at : at + 2])) is not None:
            bits |= regions >> bigram
    return bits.to_bytes(PACKED_BYTES)


@lru_cache(maxsize=256)
def _regions(length: int, width: int) -> list[int]:
    """For each run of `width` characters, the first bit of every region that holds half of it or more."""
    regions = _CHARACTER_REGIONS if width == 1 else _BIGRAM_REGIONS
    # Every step is float32, as in MMF: float64 rounds the exact halves the other way in most words.
    level, region, _ = np.array(regions, np.float32).T
    at = np.arange(length - width + 1, dtype=np.float32)[:, None]
    start, end = at / np.float32(length), (at + width) / np.float32(length)
    overlap = np.minimum(end, (region + 1) / level) - np.maximum(start, region / level)
    bits = [1 << (8 * PACKED_BYTES - 1 - first) for _, _, first in regions]
    held = (overlap / (end - start) >= 0.5).tolist()
    return [sum(bit for bit, holds in zip(bits, row, strict=True) if holds) for row in held]
