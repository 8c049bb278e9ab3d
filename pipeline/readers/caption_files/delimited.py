"""CSV and TSV, with checks for the slips that leave a file valid but change its meaning."""

import logging
import re
from itertools import pairwise

from lstmr.manifests.errors import InputError, counted
from lstmr.pipeline.readers.caption_files.formats import CAPTION_FORMATS, Rows
from lstmr.pipeline.readers.caption_files.totals import Totals
from lstmr.pipeline.readers.columns import Columns, Fields
from lstmr.pipeline.readers.names import is_image
from lstmr.pipeline.readers.splits import split_mentioned
from lstmr.pipeline.readers.tables import TableRow, quoting_advice, read_table
from lstmr.pipeline.readers.values import is_written_list

log = logging.getLogger(__name__)

NO_HEADER = 'a column for the image. Add one, such as "image,caption", or set captions.image_field'
MOST_WARNINGS = 3


@CAPTION_FORMATS.register("CSV and TSV", lambda kind, _: kind == "table")
def table_rows(path: str, fields: Fields) -> Rows:
    doubts, totals = 0, Totals(fields)
    for row in read_table(path, fields.header_fit, NO_HEADER):
        place, columns = f"{path}, line {row.line}", fields.columns(tuple(row.cells))
        if totals.includes(place, row.cells):
            continue
        if _lacks_a_separator(row, columns):
            raise InputError(
                f"{place} has {counted(row.length, 'cell')} under a header of {len(row.cells)}: "
                f"{row.written[0].strip()!r:.80}. Add the {row.delimiter!r} that is missing."
            )
        for slip, is_certain in filter(None, (_swallowed_row(row, columns), _cut_caption(row, columns))):
            message = f"{place}: {slip}. {quoting_advice(row.delimiter)}"
            if is_certain:
                raise InputError(message)
            if (doubts := doubts + 1) <= MOST_WARNINGS:
                log.warning(message)
        yield place, row.cells
    if doubts > MOST_WARNINGS:
        log.warning(f"{path} has {doubts - MOST_WARNINGS:,} more such rows.")


def _lacks_a_separator(row: TableRow, columns: Columns) -> bool:
    """Empty cells at a row's end may be left out, as long as the caption cannot have slipped."""
    names = list(row.cells)
    if row.length >= len(names) or not columns.captions:
        return False
    if row.length == 1:
        name = row.cells[names[0]].strip()
        return " " in name and not is_image(name)
    caption = min(map(names.index, columns.captions))
    return caption >= row.length or not set(names[:caption]) <= {columns.id, columns.file}


def _swallowed_row(row: TableRow, columns: Columns) -> tuple[str, bool] | None:
    """Two stray quotes make one cell of all that lies between them."""
    has_lines = any("\n" in cell for name, cell in row.cells.items() if name != "transcript")
    if not has_lines or any(map(is_written_list, row.cells.values())):
        return None
    column = columns.file or columns.id
    index, own = list(row.cells).index(column), row.cells[column].strip()
    for number, line in enumerate(row.written, row.line):
        cells = [cell.strip(' \n"') for cell in line.split(row.delimiter)]
        if len(cells) < 2 or (number == row.line and index == 0):
            continue
        # Unquoted commas move the cells to the right of a caption, so those are counted from the end too.
        names = cells[index : index + 1] + (cells[index - len(row.cells) :][:1] if index else [])
        is_first_or_last = number in (row.line, row.line + len(row.written) - 1)
        for name in (name for name in names if not (name == own and index and is_first_or_last)):
            is_alike = any(map(str.isdigit, own)) and re.sub(r"\d+", "0", name) == re.sub(r"\d+", "0", own)
            if is_image(name) or (not is_image(own) and name and " " not in name):
                slip = f'a quote opens here and takes in line {number}, which looks like the row of "{name}"'
                return slip, is_image(name) or is_alike or row.delimiter == "\t"
    return None


def _cut_caption(row: TableRow, columns: Columns) -> tuple[str, bool] | None:
    """A comma in a caption without quotes moves the caption's end into the next column."""
    for column, following in pairwise(row.cells if row.delimiter != "\t" else ()):
        caption, rest = row.cells[column], row.cells[following]
        if column not in columns.captions or not caption or caption + row.delimiter not in row.written[0]:
            continue
        is_spaced = rest.startswith(" ") and not caption.startswith(" ")
        if is_split := following == columns.split:
            is_odd = bool(rest.strip()) and (" " in rest.strip() or not split_mentioned(rest))
        else:
            is_odd = is_spaced and any(map(str.isalpha, rest)) and not is_image(rest.strip())
        if is_odd:
            slip = f'"{rest.strip():.60}" stands under "{following}", but looks like the end of the caption'
            return slip, is_spaced and is_split
    return None
