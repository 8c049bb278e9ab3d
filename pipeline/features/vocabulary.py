"""The common vocabulary, and the multi-label target of each caption word (the paper's Figure 3)."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from lstmr.pipeline.records import CaptionWord

SPECIALS = ("<UNK>", "<START>", "<END>")  # Upper case, so that no cleaned word is one of them.
UNK, START, END = range(len(SPECIALS))


class Vocabulary:
    """Words and their ids. The special words come first, whether or not `words` lists them."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(dict.fromkeys([*SPECIALS, *words]))
        self.index = {word: number for number, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    @classmethod
    def build(cls, captions: Iterable[list[CaptionWord]], more_than: int = 10) -> "Vocabulary":
        """The words of either type that occur more than `more_than` times, commonest first."""
        counts = Counter(word.word for caption in captions for word in caption)
        kept = [word for word, count in counts.items() if count > more_than]
        return cls(sorted(kept, key=lambda word: (-counts[word], word)))


class Target(NamedTuple):
    """The positive labels of one step: a vocabulary word, some OCR tokens, or <OCRUNK>."""

    word_id: int | None
    slots: tuple[int, ...]
    ocr_unknown: bool


def target(word: CaptionWord, vocabulary: Vocabulary) -> Target:
    if word.type == "ocr":
        return Target(None, word.ocr_matches, not word.ocr_matches)
    # Only without word encoding can a common word have matches. It is copied if it has no id.
    if word.ocr_matches and word.word not in vocabulary.index:
        return Target(None, word.ocr_matches, False)
    return Target(vocabulary.index.get(word.word, UNK), (), False)
