"""Excel workbooks. Every visible sheet with a header is read, and one named like a split is that split."""

import logging
import warnings
from contextlib import closing
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple
from zipfile import ZipFile

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.caption_files.delimited import NO_HEADER
from lstmr.pipeline.readers.caption_files.formats import CAPTION_FORMATS, Rows
from lstmr.pipeline.readers.caption_files.totals import Totals
from lstmr.pipeline.readers.columns import Columns, Fields, column_key
from lstmr.pipeline.readers.sources.archive import damage_explained
from lstmr.pipeline.readers.sources.files import open_file
from lstmr.pipeline.readers.splits import splits_of_names
from lstmr.pipeline.readers.tables import HEADER_WITHIN, distinct_names
from lstmr.pipeline.readers.values import MAX_FILE_MB

log = logging.getLogger(__name__)
MAX_COLUMNS = 256


class _NoText(NamedTuple):
    """A cell whose text, as it was typed, is lost. That is an error only if its column is used."""

    description: str


@CAPTION_FORMATS.register("Excel", lambda kind, _: kind in (".xlsx", ".xlsm"))
def workbook_rows(path: str, fields: Fields) -> Rows:
    sheets = _read_sheets(path)
    headers = {title: _header_row(rows, fields) for title, rows in sheets.items()}
    if not any(headers.values()):
        raise InputError(f"{path}: no sheet has a header row with {NO_HEADER}.")
    best = max(fit for fit, _ in filter(None, headers.values()))
    splits = splits_of_names(sheets) if len(sheets) > 1 else {}
    for title, header in headers.items():
        if header and header[0] == best:
            totals = Totals(fields)
            for place, row in _sheet_rows(f'{path}, sheet "{title}"', sheets[title], header[1]):
                if not totals.includes(place, row):
                    _check_cells(row, columns := fields.columns(tuple(row)), place)
                    yield (
                        place,
                        row if columns.split or not splits.get(title) else row | {"split": splits[title]},
                    )
        elif any(map(any, sheets[title])):
            log.warning(
                f'{path}: the sheet "{title}" has no header with images and captions, and is left out.'
            )


def _check_cells(row: dict[str, Any], columns: Columns, place: str) -> None:
    for column in (*columns.captions, columns.file, columns.id):
        if isinstance(cell := row.get(column), _NoText):
            raise InputError(
                f'{place}: "{column}" holds {cell.description}. Format the cell as text, and type it again.'
            )


def _header_row(rows: list[list[Any]], fields: Fields) -> tuple[int, int] | None:
    """How well the likeliest row fits, and its index."""
    fits = [fields.header_fit([column_key(cell) for cell in row if cell]) for row in rows[:HEADER_WITHIN]]
    return (max(fits), fits.index(max(fits))) if any(fits) else None


def _sheet_rows(place: str, rows: list[list[Any]], start: int) -> Rows:
    header = distinct_names([str(cell) for cell in rows[start]])
    for number, cells in enumerate(rows[start + 1 :], start + 2):
        if any(str(cell).strip() for cell in cells) and cells != rows[start]:
            yield f"{place}, row {number}", dict(zip_longest(header, cells[: len(header)], fillvalue=""))


def _read_sheets(path: str) -> dict[str, list[list[Any]]]:
    from openpyxl import load_workbook

    with open_file(path) as file, damage_explained(path), warnings.catch_warnings(action="ignore"):
        if sum(member.file_size for member in ZipFile(file).infolist()) > MAX_FILE_MB * 10**6:
            raise InputError(f"{path} unpacks to more than the limit of {MAX_FILE_MB} MB. Split it.")
        # openpyxl gives either the formulas or their results.
        books = [load_workbook(file, read_only=True, data_only=results) for results in (False, True)]
        sheets = {}
        with closing(books[0]), closing(books[1]):
            for typed, shown in zip(books[0].worksheets, books[1].worksheets, strict=True):
                if typed.sheet_state == "visible":
                    typed.reset_dimensions(), shown.reset_dimensions()  # Some programs state wrong ones.
                    sheets[typed.title] = list(map(partial(_values, path), typed.rows, shown.rows))
        return sheets


def _values(path: str, typed: Any, shown: Any) -> list[Any]:
    if len(shown) > MAX_COLUMNS:  # openpyxl fills a row up to its last cell, which may have only a colour.
        if (last := shown[-1]).value is not None:
            raise InputError(
                f'{path}: the sheet "{last.parent.title}" has {last.coordinate}, past the limit of '
                f"{MAX_COLUMNS} columns. Delete it."
            )
        typed, shown = typed[:MAX_COLUMNS], shown[:MAX_COLUMNS]
    values = list(map(_value, typed, shown))
    while values and values[-1] == "":
        values.pop()
    return values


def _value(typed: Any, shown: Any) -> Any:
    value = shown.value
    if value is None:
        is_lost = typed.data_type == "f" and shown.data_type == "n"
        return _NoText(f"the formula {typed.value!s:.40} without its result") if is_lost else ""
    if shown.data_type == "e":
        return _NoText(f"the error {value}")
    if isinstance(value, str):
        from openpyxl.utils.escape import unescape

        return unescape(value)
    if isinstance(value, bool):
        return str(value).upper()
    if shown.is_date or "%" in shown.number_format:
        return _NoText(f"{value}, which Excel took for a date, a time or a percentage")
    digits = len(shown.number_format) if set(shown.number_format) == {"0"} else 0
    return str(int(value) if value == int(value) else value).zfill(digits)
