"""What a caption may not do: end on certain words, repeat itself, or run on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

from lstmr.model.sentence import DANGLING, Emitted
from lstmr.pipeline.text import UNSPACED

FEWEST_USES = 10  # To say of a word that it ends no caption.
SELDOM, OFTEN, MOSTLY = 0.02, 0.05, 0.8
CHARACTERS_PER_WORD = 4  # In scripts without spaces. Generous for Chinese, and enough for Thai.


@dataclass
class Grammar:
    """The defaults are the English rules of runs that learnt none."""

    dangling: list[str] = field(default_factory=lambda: sorted(DANGLING))  # These cannot end a caption.
    doubled: list[str] = field(default_factory=list)  # These may come twice running, as 妈 does.
    recurring: list[str] = field(default_factory=lambda: sorted(DANGLING))  # These often come twice.
    own: list[str] = field(default_factory=list)  # Most captions have these. They are not copied alone.
    unrepeated: int = 3  # No run of this many words comes twice.
    stretch: float = 1  # Steps of the network for each word of `max_words`.

    @classmethod
    def learn(cls, captions: Sequence[list[Emitted]], earlier: Self | None = None) -> Self:
        """What `earlier` allowed stays allowed, and so does whatever these captions do."""
        texts = [[word.text for word in caption] for caption in captions]
        # A sign may end on any word, so copies do not count.
        uses = Counter(word.text for caption in captions for word in caption if word.token is None)
        endings = Counter(caption[-1].text for caption in captions if caption[-1].token is None)
        doubles = Counter(word for words in texts for word, after in pairwise(words) if word == after)
        steps = Counter(word for words in texts for word in words)
        once, twice = Counter[str](), Counter[str]()
        for caption in captions:
            counts = _own_words(caption)
            once.update(counts.keys())
            twice.update(word for word, count in counts.items() if count > 1)
        characters = sum(count for word, count in steps.items() if UNSPACED.match(word))

        before = earlier or cls(dangling=[], recurring=[])
        frequent = {word for word, count in uses.items() if count >= FEWEST_USES}
        dangling = [word for word in frequent.union(before.dangling) if endings[word] <= SELDOM * uses[word]]
        doubled = {word for word, count in doubles.items() if count > max(1, SELDOM * steps[word])}
        recurring = {word for word, count in twice.items() if count > max(1, OFTEN * once[word])}
        # Copies count only for words such as "the". A brand that all captions name must stay a copy.
        present = Counter(word for words in texts for word in DANGLING.intersection(words)) | once
        own = {word for word in frequent if present[word] > MOSTLY * len(captions)}
        unrepeated = before.unrepeated
        while sum(_repeats(words, unrepeated) for words in texts) > SELDOM * len(texts):
            unrepeated += 1
        stretch = round(1 + (CHARACTERS_PER_WORD - 1) * characters / max(steps.total(), 1), 1)
        return cls(
            sorted(dangling),
            sorted(doubled.union(before.doubled)),
            sorted(recurring.union(before.recurring)),
            sorted(own.union(before.own)),
            unrepeated,
            max(stretch, before.stretch),
        )

    def steps(self, max_words: int) -> int:
        return round(max_words * self.stretch)

    def is_repetitive(self, caption: Sequence[Emitted]) -> bool:
        """Whether it has a word twice that captions seldom do, as in "a sign that is on a sign"."""
        return any(count > 1 and word not in self.recurring for word, count in _own_words(caption).items())


def _own_words(caption: Sequence[Emitted]) -> Counter[str]:
    return Counter(word.text for word in caption if word.token is None)


def _repeats(words: Sequence[str], length: int) -> bool:
    """Whether some run of this many words comes twice."""
    runs = [tuple(words[at : at + length]) for at in range(len(words) - length + 1)]
    return len(set(runs)) < len(runs)
