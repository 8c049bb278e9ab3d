"""Surya's results.json, which has a list of pages under each file's name."""

import re
from collections.abc import Iterator
from typing import Any

from lstmr.pipeline.readers.ocr_files.formats import JSON_FORMATS, has_keys
from lstmr.pipeline.readers.ocr_files.record import Page, RawWord, polygon_corners

_MARKUP = re.compile(r"</?(b|i|u|del|mark|sup|sub|small|br|math)\b[^<>]*>")  # Its marks for styles of type.


def _is_result(value: Any) -> bool:
    return has_keys(value[0] if isinstance(value, list) and value else value, "text_lines")


@JSON_FORMATS.register("Surya", _is_result)
def surya_pages(result: Any, place: str) -> Iterator[Page]:
    for page in result if isinstance(result, list) else [result]:
        _, _, width, height = page["image_bbox"]
        yield Page(None, place, map(_line, page["text_lines"]), (width, height))


def _line(line: dict[str, Any]) -> RawWord:
    text = _MARKUP.sub(lambda tag: " " if tag[1] == "br" else "", line["text"])
    return text, line.get("confidence"), polygon_corners(line["polygon"])
