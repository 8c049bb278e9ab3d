"""A word as a worse OCR would give it, for training and for measuring."""

import numpy as np

SHORTEST = 3  # Letters that a misread word keeps.


def misread(word: str, letters: str, random: np.random.Generator) -> str:
    """Lost, cut off at either end, or with one of `letters` in place of one of its own."""
    if len(word) <= SHORTEST or not word.isalpha():
        return ""
    kept, at = random.integers(SHORTEST, len(word)), random.integers(len(word))
    misspelt = word[:at] + letters[random.integers(len(letters))] + word[at + 1 :]
    return ("", word[:kept], word[-kept:], misspelt)[random.integers(4)]
