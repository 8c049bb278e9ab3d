"""How the training captions are written: each word's case, and the spaces and marks between words.

The network gives bare words. Both choices are counted in contexts from general to specific, and a specific
context overrules a general one only on clear evidence. So where authors disagree, the majority wins.
"""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

from lstmr.model.sentence import Emitted
from lstmr.pipeline.features.captions import POSSESSIVE, Span
from lstmr.pipeline.text import UNSPACED, is_letter, normalise, without_units

EVIDENCE = 4.0  # The log-likelihood ratio by which a context must differ from the more general one.
UNSEEN = 1e-3  # The probability of a plain space, or of nothing, where the captions give no example.
LONGEST_GAP = 12
OWN_SHARE = 0.8  # A word that is this seldom copied belongs to the sentence, even if a sign has it too.

_SENTENCE_END = re.compile("[.!?。！？؟।]")
_SPACES = re.compile(r"(?:[^\S\xa0\u202f\u2009\u3000]|[\x00-\x1f\x7f-\x9f\ufeff\ud800-\udfff])+")

Probabilities = dict[str, float]
Table = dict[str, dict[str, int]]  # By context, how often each outcome was seen.


class Written(NamedTuple):
    """A training caption. It has one gap more than it has words."""

    words: list[Emitted]
    sources: list[str]  # The token's text, or "" for a word that was not copied.
    spelt: list[str]
    gaps: list[str]

    @classmethod
    def of(cls, caption: str, spans: Sequence[Span], texts: Sequence[str]) -> Self:
        written, done = cls([], [], [], []), 0
        for start, end, (word, _, matches) in spans:
            if word == without_units(word) and word != POSSESSIVE:  # Then the "$" of "$3.99" is in the gap.
                bare = _bare(caption[start:end], units=False)
                start = caption.index(bare, start)
                end = start + len(bare)
            token = max(matches, key=lambda at: _bare(texts[at]) == caption[start:end], default=None)
            written.words.append(Emitted(word, token))
            written.sources.append("" if token is None else _bare(texts[token]))
            written.spelt.append(caption[start:end])
            written.gaps.append(_SPACES.sub(" ", caption[done:start]))
            done = end
        written.gaps.append(_SPACES.sub(" ", caption[done:]).rstrip())
        written.gaps[0] = written.gaps[0].lstrip()
        return written


class _Part(NamedTuple):
    """A word as its neighbouring gaps see it."""

    role: str  # "word", "copy", "start" or "end"
    kind: str  # The role and the script
    name: str  # The word itself. All copies of one kind are alike.


