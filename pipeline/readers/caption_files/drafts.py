"""The rows that `caption -o` writes: text as cells that stay text in a spreadsheet, and the way back."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.caption_files.formats import ROW_LAYOUTS, Rows, read_rows
from lstmr.pipeline.readers.columns import Fields, captions_in, column_key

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


@ROW_LAYOUTS.register("lstmr caption", lambda row: set(map(column_key, row)) >= set(COLUMNS[:3]))
def draft_rows(rows: Rows, _fields: Fields) -> Rows:
    return ((place, _as_written(row)) for place, row in rows)


def _as_written(row: dict[str, Any]) -> dict[str, Any]:
    row = {column_key(name) if column_key(name) in COLUMNS else name: cell for name, cell in row.items()}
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
        columns = fields.columns(tuple(row))
        if not (columns.file and columns.captions and isinstance(row[columns.file], str)):
            raise InputError(f'{place}: a row of `lstmr caption` has an "image" and a "caption".')
        caption = "".join(captions_in(row, fields, place)[:1])
        yield Draft(row[columns.file].strip(), caption, _confidence(row.get("confidence")), row)


def _confidence(cell: object) -> float | None:
    with suppress(ValueError):
        if math.isfinite(number := float(str(cell).replace(",", "."))):
            return number
    return None
