"""The rows that `caption -o` writes: text as cells that stay text in a spreadsheet, and the way back."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.caption_files.formats import ROW_LAYOUTS, Rows, read_rows
from lstmr.pipeline.readers.columns import Fields, captions_in

COLUMNS = ["image", "caption", "confidence", "transcript"]
GUARD = "'"
_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"\W*\d[\d\W]*(e[-+]?\d+|[ap]m)?|true|false", re.IGNORECASE)  # Dates and times too.
_LIST = re.compile(r"\s*[\[(].*[\])]\s*", re.DOTALL)  # `init` would read it as several captions.


def _needs_guard(text: str) -> bool:
    """The report's review.js has the same rule."""
    text = text.lstrip(GUARD)
    return bool(_FORMULA.match(text) or _NUMBER.fullmatch(text) or _LIST.fullmatch(text))


def as_cell(text: str) -> str:
    return GUARD + text if _needs_guard(text) else text


def from_cell(cell: str) -> str:
    return cell.removeprefix(GUARD) if _needs_guard(cell) else cell


@ROW_LAYOUTS.register("lstmr caption", lambda row: row.keys() >= {"image", "caption", "confidence"})
def draft_rows(rows: Rows, _fields: Fields) -> Rows:
    return ((place, _as_written(row)) for place, row in rows)


def _as_written(row: dict[str, Any]) -> dict[str, Any]:
    image, caption = row.get("image"), row.get("caption")
    if not (isinstance(image, str) and isinstance(caption, str)):
        return row
    # In a list, a caption is not taken for a written list of captions.
    if "words" in row:
        return row | {"caption": [caption]}
    text = from_cell(caption)
    return row | {"image": from_cell(image), "caption": caption if text == caption else [text]}


class Draft(NamedTuple):
    image: str
    caption: str
    confidence: float | None
    row: dict[str, Any]


def read_drafts(path: str) -> Iterator[Draft]:
    """The rows of a file of `caption -o`, however it has been edited since."""
    fields = Fields()
    for place, row in read_rows(path, fields):
        columns, confidence = fields.columns(tuple(row)), None
        if not (columns.file and columns.captions and isinstance(row[columns.file], str)):
            raise InputError(f'{place}: a row of `lstmr caption` has an "image" and a "caption".')
        with suppress(ValueError):
            confidence = float(str(row.get("confidence")).replace(",", "."))
        yield Draft(row[columns.file].strip(), "".join(captions_in(row, fields, place)[:1]), confidence, row)
