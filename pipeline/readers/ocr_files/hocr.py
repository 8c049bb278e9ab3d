"""hOCR, the HTML that Tesseract and others write."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path

from lstmr.pipeline.readers.ocr_files.alto import is_alto
from lstmr.pipeline.readers.ocr_files.formats import TEXT_FORMATS
from lstmr.pipeline.readers.ocr_files.record import (
    MAX_WORDS,
    Page,
    RawWord,
    box_corners,
    too_many_words,
    turned,
)
from lstmr.pipeline.readers.text_files import read_lines

WORDS = {"ocrx_word", "ocr_word"}
LINES = {"ocr_line", "ocrx_line", "ocr_header", "ocr_caption", "ocr_textfloat"}
_PROPERTY = re.compile(r'(\w+)\s+((?:"[^"]*"|[^;])*)')


def _is_hocr(head: str, suffix: str) -> bool:
    return head.startswith("<") and not is_alto(head, suffix)


@TEXT_FORMATS.register("hOCR", _is_hocr)
def hocr_pages(path: Path) -> list[Page]:
    parser = _Parser(str(path))
    for line in read_lines(path):
        parser.feed(line)
    parser.close()
    if any("ocr_page" in element.classes for element in parser.open):
        raise ValueError("it ends in the middle of a page")
    return parser.pages


@dataclass
class _Element:
    tag: str
    classes: set[str]
    properties: dict[str, str]
    words_before: int
    is_choice: bool  # Another reading of what the word's own text says.
    text: list[str] = field(default_factory=list)


class _Parser(HTMLParser):
    def __init__(self, place: str) -> None:
        super().__init__()
        self.place = place
        self.pages: list[Page] = []
        self.open: list[_Element] = []
        self.words: list[RawWord] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag not in ("br", "hr", "img", "link", "meta"):
            values = dict(attrs)
            classes = set((values.get("class") or "").split())
            properties = dict(_PROPERTY.findall(values.get("title") or ""))
            parent = self.open[-1] if self.open else None
            is_choice = (
                tag == "del"  # The standard's alternatives. The rest is Tesseract's lstm_choice_mode.
                or (values.get("id") or "").startswith(("lstm_choices", "timestep", "choice"))
                or bool(
                    parent
                    and (parent.is_choice or ("ocrx_cinfo" in parent.classes and "x_confs" in properties))
                )
            )
            self.open.append(_Element(tag, classes, properties, len(self.words), is_choice))

    def handle_data(self, data: str) -> None:
        if self.open and self.open[-1].is_choice:
            return
        if holder := next((each for each in reversed(self.open) if each.classes & (WORDS | LINES)), None):
            # Inside a word, blank text only indents the elements of its characters.
            holder.text.append("" if holder.classes & WORDS and data.isspace() else data)

    def handle_endtag(self, tag: str) -> None:
        while any(element.tag == tag for element in self.open):
            element = self.open[-1]
            if "ocr_page" in element.classes:
                self._end_page(element)
            elif element.classes & (WORDS | LINES) and element.words_before == len(self.words):
                self._end_word(element)  # A line stands in for its words if they are not marked.
            if self.open.pop().tag == tag:
                break

    def _end_word(self, element: _Element) -> None:
        if not (text := "".join(element.text).strip()):
            return
        corners = None
        if box := element.properties.get("bbox"):
            angles = (each.properties.get("textangle") for each in reversed(self.open))
            corners = turned(box_corners(*box.split()), next(filter(None, angles), "0"))
        percent = element.properties.get("x_wconf")
        line = next((each.words_before for each in reversed(self.open) if each.classes & LINES), None)
        self.words.append((text, float(percent) / 100 if percent else None, corners, line))
        if len(self.words) > MAX_WORDS:
            raise too_many_words(self.place)

    def _end_page(self, element: _Element) -> None:
        name = element.properties.get("image", "").strip("\"' ") or None
        _, _, width, height = element.properties.get("bbox", "0 0 0 0").split()
        self.pages.append(Page(name, self.place, self.words, (float(width), float(height))))
        self.words = []
