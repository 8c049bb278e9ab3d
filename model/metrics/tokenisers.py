"""Which tokeniser scores a set of references, and the one for languages other than English."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from lstmr.model.metrics import treebank
from lstmr.pipeline.text import UNSPACED, is_letter, normalise, one_i, segments

# These are about 40% of the words in English captions. Other languages share a few, such as "a" and "in".
_ENGLISH_WORDS = "a an the and of in on at to for with that is are it its has says from by"
_ENGLISH = frozenset(_ENGLISH_WORDS.split())
ENGLISH_SHARE = 0.18
MOST_EXAMINED = 5000  # Captions.

_NUMBER_OR_CHARACTER = re.compile(r"\d+(?:[.,:]\d+)+|.", re.DOTALL)


class Tokeniser(NamedTuple):
    name: str
    split: Callable[[str], list[str]]


def split_any_script(text: str) -> list[str]:
    """Case-folded words without punctuation, and single characters in scripts without spaces."""
    return [word for chunk in text.split() for word in _split(chunk)]


@lru_cache(maxsize=1 << 16)
def _split(chunk: str) -> tuple[str, ...]:
    parts = _NUMBER_OR_CHARACTER.findall(one_i(normalise(chunk)))
    spaced = "".join(part if is_letter(part[0]) else " " for part in parts)
    return tuple(word[start:end] for word in spaced.split() for start, end in segments(word))


IMITATION = Tokeniser("imitation", treebank.tokenise)
WORDS = Tokeniser("words", split_any_script)
CHARACTERS = Tokeniser("characters", split_any_script)


def choose_tokeniser(references: Iterable[str]) -> Tokeniser:
    """IMITATION for English, and for mere names in its alphabet, such as "Arla Standard Milk"."""
    captions = list(islice(references, MOST_EXAMINED))
    words = [word for caption in captions for word in split_any_script(caption)]
    if sum(word in _ENGLISH for word in words) >= ENGLISH_SHARE * len(words):
        return IMITATION
    if all(caption.isascii() and not re.search(r"(?<!\S)[a-z]", caption) for caption in captions):
        return IMITATION
    return CHARACTERS if 2 * sum(bool(UNSPACED.match(word)) for word in words) > len(words) else WORDS
