"""Steers decoding towards the picture's text, and ends the sentence. `grounding` checks the result."""

import math
import re
from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor
from transformers import LogitsProcessor

from lstmr.model.pretrained.chat import Chat, Pieces
from lstmr.model.pretrained.grounding import ANNOUNCES, MARKUP, SENTENCE_END, key
from lstmr.model.pretrained.settings import Settings
from lstmr.model.sentence import SENTENCE_MARKS
from lstmr.pipeline.features.transcript import Transcript
from lstmr.pipeline.text import letters

PIECES_PER_WORD = 5  # Bounds a caption in a script without spaces.
CANDIDATES = 16
PROMINENT = 0.5  # Times the height of the main block's letters.
LOOP = re.compile(r"(.{4,})\1\1\1$")
# Another word would be a false title or author, so here the model goes its own way and `grounding` judges it.
ATTRIBUTION = re.compile(r'\bby( [A-Z&]\S*)*$|\b(titled?|called|named|cover of|cover for) "$')


class Guide:
    """For one caption. A tuned model keeps its own marks, and may write several sentences."""

    def __init__(self, chat: Chat, text: Transcript, settings: Settings, tuned: bool) -> None:
        self.chat, self.text, self.settings, self.tuned = chat, text, settings, tuned
        self.draft, self.finished, self.cut_short = "", False, False
        self._pieces: list[int] = []
        self._log_probabilities: list[float] = []
        self._copying: list[
            tuple[int, Pieces]
        ] = []  # Tokens that it may have begun, and what is left of each.
        self._words = [word.text.strip(SENTENCE_MARKS) for word in text.words]
        self._starts = {key(part) for word in self._words for part in (word, *re.split(r"\W", word))}
        self._refusals: set[tuple[int, str]] = set()  # Where it began a name that is not in the picture.
        least = PROMINENT * text.prominence(text.main_block) if text.words else 0
        self._prominent = [line for block in text.blocks if text.prominence(block) >= least for line in block]

    @property
    def confidence(self) -> float:
        """The geometric mean of the model's own probability for each piece."""
        return math.exp(fmean(self._log_probabilities))

    @property
    def stand_ins(self) -> set[str]:
        """The names that it was refused, and then wrote in lower case."""
        rests = (self.draft[at:] for at, start in self._refusals if self.draft.startswith(start, at))
        return {word for rest in rests for word in re.findall(r"^ (\w+)", rest)}

    def advance(self, log_probabilities: Tensor) -> int:
        """The next piece."""
        if self.finished:
            return self.chat.end
        offers, scores = self._offers(), log_probabilities.clone()
        bonuses = {pieces[0]: bonus for bonus, _, pieces in sorted(offers)}
        scores[list(bonuses)] += torch.tensor(list(bonuses.values()))
        piece = self._choose([*scores.topk(CANDIDATES).indices.tolist(), *bonuses])
        self._log_probabilities.append(float(log_probabilities[piece]))
        self._copying = [(token, pieces[1:]) for _, token, pieces in offers if pieces[0] == piece]
        self._pieces.append(piece)
        self.draft, limit = self.chat.decode(self._pieces), self.settings.max_words
        self.cut_short = len(self.draft.split()) > limit or len(self._pieces) >= PIECES_PER_WORD * limit
        self.cut_short |= bool(LOOP.search(self.draft))
        self.finished = self.cut_short or piece == self.chat.end
        return piece

    def _offers(self) -> list[tuple[float, int, Pieces]]:
        """The tokens that it should go on with or begin: a bonus for each, and its pieces."""
        settings, text, said = self.settings, self.text, letters(self.draft)
        offers = [(settings.spelling_bonus, token, rest) for token, rest in self._copying if rest]
        if not settings.copy_bonus:
            return offers
        is_quoting = self.draft.count('"') % 2
        space = "" if is_quoting and self.draft.endswith('"') else " "
        if not space:
            tokens = [line.words.start for line in self._prominent]
        elif is_quoting:
            done = (token for token, rest in self._copying if not rest and token + 1 < len(text.words))
            tokens = [
                token + 1 for token in done if text.block_numbers[token] == text.block_numbers[token + 1]
            ]
        else:
            tokens = [at for at, word in enumerate(self._words) if self._is_name(word)]
        for token in tokens:
            word = self._words[token]
            if text.reliable[token] and word and ((space and is_quoting) or letters(word) not in said):
                spellings = {word, word.capitalize(), *[word.lower()] * is_quoting}
                offers += [(settings.copy_bonus, token, self.chat.encode(space + each)) for each in spellings]
        return offers

    def _is_name(self, word: str) -> bool:
        return len(word) > 2 and word.isalpha() and not self.chat.is_common(word) and bool(self.draft)

    def _choose(self, candidates: Sequence[int]) -> int:
        chat, whole = self.chat, self.draft.rstrip("\ufffd")  # A character may take several pieces.
        is_quoting = self.draft.count('"') % 2
        ends_name = bool(self._copying) and not any(rest for _, rest in self._copying)
        for piece in candidates:
            added = chat.decode([*self._pieces, piece])[len(whole) :]
            if piece in chat.special or "\n" in added:
                if self.draft.strip():
                    return chat.end
            elif self.tuned:
                return piece
            elif added.startswith(" ") and not is_quoting and SENTENCE_END.search(self.draft):
                return chat.end
            elif added.startswith(" ") and not is_quoting and ANNOUNCES.search(self.draft):
                return chat.encode(' "')[0] if self.settings.hold_quotes else piece
            elif self._starts_unread(added):
                self._refusals.add((len(self.draft), added.lower()))
            elif is_quoting or not (MARKUP.search(added) or (ends_name and added[:1].isalpha())):
                return piece
        return chat.end

    def _starts_unread(self, added: str) -> bool:
        """Whether it begins a name, a number or a quotation as no token begins."""
        if not (self.settings.hold_quotes and self.draft) or ATTRIBUTION.search(self.draft):
            return False
        is_quoting = self.draft.count('"') % 2
        if not any(self.text.reliable) and ANNOUNCES.search(self.draft + added):
            return True
        if added == " " and not is_quoting:  # A number follows.
            return not any(start[:1].isdigit() for start in self._starts)
        is_claim = (
            self.draft.endswith('"') and any(self.text.reliable)
            if is_quoting
            else re.match(r" [A-Z\d$]", added)
        )
        return bool(is_claim) and not any(start.startswith(key(added)) for start in self._starts)


class Guides(LogitsProcessor):
    """Leaves each row of a batch the one piece that its guide chooses."""

    def __init__(self, guides: Sequence[Guide]) -> None:
        self._guides = guides

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:  # type: ignore[override]
        rows = zip(self._guides, scores.float().log_softmax(dim=-1).cpu(), strict=True)
        chosen = torch.tensor([[guide.advance(row)] for guide, row in rows], device=scores.device)
        return torch.full_like(scores, -math.inf).scatter_(1, chosen, 0.0)
