"""Holds a draft to the transcript: each quotation, name and number is found there, or is taken out."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from rapidfuzz import fuzz, process

from lstmr.model.sentence import DANGLING, SENTENCE_MARKS
from lstmr.pipeline.features.transcript import Transcript
from lstmr.pipeline.text import UNSPACED, is_letter, letters

SAME_QUOTATION, SAME_NAME = 65, 75  # The least similarity of two readings of the same text, in percent.
LONGEST_REST = 5  # Words of a block that finish a quotation which the model got wrong.

QUOTATION = re.compile(
    r"""(?<![a-zA-Z\d])"(?P<a>[^"]*)(?:"|$)|[“„](?P<b>[^“”]*)(?:[“”]|$)|[«»「『]\s?(?P<c>[^«»」』]*?)\s?(?:[«»」』]|$)"""
    r"""|(?<!\S)['‘‚](?P<d>.+?)['’‘](?!\w)"""
)
# What follows these words is a quotation, with or without the marks.
ANNOUNCES = re.compile(
    r"\b(says?|saying|(that|which|signs?|text) read(s|ing)?|called|named|(en)?titled|the words?):?$", re.I
)
_ABBREVIATIONS = "Dr Mr Mrs Ms Mt St Jr Sr No Nos Co Inc Ltd Vol Ave Rd Prof vs"
SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])" + "".join(rf"(?<!\b{each})" for each in _ABBREVIATIONS.split()) + r'[.!?]"?$'
)
MARKUP = re.compile(r"[*_#`\\{}\[\]<>|~^=]")
_WORD = re.compile(r"(?:[A-Z]\.)+(?![a-z])|[$€£#]?\w+(?:[-'’.,:/&]\w+)*%?")
_LEADING_IN = """word words title text name number numbers letter letters logo phrase entitled labeled
labelled read reading written writing brand author year date advertises advertising indicates displays spells
out"""
_LEADS_IN = frozenset(_LEADING_IN.split())
_ARTICLES = frozenset(("a", "an", "the"))
_LINKS = frozenset(
    ("by", "from", "of", "for", "in", "at", "on", "and", "titled", "entitled", "called", "named")
)
_PLACES = frozenset(("above", "below", "beside", "beneath", "inside", "outside", "across", "along", "around"))
_VERB = re.compile(r"sits?|stands?|lies?|lays?|rests?|shows?|features?|hangs?|being|held|\w{3,}(ing|ed)")
_GOES_WITH_IT = re.compile(r" brand(?= )|(?<=%) off\b")
_STUTTER = re.compile(r"""(?<!\S)([^\W\d][^"]*?)(?:,? \1)+(?![\w'-])""", re.I)


class Part(NamedTuple):
    """A stretch of the caption."""

    text: str
    tokens: range = range(0)  # Those that it was found at.
    quoted: bool = False


def key(text: str) -> str:
    return "".join(filter(is_letter, letters(text)))


