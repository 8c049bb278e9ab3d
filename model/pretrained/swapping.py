"""A second version of a training caption, in which a name is another. Only reading gets both right."""

import re
from collections.abc import Sequence

import numpy as np

from lstmr.model.pretrained.legible import resembles
from lstmr.model.pretrained.tokenizer import Tokenizer
from lstmr.model.writing import SENTENCE_MARKS
from lstmr.pipeline.text import WORD, normalise


def swap_name(
    words: Sequence[str], caption: str, tokenizer: Tokenizer, random: np.random.Generator
) -> tuple[list[str], str] | None:
    """The prompt's words and the caption, with a name that they share replaced; None if they share none."""
    said = set(map(normalise, WORD.findall(caption)))
    names = [key for key in map(normalise, words) if key in said and _is_name(key, tokenizer)]
    if not names:
        return None
    old = names[random.integers(len(names))]
    new = _invent(old, tokenizer, random)

    def replace(found: re.Match[str]) -> str:
        bare = found[0].strip(SENTENCE_MARKS)
        return found[0].replace(bare, _in_case_of(bare, new)) if normalise(bare) == old else found[0]

    # Misreadings of the old name go too, or they would be taught as text to overrule.
    kept = [word for word in words if normalise(word) == old or not resembles(normalise(word), old)]
    return [new if normalise(word) == old else word for word in kept], WORD.sub(replace, caption)


def _is_name(key: str, tokenizer: Tokenizer) -> bool:
    """A common word has a piece of its own. Swapping those would teach it to copy any word to any place."""
    return len(tokenizer.encode(f" {key}")) > 1


def _invent(old: str, tokenizer: Tokenizer, random: np.random.Generator) -> str:
    if any(map(str.isdigit, old)):
        return re.sub(r"\d", lambda _: str(random.integers(10)), old)
    starts, rests = tokenizer.syllables
    ending = (rests[index] for index in random.integers(len(rests), size=random.integers(1, 3)))
    return starts[random.integers(len(starts))] + "".join(ending)


def _in_case_of(model: str, word: str) -> str:
    return word.upper() if model.isupper() else word.lower() if model.islower() else word
