"""A second version of a training caption, in which a name is another. Only reading gets both right."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from lstmr.model.pretrained.legible import resembles
from lstmr.model.pretrained.tokenizer import Tokenizer
from lstmr.pipeline.features.captions import caption_spans
from lstmr.pipeline.text import normalise


def swap_name(
    words: Sequence[str], caption: str, tokenizer: Tokenizer, random: np.random.Generator
) -> tuple[list[str], str] | None:
    """The prompt's words and the caption, with a name that they share replaced; None if they share none."""
    spans = [(start, end, normalise(caption[start:end])) for start, end, _ in caption_spans(caption, words)]
    said = {key for _, _, key in spans}
    names = [key for key in map(normalise, words) if key in said and _is_name(key, tokenizer)]
    if not names:
        return None
    old = names[random.integers(len(names))]
    new = _invent(old, caption, tokenizer, random)
    for start, end, key in reversed(spans):
        if key == old:
            caption = caption[:start] + _in_case_of(caption[start:end], new) + caption[end:]
    # Misreadings of the old name go too, or they would be taught as text to overrule.
    kept = [word for word in words if normalise(word) == old or not resembles(normalise(word), old)]
    return [new if normalise(word) == old else word for word in kept], caption


def _is_name(key: str, tokenizer: Tokenizer) -> bool:
    """A common word has a piece of its own. Swapping those would teach it to copy any word to any place."""
    return len(tokenizer.encode(f" {key}")) > 1


def _invent(old: str, caption: str, tokenizer: Tokenizer, random: np.random.Generator) -> str:
    if any(map(str.isdigit, old)):
        return re.sub(r"\d", lambda _: str(random.integers(10)), old)
    letters = [each for each in caption if each.isalpha() and _script(each) == _script(old[0])]
    if letters and _script(old[0]) != "LATIN":  # The model has syllables of no other script.
        return "".join(random.choice(letters, len(old))).capitalize()
    starts, rests = tokenizer.syllables
    ending = (rests[index] for index in random.integers(len(rests), size=random.integers(1, 3)))
    return starts[random.integers(len(starts))] + "".join(ending)


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


def _in_case_of(model: str, word: str) -> str:
    return word.upper() if model.isupper() else word.lower() if model.islower() else word