class Grounding:
    """`is_name` tells of a word, and of whether it opens the sentence, if it must be in the picture."""

    def __init__(self, text: Transcript, is_name: Callable[[str, bool], bool]) -> None:
        self.text, self.is_name = text, is_name
        self.keys = [key(word.text) for word in text.words]
        self.dropped = 0

    def ground(self, draft: str) -> list[Part]:
        parts: list[Part] = []
        done = 0
        for start, end, inside in self._claims(draft):
            parts.append(Part(draft[done:start]))
            done = end
            if (
                found := self._quotation(draft, start, end, inside)
                if inside
                else self._name(draft[start:end])
            ):
                parts += found
                continue
            self.dropped += 1
            done += len(tail[0]) if (tail := _GOES_WITH_IT.match(draft, end)) else 0
            kept, skipped = _close_gap(parts, draft[done:], is_quotation=bool(inside))
            if skipped is None:
                return kept
            parts, done = kept, done + skipped
        return [*parts, Part(draft[done:])]

    def _claims(self, draft: str) -> Iterator[tuple[int, int, tuple[int, int] | None]]:
        """Where each quotation or run of names lies, and for a quotation where its text does."""
        done = 0
        for quotation in (*QUOTATION.finditer(draft), None):
            run: list[int] = []
            for word in _WORD.finditer(draft, done, quotation.start() if quotation else len(draft)):
                if self.is_name(
                    word[0], not draft[: word.start()].strip() or draft[: word.start()].endswith(". ")
                ):
                    if run and draft[run[1] : word.start()].strip(" &"):
                        yield run[0], run[1], None
                        run = []
                    run = [run[0] if run else word.start(), word.end()]
            if run:
                yield run[0], run[1], None
            if quotation:
                done = quotation.end()
                yield quotation.start(), done, quotation.span(quotation.lastgroup or 0)

    def _find(self, claim: str, least: float) -> range | None:
        """The run of words that is most like it."""
        wanted, usable, runs = key(claim), self._usable(claim), {}
        for first in range(len(self.keys)):
            joined = ""
            for last in range(first, len(self.keys)):
                joined += self.keys[last]
                if len(joined) > 2 * len(wanted) + 8:
                    break
                if (
                    self.keys[first]
                    and self.keys[last]
                    and (joined == wanted or all(usable[first : last + 1]))
                ):
                    runs[range(first, last + 1)] = joined
        best = process.extractOne(wanted, runs, scorer=fuzz.ratio, score_cutoff=least)
        return best[2] if best else None

    def _usable(self, claim: str) -> list[bool]:
        """The model is a second reader. It confirms an unreliable word, and shows up one that is cut off."""
        words = set(map(key, claim.split() + claim.replace("-", " ").split()))
        unread = words - set(self.keys)
        return [
            own in words
            or (
                reliable
                and not (len(own) > 2 and any(each.startswith(own) or each.endswith(own) for each in unread))
            )
            for own, reliable in zip(self.keys, self.text.reliable, strict=True)
        ]

    def _read(self, run: range, claim: str) -> str:
        """As the OCR has it, and with the model's colon before a subtitle."""
        colons = {key(word) for word in claim.split() if word.endswith(":")}
        words = [re.sub('["“”„«»]', "", self.text.words[at].text) for at in run]
        words = [word + ":" * (word[-1:].isalnum() and key(word) in colons) for word in words]
        said = list(filter(None, map(key, claim.replace("-", " ").split())))
        for place, pair in enumerate(pairwise(self.keys[run.start : run.stop])):
            # The model saw words between these two. Without a mark, "Trans Me" would be a false quotation.
            if all(said.count(each) == 1 for each in pair) and said.index(pair[1]) > said.index(pair[0]) + 1:
                words[place] += " …"
        joined = re.sub(f"({UNSPACED.pattern}) (?={UNSPACED.pattern})", r"\1", " ".join(words))
        return re.sub(r"(?<=\w-) ", "", joined).strip(" ,;:'‘’*|_~-–—/")

    def _quotation(self, draft: str, start: int, end: int, inside: tuple[int, int]) -> list[Part]:
        whole = draft[slice(*inside)].strip()
        claim = whole.rstrip(".,")
        words = claim.split()
        # A model that cannot read on makes the rest up, so its first words alone are tried too.
        starts = (" ".join(words[:count]) for count in range(len(words) - 1, 0, -1))
        found = self._find(claim, SAME_QUOTATION) or next(
            (run for each in starts if len(key(each)) > 5 and (run := self._find(each, 90))), None
        )
        if not found or all(self.keys[at] in DANGLING for at in found):
            return []
        goes_on = fuzz.ratio(key(words[-1]), self.keys[found[-1]]) < 50 and ":" not in claim
        goes_on &= len(words) > len(found) or len(words) > 3
        goes_on &= not key(claim).endswith(self.keys[found[-1]])
        run = self._widened(found, self._usable(claim), key(draft[:start] + draft[end:]), goes_on)
        is_same = "".join(self.keys[at] for at in run) == key(claim)
        text = claim if is_same and not MARKUP.search(claim) else self._read(run, claim)
        opening, closing = draft[start : inside[0]], draft[inside[1] : end] or '"'
        opening, closing = ('"', '"') if opening == "'" else (opening, closing)
        if goes_on and run[-1] == found[-1]:
            text, closing = text.rstrip("."), f"…{closing}"
        mark = "" if draft[end:].startswith((".", ",")) else whole[len(claim) :][:1]
        return [Part(opening), Part(text, run, quoted=True), Part(closing + mark)]

    def _widened(self, run: range, usable: Sequence[bool], elsewhere: str, to_block: bool) -> range:
        """With the rest of its lines, or of its block, unless the caption has those words elsewhere."""
        first, last = run[0], run[-1]

        def joins(at: int, beside: int, numbers: Sequence[int]) -> bool:
            if not (0 <= at < len(numbers) and numbers[at] == numbers[beside] and usable[at]):
                return False
            return len(self.keys[at]) < 4 or self.keys[at] not in elsewhere

        while joins(first - 1, first, self.text.line_numbers):
            first -= 1
        if first and self.keys[first - 1] in _ARTICLES and self.keys[first] not in _ARTICLES:
            first -= joins(first - 1, first, self.text.block_numbers)  # It often has a line of its own.
        while to_block and last - run[-1] < LONGEST_REST and joins(last + 1, last, self.text.block_numbers):
            last += 1
        while joins(last + 1, last, self.text.line_numbers):
            last += 1
        while first < run[0] and self.keys[first] in ("", "by"):
            first += 1
        while last > run[-1] and self.keys[last] in DANGLING | {""}:
            last -= 1
        return range(first, last + 1)

    def _name(self, claim: str) -> list[Part]:
        """Half a name is a wrong name, so a part of it stays only if it is a line of its own."""
        if run := self._find(claim, 100):
            return [Part(claim, run)]
        if claim.endswith(("'s", "’s")) and (parts := self._name(claim[:-2])):
            return [*parts, Part(claim[-2:])]
        found = [Part(word, self._find(word, 100) or range(0)) for word in claim.split()]
        if not all(part.tokens for part in found):
            if len(claim) > 4 and not re.search(r"\d", claim) and (run := self._find(claim, SAME_NAME)):
                read = self._read(run, claim).strip(SENTENCE_MARKS)
                return [Part(read.title() if read.isupper() else read, run)]
            tokens = {at for part in found for at in part.tokens}
            lines = {at for line in self.text.lines if tokens >= set(line.words) for at in line.words}
            found = [part for part in found if part.tokens and part.tokens[0] in lines and len(part.text) > 2]
        return [each for part in found for each in (Part(" "), part)][1:]


