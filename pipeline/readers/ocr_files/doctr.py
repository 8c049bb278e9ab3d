"""What docTR's `Document.export()` returns, saved as JSON."""

from collections.abc import Iterator
from typing import Any

from lstmr.pipeline.readers.ocr_files.formats import JSON_FORMATS, has_keys
from lstmr.pipeline.readers.ocr_files.record import Page, RawWord, box_corners, polygon_corners


def _is_export(value: Any) -> bool:
    match value:
        case {"pages": [first, *_]}:
            return has_keys(first, "page_idx")
    return has_keys(value, "page_idx")


@JSON_FORMATS.register("docTR", _is_export)
def doctr_pages(document: dict[str, Any], place: str) -> Iterator[Page]:
    for page in document.get("pages", [document]):
        height, width = page["dimensions"]
        yield Page(None, place, _words(page), (width, height), fractions=True)


def _words(page: dict[str, Any]) -> Iterator[RawWord]:
    for number, line in enumerate(line for block in page["blocks"] for line in block["lines"]):
        for word in line["words"]:
            points = word["geometry"]  # Two corners on a straight page, and else four.
            corners = box_corners(*points[0], *points[1]) if len(points) == 2 else polygon_corners(points)
            yield word["value"], word.get("confidence"), corners, number
