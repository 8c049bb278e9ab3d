"""Which words of an image's references are written in the picture, and what the OCR made of each."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein

from lstmr.model.sentence import DANGLING, Emitted
from lstmr.pipeline.features.captions import PAPER_RULES, POSSESSIVE, caption_spans
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.records import Item
from lstmr.pipeline.text import UNSPACED, letters

MOST_REFERENCES, MOST_CHARACTERS = 10, 600

_QUOTATION = re.compile(r"""["“„«»「『《][^"“”«»」』》]+["“”«»」』》]|(?<!\w)['‘‚].+?['’‘](?!\w)""")
_ENGLISH = re.compile(r"^(A|The) |\b(a|the|of|with|that|and|on|is|says)\b")
_CAPITALISED_ANYWAY = """african american arabic asian british chinese dutch english european french german
greek hebrew indian irish italian japanese korean latin mexican portuguese roman russian spanish thai
cd cds dvd dvds lcd pc t-shirt t-shirts tv tvs i'm"""
_NOT_NAMES = frozenset(_CAPITALISED_ANYWAY.split())


class Mention(NamedTuple):
    """A word at its place in a caption."""

    start: int
    end: int
    word: str
    tokens: tuple[int, ...]  # Those that spell it.
    cited: bool  # A quotation, a number, or a word in another script than the caption's.
    named: bool  # Capitalised as a name, or read.


class Reading(NamedTuple):
    kind: Literal["read", "misread", "missed"]
    tokens: tuple[int, ...] = ()


class _Image(NamedTuple):
    texts: list[str]
    words: dict[str, tuple[int, ...]]  # The references' words, with the tokens that spell them.
    cited: set[str]
    named: set[str]


class SceneText:
    """References do not say which of their words are in the picture, so that is inferred.

    The evidence is pooled over the variants: a weak engine must not look good for finding none.
    """

    def __init__(self, variants: Sequence[Variant], items: Iterable[Item]) -> None:
        """`items` show which words are usually read, and which are names."""
        self._variants = {variant: {str(item.id) for item in variant.items} for variant in variants}
        self._images: dict[str, dict[str, _Image]] = {}
        mentioned, read, named = (Counter[str]() for _ in range(3))
        for item in items:
            images = self._by_variant(item).values()
            mentioned.update({word for image in images for word in image.words})
            read.update({word for image in images for word, tokens in image.words.items() if tokens})
            named.update({word for image in images for word in image.named})
        self._usually_read = {word for word in read if read[word] >= max(2, mentioned[word] * 2 / 3)}
        self._ordinary = {word for word in mentioned if named[word] < mentioned[word] / 4}  # "a Black phone"

    def key_of(self, variant: Variant) -> str:
        """Its name in the page's filters."""
        return f"v{list(self._variants).index(variant)}"

    def variants_of(self, item: Item) -> list[Variant]:
        return [variant for variant, ids in self._variants.items() if str(item.id) in ids]

    def readings(self, variant: str, item: Item) -> dict[str, Reading]:
        """The image's scene text, each word once."""
        images = self._by_variant(item)
        texts, words, cited, named = images[variant]
        in_picture = cited | (named - self._ordinary) | (words.keys() & self._usually_read)
        any_variant = {letters(text) for image in images.values() for text in image.texts}
        taken = {token for tokens in words.values() for token in tokens}
        readings = {}
        for word, tokens in words.items():
            key = letters(word)
            if tokens:
                readings[word] = Reading("read", tokens)
            elif len(key) < 2 and key.isascii():
                continue  # "I", an initial or a count, as often as a letter in the picture.
            elif same := tuple(at for at, text in enumerate(texts) if letters(text) == key):
                readings[word] = Reading("misread", same)
            elif word in in_picture or key in any_variant:
                similar = _similar(key, texts, taken, item.captions[:MOST_REFERENCES])
                readings[word] = Reading("misread" if similar else "missed", similar)
        return readings

    def _by_variant(self, item: Item) -> dict[str, _Image]:
        if str(item.id) not in self._images:
            self._images[str(item.id)] = {each.name: _image(each, item) for each in self.variants_of(item)}
        return self._images[str(item.id)]


