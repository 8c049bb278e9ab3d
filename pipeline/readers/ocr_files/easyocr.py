"""What EasyOCR's `readtext` returns, saved as JSON or printed by its command."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.ocr_files.formats import JSON_FORMATS, TEXT_FORMATS, is_reply_with
from lstmr.pipeline.readers.ocr_files.record import Page, RawWord, is_polygon, polygon_corners
from lstmr.pipeline.readers.text_files import numbered_lines
from lstmr.pipeline.readers.values import parse_json

_PRINTED = re.compile(r"\[?(\(\[\[|\{'boxes')|\[?\[\[\[[^\n\"]*\]\], '")
_NUMPY_SCALAR = re.compile(r"np\.(?:int|float)\d+\(([^()]*)\)")


def _is_line(value: Any) -> bool:
    match value:
        case [polygon, str(), *_]:
            return is_polygon(polygon)
    return is_reply_with(value, "boxes") and "text" in value


def _is_result(value: Any) -> bool:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):  # No text, or detail=0.
        return True
    return _is_line(value) or (isinstance(value, list) and _is_line(value[0]))


@JSON_FORMATS.register("EasyOCR", _is_result)
def easyocr_pages(result: Any, place: str) -> Iterator[Page]:
    yield Page(None, place, (_word(line, place) for line in ([result] if _is_line(result) else result)))


@TEXT_FORMATS.register("EasyOCR", lambda head, _: _PRINTED.match(head))
def printed_pages(path: Path) -> Iterator[Page]:
    lines: list[Any] = []
    for place, text in numbered_lines(path):
        try:
            value = ast.literal_eval(_NUMPY_SCALAR.sub(r"\1", text))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(
                f"{place}: expected EasyOCR's (box, text, confidence), not {text!r:.100}."
            ) from None
        lines += [value] if _is_line(value) else value
    yield from easyocr_pages(lines, str(path))


def _word(line: Any, place: str) -> RawWord:
    if isinstance(line, str):
        if not line.startswith('{"boxes"'):
            return line, None, None
        line = parse_json(line, place)  # output_format="json" is a list of strings.
    if isinstance(line, dict):
        return line["text"], line.get("confident"), polygon_corners(line["boxes"])
    box, text, *confidence = line  # A paragraph has none.
    return text, confidence[0] if confidence else None, polygon_corners(box)
