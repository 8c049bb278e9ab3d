"""Telling which format a caption file has."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.columns import Fields
from lstmr.pipeline.readers.registry import Formats
from lstmr.pipeline.readers.sources.stores import is_folder
from lstmr.pipeline.readers.text_files import JSON_LINES, check_size, head_of, suffix_of

Rows = Iterator[tuple[str, dict[str, Any]]]  # Each with its place in the file.

# Known by their kind and the start of their text. The kind is "folder", a suffix, "json" or "table".
CAPTION_FORMATS: Formats[Callable[[str, Fields], Rows]] = Formats(__package__)
# The rows of other programs, which turn into plain ones. Known by the first row, in any of those formats.
ROW_LAYOUTS: Formats[Callable[[Rows, Fields], Rows]] = Formats(__package__)


def read_rows(path: str, fields: Fields) -> Rows:
    kind = "folder" if is_folder(path) else suffix_of(path)
    if kind in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: {kind} files are not read. Save it as .xlsx or as CSV.")
    if not (read := CAPTION_FORMATS.find(kind, "")):
        check_size(path)
        head = head_of(path)
        is_json = kind in (".json", *JSON_LINES) or head.startswith(("{", "[{", "[\n"))
        read = CAPTION_FORMATS.find(kind, head) or CAPTION_FORMATS.find("json" if is_json else "table", "")
    assert read
    rows = read(path, fields)
    first = list(islice(rows, 1))
    layout = ROW_LAYOUTS.find(first[0][1]) if first else None
    return layout(chain(first, rows), fields) if layout else chain(first, rows)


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
