"""An imitation of Stanford's Penn Treebank tokeniser, as pycocoevalcap runs it, for scoring without Java."""

import re
from functools import lru_cache

_PLAIN = str.maketrans({"‘": "'", "’": "'", "“": '"', "”": '"', "–": "--", "—": "--", "…": "...", "\xad": ""})
_ABBREVIATIONS = (
    "mrs?|ms|dr|st|mt|ft|jr|sr|vs|prof|bros|co|corp|inc|ltd|ave|blvd|rd|dept|est|etc|capt|gen|sgt|lt|col|rev"
    "|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|ph\\.d|no(?=\\.\\d)"
)
_TOKEN = re.compile(
    rf"""
      (?:[a-z]\.){{2,}}(?![a-z]) | (?:{_ABBREVIATIONS}|[a-z])\.(?![a-z])      # u.s. and st. keep their stops
    | [a-z]+(?=n't\b) | n't\b | '(?:s|re|ve|ll|d|m|em|\d0s)\b | 'n'         # do n't, mcdonald 's
    | [@\#][a-z]\w*
    | [a-z][a-z\d]*(?:[.!?@][a-z][a-z\d]*)+(?:-\w+)*                        # example.com
    | [-+]?\d*(?:[.,:]\d+)+(?:-\w+)* | [-+]\d+                              # 3.99 and 10:30
    | [odl]'\w\w+ | [a-z]+[aeiouy]'[aeiou][a-z]*                            # o'clock and ma'am
    | (?-i:[A-Z]+(?:[&+][A-Z]+)+)                                           # AT&T, but only in capitals
    | \w+(?:[-/]\w+)*
    | [!?]+ | \*+ | [^\x00-\x1f\u200b-\u200f\ufeff\U00010000-\U0010ffff]
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NUMBER = re.compile(r"\b(no\.) (?=\d)", re.IGNORECASE)  # "No. 5" keeps its stop, as "No.5" does.
_DROPPED = frozenset("'`\".?!,:-;")
_SPELLED = {
    "(": ("-lrb-",),
    ")": ("-rrb-",),
    "[": ("-lsb-",),
    "]": ("-rsb-",),
    "{": ("-lcb-",),
    "}": ("-rcb-",),
    "£": ("#",),
    "€": ("$",),
    "¢": ("cents",),
    "cannot": ("can", "not"),
    "gonna": ("gon", "na"),
    "gotta": ("got", "ta"),
    "wanna": ("wan", "na"),
}


def tokenise(text: str) -> list[str]:
    """The lower-case words that the scorer counts."""
    return [word for chunk in _NUMBER.sub(r"\1", text).split() for word in _split(chunk)]


@lru_cache(maxsize=1 << 16)
def _split(chunk: str) -> tuple[str, ...]:
    tokens = map(str.lower, _TOKEN.findall(chunk.translate(_PLAIN)))
    return tuple(word for token in tokens if token not in _DROPPED for word in _SPELLED.get(token, (token,)))
