"""Inside a quotation, only whole tokens of the image can be written, and then the closing mark."""

import re
from collections.abc import Sequence

import numpy as np

from lstmr.model.pretrained.legible import Legible
from lstmr.model.pretrained.settings import Settings
from lstmr.model.pretrained.tokenizer import Pieces, Tokenizer
from lstmr.pipeline.text import UNSPACED

# By the opening mark.
CLOSING = {
    marks[0]: marks[1:] for marks in ['""', "''", "‘’", "‚‘’", "“”", "„“”", "«»", "»«", "「」", "『』"]
}
# At the end of a text. An apostrophe and an inch mark open nothing.
OPENING = re.compile(r"""((?<!\S)['‘‚]|(?<![a-zA-Z\d])"|[“„«»「『])$""")


class Quotation:
    def __init__(self, tokenizer: Tokenizer, settings: Settings, mark: str) -> None:
        """With no opening `mark`, it is one token long."""
        self.tokenizer, self.settings, self.mark = tokenizer, settings, mark
        forms = ["{}", "{}.", "{},", ".{}", ",{}", *[" {}"] * (mark == "«")]
        closing = (form.format(each) for each in CLOSING.get(mark, "") for form in forms)
        self._closing = [tuple(tokenizer.encode(text)) for text in closing]
        # What is left of the tokens and closing marks that the last pieces may have begun.
        self._words: list[Pieces] = []
        self._ends: list[Pieces] = []
        self._empty, self.closed = True, False

    def choose(self, logits: np.ndarray, unsaid: Sequence[Legible]) -> int:
        is_whole = () in self._words
        starts = [each for token in unsaid for each in self._spellings(token)] * (is_whole or self._empty)
        ends = self._ends + self._closing * is_whole
        bonuses = {each[0]: 0.0 for each in ends} | {each[0]: self.settings.copy_bonus for each in starts}
        bonuses |= {each[0]: self.settings.spelling_bonus for each in self._words if each}
        piece = max(bonuses, key=lambda piece: logits[piece] + bonuses[piece])
        self._words, self._ends = (
            [each[1:] for each in ways if each[:1] == (piece,)] for ways in (self._words + starts, ends)
        )
        self._empty, self.closed = False, () in (self._ends if self.mark else self._words)
        return piece

    def _spellings(self, token: Legible) -> list[Pieces]:
        if self._empty:
            spaces = {"": [" "], "«": ["", " "]}.get(self.mark, [""])
        else:
            spaces = ["", " "] if UNSPACED.match(token.text) else [" "]
        return [each for space in spaces for each in self.tokenizer.spellings(space, token.text)]
