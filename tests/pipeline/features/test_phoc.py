import string

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lstmr.pipeline.features.phoc import packed_phoc, phoc

ALPHABET = string.ascii_lowercase + string.digits
BIGRAMS = (
    "thheineranreesonstntenatedndtooreatiartengalitasishaetseouoflesaverorarihinemedecotaecsillsonalilael"
)


def literal_phoc(word, number=np.float32):
    """The definition, one scalar step at a time."""

    def holds(at, width, level, region):
        start, end = number(at) / number(len(word)), number(at + width) / number(len(word))
        low, high = number(region) / number(level), number(region + 1) / number(level)
        return (min(end, high) - max(start, low)) / (end - start) >= 0.5

    bigrams = [BIGRAMS[at : at + 2] for at in range(0, 100, 2)]
    indices = set()
    for at, character in enumerate(word):
        for level, first in zip((2, 3, 4, 5), (0, 72, 180, 324), strict=True):
            regions = [region for region in range(level) if holds(at, 1, level, region)]
            indices |= {first + 36 * region + ALPHABET.index(character) for region in regions}
        if (pair := word[at : at + 2]) in bigrams:
            indices |= {
                504 + 50 * region + bigrams.index(pair) for region in (0, 1) if holds(at, 2, 2, region)
            }
    return sorted(indices)


@pytest.mark.parametrize(
    ("token", "indices"),
    [
        ("a", "0 36"),
        ("the", "19 40 43 91 115 148 199 259 292 343 403 472 504 555"),
        ("beer", "1 4 40 53 73 112 161 181 220 256 305 325 364 436 485 557"),
        ("B-é-EER!", "1 4 40 53 73 112 161 181 220 256 305 325 364 436 485 557"),
        ("東京", ""),
        ("", ""),
    ],
)
def test_mmfs_vectors(token, indices):
    vector = phoc(token)
    assert (vector.shape, vector.dtype) == ((604,), np.uint8)
    assert np.flatnonzero(vector).tolist() == [int(index) for index in indices.split()]


@given(st.text(ALPHABET, max_size=25) | st.text("thein", max_size=12))
def test_it_equals_the_definition_in_float32(word):
    assert np.flatnonzero(phoc(word)).tolist() == literal_phoc(word)


def test_float64_would_give_other_values():
    assert np.flatnonzero(phoc("the")).tolist() != literal_phoc("the", np.float64)


@given(st.lists(st.text(max_size=12), max_size=5))
def test_packing(texts):
    rows = np.array([phoc(text) for text in texts], np.uint8).reshape(-1, 604)
    assert np.array_equal(packed_phoc(texts), np.packbits(rows, axis=1))
