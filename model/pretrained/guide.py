"""Holds one caption to the OCR while it is decoded: the pieces of the image's tokens get a bonus."""

import math
import re
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from lstmr.model.pretrained.legible import QUOTATION_MARKS, Legible, unsaid_in
from lstmr.model.pretrained.quotation import OPENING, Quotation
from lstmr.model.pretrained.settings import Settings
from lstmr.model.pretrained.tokenizer import Pieces, Tokenizer

PIECES_PER_WORD = 5  # Bounds a caption in a script without spaces.
CANDIDATES = 32
# What follows these words is a quotation, with or without the marks.
ANNOUNCES = re.compile(
    r"\b(says?|saying|(that|which|signs?|text) read(s|ing)?"
    r"|called|named|(en)?titled|labell?ed|the words?):?$",
    re.IGNORECASE,
)
# A phrase said twice running, or four words said twice anywhere.
_STUTTERS = re.compile(r"(?<!\S)(?:([^\W\d].*),? \1|((?:\S+ ){3}\S+) .*\2)$", re.IGNORECASE)
_ABBREVIATION = r"(?<!\b[A-Z])(?<!\b(?:Dr|Mr|Ms|Mt|St))(?<!\bMrs)"
_ENDS_SENTENCE = re.compile(rf'{_ABBREVIATION}[.!?]"?$')


class Guide:
    """A tuned model keeps its own quotation marks, and may write several sentences."""

    def __init__(
        self, tokenizer: Tokenizer, legible: Sequence[Legible], settings: Settings, tuned: bool
    ) -> None:
        self.tokenizer, self.legible, self.settings, self.tuned = tokenizer, legible, settings, tuned
        self.pieces: list[int] = []
        self.text = ""
        self.finished = self.cut_short = False
        (self._opening,) = tokenizer.encode(' "')
        self._quotation: Quotation | None = None
        self._word: Pieces = ()  # The last word so far.
        self._matches: list[Pieces] = []  # The spellings of unsaid tokens that start with it.
        self._log_probabilities: list[float] = []

    @property
    def confidence(self) -> float:
        """The geometric mean of the model's own probability for each piece, and for ending."""
        return math.exp(fmean(self._log_probabilities))

    def advance(self, log_probabilities: np.ndarray) -> None:
        unsaid = unsaid_in(self.text, self.legible)
        piece = (self._quotation.choose if self._quotation else self._choose)(log_probabilities, unsaid)
        if piece is None:
            self._log_probabilities.append(log_probabilities[self.tokenizer.end])
            self.finished = True
            return
        self._log_probabilities.append(log_probabilities[piece])
        self.pieces.append(piece)
        self.text = self.tokenizer.decode(self.pieces)
        if self.tokenizer.decode([piece]).startswith(" "):
            self._word, self._matches = (), self._spellings(unsaid)
        self._word += (piece,)
        self._matches = [each for each in self._matches if each[: len(self._word)] == self._word]
        if self._quotation:
            self._quotation = None if self._quotation.closed else self._quotation
        elif self.settings.hold_quotes and OPENING.search(self.text):
            self._quotation = Quotation(self.tokenizer, self.settings, self.text[-1])
        limit = self.settings.max_words
        if len(self.text.split()) > limit or len(self.pieces) >= PIECES_PER_WORD * limit:
            self.finished = self.cut_short = True

    def _spellings(self, tokens: Sequence[Legible]) -> list[Pieces]:
        return [each for token in tokens for each in self.tokenizer.spellings(" ", token.text)]

    def _ranked(self, logits: np.ndarray, unsaid: list[Legible]) -> list[int]:
        place, settings = len(self._word), self.settings
        starts = self._spellings([token for token in unsaid if token.is_telling])
        bonuses = {each[0]: settings.copy_bonus for each in starts}
        bonuses |= {each[place]: settings.spelling_bonus for each in self._matches if len(each) > place}
        scores = logits.copy()
        scores[list(bonuses)] += list(bonuses.values())
        best = np.argpartition(-scores, CANDIDATES)[:CANDIDATES]
        return best[np.argsort(-scores[best])].tolist()

    def _choose(self, logits: np.ndarray, unsaid: list[Legible]) -> int | None:
        """The next piece outside a quotation. None ends the caption."""
        held = self.settings.hold_quotes
        announced = held and unsaid and ANNOUNCES.search(self.text)
        whole = self.text.rstrip("\ufffd")  # A character may take several pieces.
        for piece in self._ranked(logits, unsaid):
            text = self.tokenizer.decode([*self.pieces, piece])
            added, opens = text[len(whole) :], OPENING.search(text)
            if self.tuned and unsaid and opens:
                return piece
            if announced and not added[:1].isalnum():
                if not self.tuned:
                    return self._opening
                if added != ":" and "\ufffd" not in added:
                    self._quotation = Quotation(self.tokenizer, self.settings, "")
                    return self._quotation.choose(logits, unsaid)
            if piece in self.tokenizer.special or "\n" in added:
                if self.text.strip():
                    return None
            elif not self.tuned and added.startswith(" ") and _ENDS_SENTENCE.search(self.text):
                return None
            elif held and (opens or added.startswith((" '", " ‘", " `")) or QUOTATION_MARKS & set(added)):
                if unsaid and added.startswith(" "):
                    return self._opening
            elif held and not unsaid and ANNOUNCES.search(text):
                continue
            elif not self._stutters(piece, added):
                return piece
        return None

    def _stutters(self, piece: int, added: str) -> bool:
        """Only a word's start is refused, or a stump would stay. `sentence.tidy` removes the rest."""
        once_more = self._word[:1] == (piece,) and _STUTTERS.search(self.text)
        return added.startswith(" ") and bool(once_more or _STUTTERS.search(self.text + added))