def _image(variant: Variant, item: Item) -> _Image:
    texts = [word.text for word in variant.words(item)]
    found = [each for caption in item.captions[:MOST_REFERENCES] for each in mentions(caption, texts)]
    cited, named = {each.word for each in found if each.cited}, {each.word for each in found if each.named}
    return _Image(texts, {each.word: each.tokens for each in found}, cited, named)


def mentions(caption: str, texts: Sequence[str]) -> Iterator[Mention]:
    """The caption's words, without those such as "the"."""
    caption = caption[: MOST_CHARACTERS + 1]
    quotations = [range(*found.span()) for found in _QUOTATION.finditer(caption)]
    cuts = _cuts(caption, texts)
    # German capitalises every noun, and a headline every word.
    capitals_name = bool(_ENGLISH.search(caption)) and not caption.istitle()
    for left, right in pairwise([0, *cuts, len(caption)]):
        for start, end, (word, kind, tokens) in caption_spans(caption[left:right], texts, PAPER_RULES):
            if word in DANGLING or word == POSSESSIVE or left + end > MOST_CHARACTERS:
                continue
            cited = (
                any(left + start in quotation for quotation in quotations)
                or any(map(str.isdigit, word))
                or (bool(cuts) and not UNSPACED.search(word))
            )
            named = capitals_name and kind == "ocr" and word not in _NOT_NAMES
            yield Mention(left + start, left + end, word, tokens, cited, named)


def _cuts(caption: str, texts: Sequence[str]) -> list[int]:
    """Where a script without spaces must be cut: around a token, and where the script changes."""
    if not UNSPACED.search(caption):
        return []
    cuts: list[int] = []
    open_ended = False  # Whether the last piece is a stretch of single characters that may go on.
    for start, end, word in caption_spans(caption, texts):
        if UNSPACED.search(word.word):
            single = not word.ocr_matches or end - start == 1
            joins = single and open_ended and cuts[-1] == start
            cuts, open_ended = [*cuts[:-1], end] if joins else [*cuts, start, end], single
    return cuts


def _similar(key: str, texts: Sequence[str], taken: set[int], captions: Sequence[str]) -> tuple[int, ...]:
    """Two tokens that make up the word, one that joins it to its neighbours, or one that is near it."""
    tokens = {letters(text): at for at, text in enumerate(texts)}
    for text, at in tokens.items():
        if key.startswith(text) and key[len(text) :] in tokens:
            return at, tokens[key[len(text) :]]
    run_on = [letters(caption[:MOST_CHARACTERS]) for caption in captions]
    for text, at in tokens.items():
        if key in text:
            is_joined = at not in taken and any(fuzz.partial_ratio(text, each) >= 88 for each in run_on)
            if is_joined or UNSPACED.search(key) or key in map(letters, re.split(r"\W", texts[at])):
                return (at,)
    for text, at in sorted(tokens.items(), key=lambda each: Levenshtein.distance(key, each[0])):
        is_cut_off = len(text) > max(3, len(key) / 2) and (key.startswith(text) or key.endswith(text))
        is_near = is_cut_off or Levenshtein.distance(key, text) <= len(key) // 4
        # A token that spells another word of the references is more probably that word.
        if is_near and (at not in taken or fuzz.ratio(key, text) > 85):
            return (at,)
    return ()


def uncopied(readings: dict[str, Reading], caption: Sequence[Emitted]) -> list[str]:
    """The words that references quote and the OCR read, but that the caption lacks."""
    said = {letters(part) for word in caption for part in (word.text, word.text.removesuffix(POSSESSIVE))}
    joined = "".join(word.text for word in caption)
    return [
        word
        for word, reading in readings.items()
        if reading.kind == "read"
        and letters(word) not in said
        and not (UNSPACED.search(word) and word in joined)
    ]
