"""Rows of a table that describe no image: totals and footnotes."""

import logging
import re
from typing import Any

from lstmr.pipeline.readers.caption_files.formats import Rows
from lstmr.pipeline.readers.columns import Columns, Fields
from lstmr.pipeline.readers.names import is_image

log = logging.getLogger(__name__)

_TOTAL = re.compile(r"\W*((grand|sub)\W?)?(totals?|sum|count)([\s:(].*|\W*)", re.IGNORECASE)
_FIGURE = re.compile(r"=.*|\W*(\d[\d.,' ]*(\s+\w+)?\W*)?")  # Nothing, a formula, or "12 captions".


def without_totals(rows: Rows, fields: Fields) -> Rows:
    among_files = None  # Whether every row so far named a file with its suffix.
    for place, row in rows:
        columns = fields.columns(tuple(row))
        name = str(row.get(columns.file) or row.get(columns.id) or "").strip()
        if not is_image(name) and (label := _label_of_total(row, name, columns, bool(among_files))):
            log.warning(f'{place}: the row "{label:.60}" looks like a total or a note, and is left out.')
        else:
            among_files = among_files is not False and is_image(name)
            yield place, row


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
