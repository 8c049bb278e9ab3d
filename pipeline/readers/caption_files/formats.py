"""Telling which format a caption file has."""

from collections.abc import Callable, Iterator
from typing import Any

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.caption_files.drafts import as_captioned
from lstmr.pipeline.readers.columns import Fields
from lstmr.pipeline.readers.registry import Formats
from lstmr.pipeline.readers.sources.stores import is_folder
from lstmr.pipeline.readers.text_files import JSON_LINES, check_size, head_of, suffix_of

Rows = Iterator[tuple[str, dict[str, Any]]]  # Each with its place in the file.

# Known by their kind: "folder", the suffix of a binary file, and for text "json" or "table".
CAPTION_FORMATS: Formats[Callable[[str, Fields], Rows]] = Formats(__package__)


def read_rows(path: str, fields: Fields) -> Rows:
    kind = "folder" if is_folder(path) else suffix_of(path)
    if kind in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: {kind} files are not read. Save it as .xlsx or as CSV.")
    if not CAPTION_FORMATS.find(kind):
        check_size(path)
        is_json = kind in (".json", *JSON_LINES) or head_of(path).startswith(("{", "[{", "[\n"))
        kind = "json" if is_json else "table"
    read = CAPTION_FORMATS.find(kind)
    assert read
    return ((place, as_captioned(row)) for place, row in read(path, fields))


def numbered(rows: Any, path: str, noun: str = "row") -> Rows:
    if not isinstance(rows, list):
        raise InputError(f"{path}: expected a list of {noun}s, not {rows!r:.60}.")
    for number, row in enumerate(rows, 1):
        rows[number - 1] = None  # So that a large file shrinks as it is read.
        yield as_row(row, f"{path}, {noun} {number}")


def as_row(row: Any, place: str) -> tuple[str, dict[str, Any]]:
    if not isinstance(row, dict):
        raise InputError(f'{place}: expected {{"image_id": ..., "caption": ...}}, not {row!r:.60}.')
    return place, row
