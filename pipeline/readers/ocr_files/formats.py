"""Telling by its content which program wrote an OCR file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.mmf.pickles import read_imdb
from lstmr.pipeline.readers.ocr_files import cloud, labels
from lstmr.pipeline.readers.ocr_files.hocr import hocr_pages
from lstmr.pipeline.readers.ocr_files.record import Page, malformed_as_input_error
from lstmr.pipeline.readers.ocr_files.rows import ROW_KEYS, row_page
from lstmr.pipeline.readers.text_files import JSON_LINES, first_line, read_json


class UnknownFormatError(InputError):
    def __init__(self, path: Path, start: object) -> None:
        super().__init__(
            f"{path} is in none of the OCR formats that lstmr reads (it has {start!r:.100}).\n"
            "They are Rosetta, MMF's imdb, Google Vision, Azure Read, Textract, hOCR, ICDAR, "
            "PaddleOCR's Label.txt, and JSON Lines "
            'like {"image_id": "a", "words": [{"text": "STOP", "box": [10, 20, 90, 50]}]}.'
        )


def read_pages(path: Path) -> list[Page]:
    with malformed_as_input_error(str(path)):
        return list(_pages(path))


def _pages(path: Path) -> Iterable[Page]:
    if path.suffix.lower() == ".npy":
        return _rows(list({row["image_id"]: row for row in read_imdb(path)}.values()), path)
    start = first_line(path)
    if labels.PADDLE_LINE.match(start) and not start.startswith("{"):
        return labels.paddle_pages(path)
    if start.startswith(("{", "[")) or path.suffix.lower() in (".json", *JSON_LINES):
        return _json_pages(read_json(path), path)
    if start.startswith("<") and (pages := hocr_pages(path)):
        return pages
    if labels.ICDAR_NUMBERS.search(start[:100]) or (not start and path.suffix.lower() == ".txt"):
        return [labels.icdar_page(path)]
    raise UnknownFormatError(path, start)


def _json_pages(value: Any, path: Path) -> Iterable[Page]:
    if isinstance(value, dict):
        if value.keys() & cloud.GOOGLE_KEYS or not value:  # Google answers {} to a picture without text.
            return cloud.google_pages(value, str(path))
        if value.keys() & cloud.AZURE_KEYS or value.keys() >= {"pages", "modelId"}:
            return cloud.azure_pages(value, str(path))
        if value.keys() & cloud.TEXTRACT_KEYS:
            return cloud.textract_pages(value, str(path))
        value = value.get("data", [value])
    first = value[0] if isinstance(value, list) and value else value
    if isinstance(first, dict) and first.keys() & ROW_KEYS:
        return _rows(value, path)
    if (
        isinstance(first, dict) and "Blocks" in first
    ):  # The answers to a Textract job, as its tools save them.
        return [page for answer in value for page in cloud.textract_pages(answer, str(path))]
    raise UnknownFormatError(path, list(first) if isinstance(first, dict) else first)


def _rows(rows: list[Any], path: Path) -> Iterable[Page]:
    for number, row in enumerate(rows, 1):
        page = row_page(row, f"{path}, row {number}")
        if page.name is None and len(rows) > 1:
            raise InputError(f'{page.place}: no "image_id" (found: {", ".join(row)}).')
        yield page
