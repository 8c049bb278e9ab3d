"""Text files of labelled words: ICDAR's, and PaddleOCR's Label.txt."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.ocr_files.record import MAX_WORDS, Page, RawWord, box_corners, polygon_corners
from lstmr.pipeline.readers.text_files import parse_json, read_lines

UNREADABLE = "###"
SCRIPTS = {"Arabic", "Bangla", "Chinese", "Hindi", "Japanese", "Korean", "Latin", "Mixed", "None", "Symbols"}

PADDLE_LINE = re.compile(r"([^\t]+)\t\s*(\[.*)")
_NUMBER = r" *[-+]?[\d.]+(?:[eE][-+]?\d+)?"
ICDAR_NUMBERS = re.compile(r"(\d[,;\t ]+-?[\d.]*){3}")
_QUAD_LINE = re.compile(rf"((?:{_NUMBER} *[,;\t]){{8}})(.*)")
_BOX_LINE = re.compile(rf'((?:{_NUMBER}[, ]){{4}})\s*"(.*)"')  # ICDAR 2013


def _numbered_lines(path: Path) -> Iterator[tuple[str, str]]:
    lines = enumerate(read_lines(path), 1)
    return ((f"{path}, line {number}", line.strip()) for number, line in lines if line.strip(",; \t\n"))


def icdar_page(path: Path) -> Page:
    words: list[RawWord] = []
    for place, line in islice(_numbered_lines(path), MAX_WORDS + 1):
        if found := _QUAD_LINE.fullmatch(line):
            words.append((found[2].strip(), None, re.split("[,;\t]", found[1])[:8]))
        elif found := _BOX_LINE.fullmatch(line):
            words.append(
                (found[2].replace('\\"', '"'), None, box_corners(*found[1].replace(",", " ").split()))
            )
        else:
            raise InputError(
                f"{place}: expected x1,y1,x2,y2,x3,y3,x4,y4,text with numbers, not {line!r:.100}."
            )
    if all("," in text and text.partition(",")[0] in SCRIPTS for text, _, _ in words):  # ICDAR MLT
        words = [(text.partition(",")[2], None, corners) for text, _, corners in words]
    # Past the limit nothing is dropped, so that the file is refused and not cut short.
    return Page(None, str(path), [word for word in words if word[0] != UNREADABLE or len(words) > MAX_WORDS])


def paddle_pages(path: Path) -> Iterator[Page]:
    for place, line in _numbered_lines(path):
        if not (found := PADDLE_LINE.fullmatch(line)):
            raise InputError(f"{place}: expected an image's name, a tab and a JSON list, not {line!r:.100}.")
        yield Page(found[1], place, _paddle_words(found[2], place), names_are_ids=True)


def _paddle_words(labels: str, place: str) -> Iterator[RawWord]:
    for label in parse_json(labels, place):
        if label["transcription"] != UNREADABLE:
            yield label["transcription"], label.get("score"), polygon_corners(label["points"])
