"""Rows of a table that describe no image: totals and footnotes."""

import logging
import re
from typing import Any

from lstmr.pipeline.readers.columns import Columns, Fields
from lstmr.pipeline.readers.names import is_image

log = logging.getLogger(__name__)

_TOTAL = re.compile(r"\W*((grand|sub)\W?)?(totals?|sum|count)([\s:(].*|\W*)", re.IGNORECASE)
_FIGURE = re.compile(r"=.*|\W*(\d[\d.,' ]*(\s+\w+)?\W*)?")  # Nothing, a formula, or "12 captions".


class Totals:
    """Is shown the rows of one table in turn."""

    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._among_files: bool | None = None  # Whether every row so far named a file with its suffix.

    def includes(self, place: str, row: dict[str, Any]) -> bool:
        columns = self._fields.columns(tuple(row))
        name = str(row.get(columns.file) or row.get(columns.id) or "").strip()
        names_a_file = any(map(is_image, re.split(r"[\s,;|]", name)))
        if not names_a_file and (label := _label_of_total(row, name, columns, bool(self._among_files))):
            log.warning(f'{place}: the row "{label:.60}" looks like a total or a note, and is left out.')
            return True
        self._among_files = self._among_files is not False and names_a_file
        return False


def _label_of_total(row: dict[str, Any], name: str, columns: Columns, among_files: bool) -> str | None:
    label = next(filter(None, (str(cell).strip() for cell in row.values())), "")
    captions = [cell.strip() for cell in map(row.get, columns.captions) if isinstance(cell, str)]
    has_sentence = any(
        len(each) > 60 or not _FIGURE.fullmatch(each) for each in captions if name or each != label
    )
    if _TOTAL.fullmatch(label[:60]):  # Total is a brand too, and may be an id.
        return label if among_files or not has_sentence else None
    is_note = " " in name or name.startswith("#") or any(captions)
    return label if among_files and name and is_note and not has_sentence else None
