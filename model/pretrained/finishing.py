"""From a draft to a finished sentence whose words are traced to tokens."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

from lstmr.model.pretrained.grounding import Grounding, Part, key, trimmed, without_stutter
from lstmr.model.pretrained.guide import Guide
from lstmr.model.sentence import DANGLING, SENTENCE_MARKS, Emitted, Sentence
from lstmr.pipeline.features.captions import caption_spans
from lstmr.pipeline.features.transcript import Transcript
from lstmr.pipeline.text import normalise

READ_NAMES = 0.7  # Above this share of names that are in the picture, captions are taken to have no others.


class Style(NamedTuple):
    """What a run's training captions show. The defaults are for a model without training."""

    tuned: bool = False
    respell: bool = True  # Whether words take the picture's capitals.
    reads_names: bool = True  # Not so for a product's name that the model must know, or for German nouns.

    @classmethod
    def learn(cls, examples: Sequence[tuple[str, Sequence[str]]]) -> Self:
        """From each caption, with its image's tokens."""
        votes, names = 0, []
        for caption, texts in examples:
            for start, end, word in caption_spans(caption, texts):
                spelling, read = (
                    caption[start:end],
                    [texts[at].strip(SENTENCE_MARKS) for at in word.ocr_matches],
                )
                names += [bool(read)] if start and spelling[0].isupper() else []
                if read and word.word not in DANGLING:
                    votes += (
                        -1 if spelling not in read else spelling not in (spelling.lower(), spelling.title())
                    )
        return cls(True, votes > 0, sum(names) > READ_NAMES * len(names))


def finish(guide: Guide, style: Style) -> Sentence:
    settings, text, draft = guide.settings, guide.text, guide.draft.strip()

    def is_name(word: str, is_first: bool) -> bool:
        if not style.reads_names:
            return False
        if any(map(str.isdigit, word)) or (not is_first and word != word.lower()):
            return True
        if word in guide.stand_ins and not guide.chat.is_common(word):
            return True
        return guide.chat.is_name(re.split("[-'’]", word)[0], is_capital=is_first)

    if guide.cut_short and " " in draft:
        draft = draft.rpartition(" ")[0]
    draft, grounding = without_stutter(draft, text), Grounding(text, is_name)
    parts = grounding.ground(draft) if settings.hold_quotes else [Part(draft)]
    parts = (
        _within(parts, settings.max_words)
        if guide.cut_short or _length(parts) > settings.max_words
        else parts
    )
    if not style.tuned or (grounding.dropped and draft.endswith(".")):
        parts = _as_sentence(parts)
    sentence = trace(parts, text, style, guide.confidence)
    return (
        sentence
        if style.tuned
        else sentence._replace(confidence=sentence.confidence * _coverage(sentence, text))
    )


def _length(parts: Sequence[Part]) -> int:
    return len("".join(part.text for part in parts).split())


def _within(parts: list[Part], limit: int) -> list[Part]:
    """Words go from the end. A quotation keeps its closing mark."""
    *parts, last = trimmed(parts)
    while _length([*parts, last]) > limit:
        if " " in last.text or not parts:
            last = Part(last.text.rpartition(" ")[0])
        elif " " in parts[-1].text:
            parts[-1] = parts[-1]._replace(text=parts[-1].text.rpartition(" ")[0].rstrip(",;:"))
        else:
            parts.pop()
            last = Part(parts.pop().text.rpartition(" ")[0] if parts else "")
        *parts, last = trimmed([*parts, last])
    return [*parts, last]


def _as_sentence(parts: list[Part]) -> list[Part]:
    parts = [part for part in parts if part.text]
    while parts and not parts[0].text.strip(" ,."):
        parts.pop(0)
    if not parts:
        return []
    first = parts[0].text.lstrip(" ,")
    parts[0] = parts[0]._replace(text=first[0].upper() + first[1:])
    for at, (part, after) in enumerate(pairwise(parts)):
        if re.search(r"\b[Aa] $", part.text) and after.text[0].lower() in "aeio":
            parts[at] = part._replace(text=part.text[:-1] + "n ")
        elif re.search(r"\b[Aa]n $", part.text) and re.match(r"[B-DFGJ-NP-TV-Z][a-z]", after.text):
            parts[at] = part._replace(text=part.text[:-2] + " ")
    ending = "".join(part.text for part in parts)
    return parts if ending.rstrip('"').endswith((".", "!", "?")) else [*trimmed(parts), Part(".")]


def _coverage(sentence: Sentence, text: Transcript) -> float:
    """An untuned model is as sure of its guesses as of what it reads, so the words with a box count too."""
    traced = sum(word.token is not None for word in sentence.words)
    return (traced + 1) / (len(sentence.words) + 1)  # Never 0, or photos without text would not be ranked.


def trace(parts: Sequence[Part], text: Transcript, style: Style, confidence: float) -> Sentence:
    """Without training, only a quotation takes the picture's capitals: "A BOOK about a TRAIN" is odd."""
    caption, texts = "".join(part.text for part in parts), [word.text for word in text.words]
    starts = [0, *accumulate(len(part.text) for part in parts)]
    words: list[Emitted] = []
    spelt, written, done = [], "", 0
    for start, end, word in caption_spans(caption, texts):
        number, spelling = bisect_right(starts, start) - 1, caption[start:end]
        part = parts[number]
        if part.tokens:
            ends = list(accumulate(len(key(texts[at])) for at in part.tokens))
            place = bisect_right(ends, len(key(caption[starts[number] : start].strip())))
            token: int | None = part.tokens[min(place, len(ends) - 1)]
            token = (
                next((at for at in word.ocr_matches if at in part.tokens), token)
                if not key(spelling)
                else token
            )
        else:
            after = words[-1].token + 1 if words and words[-1].token is not None else None
            own = () if word.word in DANGLING else word.ocr_matches
            token = after if after in own else next(iter(own), None)
        if token is not None and style.respell and (part.quoted or style.tuned):
            read = texts[token].strip(SENTENCE_MARKS)
            spelling = read if read and normalise(read) == normalise(spelling) else spelling
        words.append(Emitted(word.word, token))
        spelt.append(spelling)
        written, done = written + caption[done:start] + spelling, end
    return Sentence(words, spelt, written + caption[done:], confidence)