@dataclass
class WrittenForm:
    usual: dict[str, str]  # The vocabulary's words, as they are mostly spelt inside a sentence.
    own: dict[str, bool]  # Whether each is seldom copied.
    cases: Table
    gaps: Table

    @classmethod
    def learn(cls, captions: Sequence[Written], vocabulary: Collection[str]) -> Self:
        spellings: dict[str, Counter[tuple[bool, str]]] = defaultdict(Counter)
        uncopied: Counter[str] = Counter()
        for caption in captions:
            for place, (word, spelt) in enumerate(zip(caption.words, caption.spelt, strict=True)):
                if word.text in vocabulary:
                    spellings[word.text][not _starts_sentence(caption.gaps, place), spelt] += 1
                    uncopied[word.text] += word.token is None
        usual = {word: max(seen, key=lambda key: (key[0], seen[key]))[1] for word, seen in spellings.items()}
        own = {word: uncopied[word] >= OWN_SHARE * seen.total() for word, seen in spellings.items()}
        form = cls(usual, own, {}, {})
        form.cases = _tabulate(chain.from_iterable(map(form._cases_in, captions)), general=1)
        form.gaps = _tabulate(chain.from_iterable(map(form._gaps_in, captions)), general=2)
        return form

    def updated(self, later: "WrittenForm") -> "WrittenForm":
        """The later captions decide wherever they have an example."""
        return WrittenForm(**{name: table | getattr(later, name) for name, table in vars(self).items()})

    def write(self, words: Sequence[Emitted], texts: Sequence[str]) -> tuple[list[str], str]:
        """Each word as it is spelt, and the whole caption."""
        parts = self._parts(words)
        gaps = self._choose_gaps(parts)
        spelt: list[str] = []
        for place, word in enumerate(words):
            source = "" if word.token is None else _bare(texts[word.token])
            options, contexts = self._casing(word.text, source, parts, gaps, spelt, place)
            probabilities: Probabilities = {}
            for context in contexts:
                probabilities = _refine(probabilities, self.cases.get(context))
            fits = {s: round(sum(p for fit, p in probabilities.items() if s in fit), 9) for s in options}
            spelt.append(options[max(fits, key=fits.__getitem__)])
        return spelt, "".join(chain.from_iterable(zip(gaps, [*spelt, ""], strict=True)))

    def _parts(self, words: Sequence[Emitted]) -> list[_Part]:
        """With one for each end of the caption. The last is named after the first word, as in a question."""
        copied = [False, *(word.token is not None for word in words), False]
        parts = [_Part("start", "start", "start")]
        for place, (text, _) in enumerate(words, 1):
            in_quotation = copied[place - 1] or copied[place + 1]
            if copied[place] and (in_quotation or not self.own.get(text)):
                kind = f"<copy {_script(text)}>"
                parts.append(_Part("copy", kind, kind))
            else:  # A word outside the vocabulary may be a name that the OCR missed, so it is kept apart.
                role = "word" if text in self.usual else "rare"
                parts.append(_Part(role, f"<{role} {_script(text)}>", text))
        return [*parts, _Part("end", "end", f"<end {parts[-1 if len(parts) == 1 else 1].name}>")]

    def _casing(
        self,
        word: str,
        source: str,
        parts: Sequence[_Part],
        gaps: Sequence[str],
        spelt: Sequence[str],
        place: int,
    ) -> tuple[dict[str, str], list[str]]:
        """The word's possible spellings by the letter of their style, and its contexts."""
        before, part, after = parts[place : place + 3]
        general = f"{part.role} {_starts_sentence(gaps, place):d}"
        previous = spelt[place - 1] if place else ""
        if part.role != "copy":
            source = self.usual.get(word, source or word)
            details = [_shape(source), f"{word} ", f"{word} after {previous}", f"{word} before {after.name}"]
            return _styles(source), [general, *(f"{general} {each}" for each in details)]
        options = _styles(source)
        if word in self.usual:
            options |= {"u": self.usual[word], "U": _first_upper(self.usual[word])}
        known = f"{general} {word in self.usual:d}"
        # The first word of a name may be written unlike the others, and a quoted one unlike a bare one.
        lead = _shape(previous) if before.role == "copy" else f"first{gaps[place].strip()}"
        return options, [general, known, f"{known} {_shape(source)}", f"{known} {_shape(source)} {lead}"]

    def _cases_in(self, caption: Written) -> Iterator[tuple[list[str], str]]:
        """An outcome names all the styles that give the author's spelling."""
        parts = self._parts(caption.words)
        for place, (word, source) in enumerate(zip(caption.words, caption.sources, strict=True)):
            if parts[place + 1].role != "rare":
                options, contexts = self._casing(word.text, source, parts, caption.gaps, caption.spelt, place)
                if fit := "".join(style for style, text in options.items() if text == caption.spelt[place]):
                    yield contexts, fit

    def _gaps_in(self, caption: Written) -> list[tuple[list[str], str]]:
        parts, opened, seen = self._parts(caption.words), "", []
        for place, gap in enumerate(caption.gaps):
            if len(gap) <= LONGEST_GAP:
                seen.append((_gap_contexts(parts, place, opened), gap))
            opened = _still_open(opened, gap)
        return [] if opened else seen

    def _choose_gaps(self, parts: Sequence[_Part]) -> list[str]:
        """The likeliest gaps that close every quotation and bracket they open (Viterbi's algorithm)."""
        paths: dict[str, tuple[float, list[str]]] = {"": (0.0, [])}
        for place in range(len(parts) - 1):
            pair = parts[place : place + 2]
            at_edge = place in (0, len(parts) - 2)
            plain = "" if at_edge or all("unspaced" in part.kind for part in pair) else " "
            longer: dict[str, tuple[float, list[str]]] = {}
            for opened, (score, gaps) in paths.items():
                for gap, probability in self._gap_probabilities(
                    _gap_contexts(parts, place, opened), plain
                ).items():
                    state, path = _still_open(opened, gap), (score + math.log(probability), [*gaps, gap])
                    longer[state] = max(longer.get(state, path), path)
            paths = {opened: path for opened, path in longer.items() if len(opened) <= 2}
        return paths[""][1]

    def _gap_probabilities(self, contexts: Sequence[str], plain: str) -> Probabilities:
        edge, roles, kinds, left, right, pair, wide = map(self.gaps.get, contexts)
        general = _refine(_refine(_refine({}, edge), roles), kinds)
        # The words on either side are taken as independent witnesses.
        by_left, by_right = _refine(general, left), _refine(general, right)
        joint = {gap: by_left[gap] * by_right[gap] / probability for gap, probability in general.items()}
        total = sum(joint.values())
        return {plain: UNSEEN**2 if general else UNSEEN} | _refine(
            _refine({gap: each / total for gap, each in joint.items()}, pair), wide
        )


