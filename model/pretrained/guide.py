"""Holds one caption to the OCR while it is decoded.

Outside quotation marks, the pieces of the image's tokens get a bonus. Inside them, nothing else can be said.
"""

import re
from collections.abc import Sequence

import numpy as np

from lstmr.model.pretrained.legible import QUOTATION_MARKS, Legible
from lstmr.model.pretrained.settings import Settings
from lstmr.model.pretrained.tokenizer import Tokenizer
from lstmr.pipeline.text import WORD, normalise

PIECES_PER_WORD = 5  # Bounds a caption in a script without spaces.
CANDIDATES = 32
CLOSING = ('"', '".', '",', '."', ',"')
# What follows these words is a quotation, with or without the marks.
ANNOUNCES = re.compile(
    r"\b(says?|saying|(that|which|signs?|text) read(s|ing)?|called|named|(en)?titled|labell?ed|the words?)$",
    re.IGNORECASE,
)
# A phrase said twice running, or four words said twice anywhere.
_STUTTERS = re.compile(r"(?<!\S)(?:([^\W\d].*),? \1|((?:\S+ ){3}\S+) .*\2)$", re.IGNORECASE)
_ABBREVIATION = r"(?<!\b[A-Z])(?<!\b(?:Dr|Mr|Ms|Mt|St))(?<!\bMrs)"
_ENDS_SENTENCE = re.compile(rf'{_ABBREVIATION}[.!?]"?$')

Pieces = tuple[int, ...]


class Guide:
    def __init__(
        self, tokenizer: Tokenizer, legible: Sequence[Legible], settings: Settings, one_sentence: bool
    ) -> None:
        self.tokenizer, self.settings, self.one_sentence = tokenizer, settings, one_sentence
        self.pieces: list[int] = []
        self.text = ""
        self.finished = self.cut_short = False
        self._spaced, self._bare = (_spellings(tokenizer, legible, space) for space in (" ", ""))
        (self._opening,) = tokenizer.encode(' "')
        self._closing = [pieces[0] for pieces in map(tokenizer.encode, CLOSING) if len(pieces) == 1]
        self._quoting = False
        self._word: Pieces = ()  # The last word so far.
        self._matches: list[Pieces] = []  # The spellings of unsaid tokens that start with it.

    def advance(self, logits: np.ndarray) -> None:
        said = set(map(normalise, WORD.findall(self.text)))
        at_opening = self._quoting and not self._word
        spellings = self._bare if at_opening else self._spaced
        unsaid = {pieces: token for pieces, token in spellings.items() if token.key not in said}
        piece = self._choose_quoted(logits, unsaid) if self._quoting else self._choose_free(logits, unsaid)
        if piece is None:
            self.finished = True
            return
        if piece == self._opening and self.settings.hold_quotes:
            self._quoting, self._word, self._matches = True, (), []
        else:
            if at_opening or self.tokenizer.decode([piece]).startswith(" "):
                self._word, self._matches = (), list(unsaid)
            self._word += (piece,)
            self._matches = [each for each in self._matches if each[: len(self._word)] == self._word]
            self._quoting &= piece not in self._closing
        self.pieces.append(piece)
        self.text = self.tokenizer.decode(self.pieces)
        limit = self.settings.max_words
        if len(self.text.split()) > limit or len(self.pieces) >= PIECES_PER_WORD * limit:
            self.finished = self.cut_short = True

    def _bonuses(self, starts: dict[Pieces, Legible]) -> dict[int, float]:
        place, settings = len(self._word), self.settings
        bonuses = {pieces[0]: settings.copy_bonus for pieces in starts}
        return bonuses | {each[place]: settings.spelling_bonus for each in self._matches if len(each) > place}

    def _choose_quoted(self, logits: np.ndarray, unsaid: dict[Pieces, Legible]) -> int:
        is_whole = self._word in self._matches
        allowed = self._bonuses(unsaid if is_whole or not self._word else {})
        if is_whole:
            allowed |= dict.fromkeys(self._closing, 0.0)
        return max(allowed, key=lambda piece: logits[piece] + allowed[piece])

    def _choose_free(self, logits: np.ndarray, unsaid: dict[Pieces, Legible]) -> int | None:
        """None ends the caption."""
        bonuses = self._bonuses({pieces: token for pieces, token in unsaid.items() if token.is_telling})
        scores = logits.copy()
        scores[list(bonuses)] += list(bonuses.values())
        best = np.argpartition(-scores, CANDIDATES)[:CANDIDATES]
        held = self.settings.hold_quotes
        for piece in best[np.argsort(-scores[best])].tolist():
            added = self.tokenizer.decode([piece])
            if held and unsaid and ANNOUNCES.search(self.text) and not added[:1].isalnum():
                return self._opening
            if piece in self.tokenizer.special or "\n" in added:
                if self.text.strip():
                    return None
            elif self.one_sentence and added.startswith(" ") and _ENDS_SENTENCE.search(self.text):
                return None
            elif held and (added.startswith((" '", " ‘", " `")) or not QUOTATION_MARKS.isdisjoint(added)):
                if unsaid and added.startswith(" "):
                    return self._opening
            elif held and not unsaid and ANNOUNCES.search(self.text + added):
                continue
            elif not self._stutters(piece, added):
                return piece
        return None

    def _stutters(self, piece: int, added: str) -> bool:
        """Only a word's start is refused, or a stump would stay. `sentence.tidy` removes the rest."""
        once_more = self._word[:1] == (piece,) and _STUTTERS.search(self.text)
        return added.startswith(" ") and bool(once_more or _STUTTERS.search(self.text + added))


def _spellings(tokenizer: Tokenizer, legible: Sequence[Legible], space: str) -> dict[Pieces, Legible]:
    """The model may write a token in any case. The caption gets the picture's afterwards."""
    return {
        tuple(tokenizer.encode(space + text)): token
        for token in legible
        for text in (token.text, token.text.lower(), token.text.upper(), token.text.capitalize())
        if normalise(text) == token.key
    }