def _close_gap(before: Sequence[Part], after: str, is_quotation: bool) -> tuple[list[Part], int | None]:
    """What stays before a claim that goes, and how much after it goes too. None means all."""
    *earlier, last = _merged(before)
    words, following = last.text.split(), _WORD.match(after.lstrip())
    previous, upcoming = (words or [""])[-1].lower().rstrip(":,"), following[0].lower() if following else ""
    space = " " * last.text.startswith(" ")
    is_before_noun = upcoming and upcoming not in DANGLING | _PLACES and not _VERB.fullmatch(upcoming)
    if is_before_noun and not ANNOUNCES.search(last.text.rstrip()) and previous not in _LEADS_IN:
        if previous in ("a", "an"):  # "An Arla carton"
            words[-1] = words[-1][0] + "n" * (upcoming[0] in "aeiou")
        return [*earlier, Part(space + " ".join(words))], 0
    leading = _LEADS_IN if not upcoming else ("advertises", "advertising")  # As in "by the name of".
    needs_object = len(words) > 1 and words[-2] in leading
    if previous in _LINKS and (earlier or len(words) > 2) and not needs_object:
        return [*earlier, Part((space + " ".join(words[:-1])).rstrip(" ,"))], 0
    if previous not in DANGLING | _LEADS_IN and not is_quotation and (earlier or len(words) > 2):
        return [*earlier, Part(last.text.rstrip())], 0
    kept = trimmed([*earlier, last])
    if len("".join(part.text for part in kept).split()) > 1:
        return kept, None
    # Nothing is left of the start, as in 'The word "X" on a wall', so the sentence starts anew.
    article = re.search(r"\b(an?|the)\b", after)
    return [], article.start() if article else len(after) - len(after.lstrip(" ,"))


def _merged(parts: Sequence[Part]) -> list[Part]:
    """Plain parts that follow each other as one. The last is plain."""
    merged: list[Part] = []
    for is_found, group in groupby([*parts, Part("")], lambda part: bool(part.tokens)):
        own = list(group)
        merged += own if is_found else [Part("".join(part.text for part in own))]
    return merged


def trimmed(parts: Sequence[Part]) -> list[Part]:
    """Without the last words, if they leave the sentence unfinished."""
    *earlier, last = _merged(parts)
    text = last.text.rstrip(" ,;:\ufffd")
    while (word := re.search(r"(?:^|\s)(\w+)$", text)) and word[1].lower() in DANGLING | _LEADS_IN:
        text = text[: word.start()].rstrip(" ,;:")
    return [*earlier, Part(text)]


def without_stutter(draft: str, text: Transcript) -> str:
    """A phrase that is said twice running is said once, unless the picture has it so."""
    shown = key("".join(word.text for word in text.words))
    return _STUTTER.sub(lambda found: found[0] if key(found[0]) in shown else found[1], draft)
