"""A training prompt as a worse OCR would give it.

Swapping alone teaches that any unfamiliar token is the name. Most are misreadings, and the picture tells.
"""

from collections.abc import Sequence

import numpy as np

SHORTEST = 3  # Letters that a misread word keeps.


def misread(words: Sequence[str], chance: float, random: np.random.Generator) -> list[str]:
    """Each word has this chance of being lost, cut off or misspelt."""
    read = (_misread(word, "".join(words), random) if random.random() < chance else word for word in words)
    return [word for word in read if word]


def _misread(word: str, letters: str, random: np.random.Generator) -> str:
    if len(word) <= SHORTEST or not word.isalpha():
        return ""
    kept, at = random.integers(SHORTEST, len(word)), random.integers(len(word))
    misspelt = word[:at] + letters[random.integers(len(letters))] + word[at + 1 :]
    return ("", word[:kept], word[-kept:], misspelt)[random.integers(4)].capitalize()
