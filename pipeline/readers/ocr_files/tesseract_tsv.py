"""Tesseract's table of words: its TSV, or pytesseract's `image_to_data` saved as CSV or JSON."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from lstmr.pipeline.readers.columns import column_key
from lstmr.pipeline.readers.ocr_files.formats import JSON_FORMATS, TEXT_FORMATS, has_keys
from lstmr.pipeline.readers.ocr_files.record import Page, RawWord, malformed_as_input_error, sized_box_corners
from lstmr.pipeline.readers.tables import read_table

PAGE, WORD = 1, 5  # Levels.
BOX = ("left", "top", "width", "height")
LINE = ("blocknum", "parnum", "linenum")
_HEADER = re.compile(r"^[^\n{<]*\bword.?num\W[^\n{]*$", re.IGNORECASE | re.MULTILINE)


@TEXT_FORMATS.register("Tesseract's TSV", lambda head, _: head[:1] not in "[{<" and _HEADER.search(head))
def tsv_pages(path: Path) -> Iterator[Page]:
    needed = {"level", *BOX, "conf", "text"}
    # Tesseract never quotes, so a word's own quotes must stay.
    rows = read_table(path, lambda keys: needed <= set(keys), ", ".join(sorted(needed)), quoted_tsv=False)
    return _pages(((f"{path}, line {row.line}", row.cells) for row in rows), str(path))


@JSON_FORMATS.register("Tesseract's TSV", lambda value: has_keys(value, "word_num"))
def column_pages(columns: dict[str, list[Any]], place: str) -> Iterator[Page]:
    rows = zip(*columns.values(), strict=True)
    return _pages(((place, dict(zip(columns, row, strict=True))) for row in rows), place)


def _pages(rows: Iterable[tuple[str, dict[str, Any]]], place: str) -> Iterator[Page]:
    frames: dict[float, tuple[Any, Any]] = {}
    words: dict[float, list[RawWord]] = {}
    for own_place, cells in rows:
        row = {column_key(name): cell for name, cell in cells.items()}
        with malformed_as_input_error(own_place):
            level, page = _number(row["level"]), _number(row.get("pagenum", 1))
            box = [_number(row[key]) for key in BOX]
            found = words.setdefault(page, [])
            if level == PAGE:
                if page in frames:
                    raise ValueError("a second image starts here")
                frames[page] = box[2], box[3]
            elif level == WORD and str(row["text"] or "").strip():
                line = tuple(row.get(key) for key in LINE) if "linenum" in row else None
                found.append((row["text"], _number(row["conf"]) / 100, sized_box_corners(*box), line))
    for page, found in words.items() or [(1, [])]:
        yield Page(None, place, found, frames.get(page, (None, None)))


def _number(cell: Any) -> float:
    return float(str(cell).replace(",", "."))
