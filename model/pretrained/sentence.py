"""From the decoded text to a finished caption whose words are traced to tokens."""

import re
from collections.abc import Iterable, Sequence

from lstmr.model.pretrained.guide import ANNOUNCES
from lstmr.model.pretrained.legible import Legible, follows, height, resembles, unsaid_in
from lstmr.model.sentence import DANGLING, SENTENCE_MARKS, Emitted, Sentence
from lstmr.pipeline.features.captions import caption_spans
from lstmr.pipeline.records import Word
from lstmr.pipeline.text import normalise

_REPEATED = re.compile(r"""(?<!\S)([^\W\d][^"]*?)(?:,? \1)+(?![\w'-])""", re.IGNORECASE)


def tidy(text: str, cut_short: bool) -> str:
    return _REPEATED.sub(r"\1", _trim(text) if cut_short else text.strip())


def _trim(text: str) -> str:
    """A caption that ran into the limit, without its unfinished end."""
    words = text.split()
    if len(words) == 1:
        return words[0].rstrip("\ufffd")  # Half a character.
    words.pop()
    while len(words) > 1 and (words[-1].lower() in DANGLING or ANNOUNCES.search(words[-1])):
        words.pop()
    text = " ".join(words).rstrip(",;:")
    return text + '"' * (text.count('"') % 2)


def mention(text: str, legible: Sequence[Legible], tokens: Sequence[Word], count: int) -> str:
    """Quote those of the `count` tallest words that the caption has left out."""
    telling = [each for each in legible if each.is_telling]
    tallest: list[Legible] = []
    for each in telling:
        is_fragment = any(each.key in other.key and each.key != other.key for other in telling)
        if len(tallest) < count and not is_fragment and not any(resembles(each.key, t.key) for t in tallest):
            tallest.append(each)
    phrases: list[list[Legible]] = []
    for each in sorted(unsaid_in(text, tallest)):
        if phrases and follows(tokens[phrases[-1][-1].token].quad, tokens[each.token].quad):
            phrases[-1].append(each)
        else:
            phrases.append([each])
    if not phrases:
        return text
    *others, last = ('"' + " ".join(each.text for each in phrase) + '"' for phrase in phrases)
    listed = f"{', '.join(others)} and {last}" if others else last
    link = "and" if '"' in text else "with"
    return re.sub(r'[.!?,]+("?)$', r"\1", text) + f", {link} the text {listed}"


def as_sentence(text: str) -> str:
    text = text[:1].upper() + text[1:]
    return text if text.rstrip('"').endswith((".", "!", "?")) else f"{text.rstrip(',;:')}."


def trace(text: str, tokens: Sequence[Word], respell: bool, confidence: float) -> Sentence:
    """With `respell`, words take the picture's spelling, except a lone "the" and its like."""
    words: list[Emitted] = []
    spelt, written, done = [], "", 0
    for start, end, word in caption_spans(text, [token.text for token in tokens]):
        after = words[-1].token + 1 if words and words[-1].token is not None else None
        token = max(word.ocr_matches, key=lambda at: (at == after, height(tokens[at].quad)), default=None)
        spelling, is_quoted = text[start:end], text.count('"', 0, start) % 2
        if token is not None and respell and (is_quoted or word.word not in DANGLING):
            read = tokens[token].text.strip(SENTENCE_MARKS)
            if read and normalise(read) == normalise(spelling):
                spelling = read.capitalize() if start == 0 and read.islower() else read
        words.append(Emitted(word.word, token))
        spelt.append(spelling)
        written, done = written + text[done:start] + spelling, end
    return Sentence(words, spelt, written + text[done:], confidence)


def doubt_untraced(sentence: Sentence) -> Sentence:
    """An untuned model is as sure of its guesses as of what it reads, so the share of traced words counts."""
    traced = sum(word.token is not None for word in sentence.words)
    share = (traced + 1) / (len(sentence.words) + 1)  # Never 0, or photos without text would not be ranked.
    return sentence._replace(confidence=sentence.confidence * share)


def keeps_case(examples: Iterable[tuple[str, Sequence[str]]]) -> bool:
    """Whether these captions mostly spell their image's tokens as the picture does."""
    votes = 0
    for caption, texts in examples:
        for start, end, word in caption_spans(caption, texts):
            spelling, read = caption[start:end], [texts[at].strip(SENTENCE_MARKS) for at in word.ocr_matches]
            if read and word.word not in DANGLING:
                votes += -1 if spelling not in read else spelling not in (spelling.lower(), spelling.title())
    return votes > 0