def _gap_contexts(parts: Sequence[_Part], place: int, opened: str) -> list[str]:
    left, right = parts[place : place + 2]
    earlier = next((part.name for part in reversed(parts[:place]) if part.role != "copy"), "")
    edge = next((part.role for part in (left, right) if part.role in ("start", "end")), None)
    contexts = [
        f"edge {edge}" if edge else f"roles {left.role} {right.role}",
        f"roles {left.role} {right.role}" if edge else "",
        f"kinds {left.kind} {right.kind}",
        f"left {left.name} {right.kind}",
        f"right {left.kind} {right.name}",
        f"pair {left.name} {right.name}",
        f"wide {earlier} {left.name} {right.name}",
    ]
    return [each and opened + each for each in contexts]


def _tabulate(observations: Iterable[tuple[list[str], str]], general: int) -> Table:
    """A context that was seen once may be a slip, so only the first `general` of each list are kept then."""
    table: Table = {}
    kept = set()
    for contexts, outcome in observations:
        kept.update(contexts[:general])
        for context in filter(None, contexts):
            counts = table.setdefault(context, {})
            counts[outcome] = counts.get(outcome, 0) + 1
    return {key: counts for key, counts in table.items() if key in kept or sum(counts.values()) > 1}


def _refine(probabilities: Probabilities, counts: dict[str, int] | None) -> Probabilities:
    """The probabilities in a more specific context, in which these outcomes were counted."""
    if not counts:
        return probabilities
    total = sum(counts.values())
    evidence = sum(n * math.log(n / total / probabilities.get(each, UNSEEN**2)) for each, n in counts.items())
    if evidence < EVIDENCE:
        return probabilities
    return {
        each: (counts.get(each, 0) + probabilities.get(each, 0)) / (total + 1)
        for each in probabilities | counts
    }


def _still_open(opened: str, gap: str) -> str:
    """The marks that wait for a partner. Languages pair quotation marks in every way, but not brackets."""
    if gap in ("'", "’") and opened != "‘":  # An apostrophe.
        return opened
    for mark in gap:
        paired = mark in "\"'＂¿¡" or unicodedata.category(mark) in ("Ps", "Pe", "Pi", "Pf")
        if mark in "()":
            opened = opened[:-1] if opened[-1:] + mark == "()" else opened + mark
        elif paired or (mark in "?!" and opened[-1:] in ("¿", "¡")):
            opened = opened + mark if opened[-1:] in ("", "(", ")") else opened[:-1]
    return opened


def _starts_sentence(gaps: Sequence[str], place: int) -> bool:
    return place == 0 or bool(_SENTENCE_END.search(gaps[place]))


def _bare(text: str, units: bool = True) -> str:
    """Without the marks at either end, unless it has nothing else."""
    kept = [at for at, each in enumerate(text) if is_letter(each) or (units and normalise(f"1{each}") != "1")]
    return text[kept[0] : kept[-1] + 1] if kept else text


def _script(word: str) -> str:
    if word != without_units(word) or not is_letter(word[0]):
        return "symbol"
    return "unspaced" if UNSPACED.search(word) else "number" if word[0].isdigit() else "letters"


def _shape(text: str) -> str:
    return "AA" if text.isupper() else "aa" if text.islower() else "Aa" if text.istitle() else "aA"


def _first_upper(text: str, upper: Callable[[str], str] = str.upper) -> str:
    return upper(text[:1]) + text[1:]


def _turkish_upper(text: str) -> str:
    return text.replace("i", "İ").upper()


def _styles(text: str) -> dict[str, str]:
    """Every way to case a word, under the letter that stands for it in the tables. The first wins a tie."""
    styles = {"s": text}
    casings = (
        ("Stclh", text.replace("İ", "i").lower(), str.upper),
        ("12345", text.replace("I", "ı").replace("İ", "i").lower(), _turkish_upper),
    )
    for names, lower, upper in casings:
        title = "-".join(_first_upper(part, upper) for part in lower.split("-"))
        forms = _first_upper(text, upper), title, _first_upper(lower, upper), lower, upper(text)
        styles.update(zip(names, forms, strict=True))
    return styles
