"""CSV and TSV files as spreadsheets save them."""

import csv
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.columns import SENTENCES, column_key
from lstmr.pipeline.readers.text_files import Location, read_lines
from lstmr.pipeline.readers.values import FENCE

log = logging.getLogger(__name__)

DELIMITERS = ",\t;|"
HEADER_WITHIN = 50  # lines
MAX_LINE = 10**6
_RULE = re.compile(r"\s*\|?(\s*:?-{2,}:?\s*\|)+\s*(:?-{2,}:?\s*)?")  # Under the header of a Markdown table.
_OPENS_WITH_QUOTATION = re.compile(r'(?<![^\t])"(?:[^"\t]|"")*+"[^\t\n]+')  # A cell such as: "Stop" sign

Fit = Callable[[list[str]], int]


class TableRow(NamedTuple):
    line: int
    cells: dict[str, str]
    written: list[str]  # The lines that it was read from.
    delimiter: str
    length: int  # How many cells it was written with.


def read_table(path: Location, fit: Fit, expected: str, quoted_tsv: bool = True) -> Iterator[TableRow]:
    """Each row that is not empty.

    The header is the line, and the delimiter the one, for whose column keys `fit` is highest and above 0.
    """
    lines = read_lines(path, MAX_LINE)
    top = list(islice(lines, HEADER_WITHIN))
    start, delimiter = _find_header(top, fit, f"{path}: no header row with {expected}")
    gap = " " * (f"{delimiter} " in top[start])
    body: Iterable[str] = chain(top[start:], lines)
    if sum(bool(FENCE.fullmatch(line)) for line in top[:start]) % 2:
        body = _inside_fences(body, path, start + 1)
    written: list[str] = []
    reader = csv.reader(
        _recorded(body, written, is_tsv=delimiter == "\t" and quoted_tsv),
        delimiter=delimiter,
        strict=True,
        skipinitialspace=bool(gap),
        quoting=csv.QUOTE_MINIMAL if quoted_tsv or delimiter != "\t" else csv.QUOTE_NONE,
    )
    line = start + 1
    try:
        names = _trimmed(next(reader))
        header = distinct_names(names)
        line += len(written)
        written.clear()
        for cells in reader:
            length = len(cells)
            if (
                _trimmed(cells)
                and cells != names
                and not any(each.fullmatch(written[0]) for each in (FENCE, _RULE))
            ):
                # Cells past the header's end come from a sentence that was typed without quotes.
                if len(cells) > len(header) and column_key(header[-1]) not in SENTENCES:
                    raise csv.Error(f"{len(cells)} cells under a header of {len(header)}")
                row = dict(zip_longest(header[:-1], cells[: len(header) - 1], fillvalue=""))
                row[header[-1]] = (delimiter + gap).join(cells[len(header) - 1 :])
                yield TableRow(line, row, written.copy(), delimiter, length)
            line += len(written)
            written.clear()
    except csv.Error as error:
        cause = str(error)
        if cause.startswith("field larger") and len(written) == 1:
            raise InputError(
                f"{path}, line {line}: a cell is longer than the limit of {csv.field_size_limit():,} "
                "characters. Shorten it."
            ) from None
        if len(written) > 1:
            last = line + len(written) - 1
            cause = f"a quote opens here and runs over {written[1].strip()!r:.60} to line {last} ({cause})"
        elif cause == "unexpected end of data":
            cause = "a quote opens here and is not closed"
        raise InputError(f"{path}, line {line}: {cause}. {quoting_advice(delimiter)}") from None


def read_header(path: Location, fit: Fit, expected: str) -> tuple[list[str], str]:
    """The names of its columns, and its delimiter."""
    top = list(islice(read_lines(path, MAX_LINE), HEADER_WITHIN))
    start, delimiter = _find_header(top, fit, f"{path}: no header row with {expected}")
    return distinct_names(_trimmed(next(csv.reader(top[start:], delimiter=delimiter)))), delimiter


def quoting_advice(delimiter: str) -> str:
    return (
        f"Put quotes around a cell that holds {delimiter!r} or a quote, "
        'and double the quotes inside it: """Stop"" on a sign".'
    )


def distinct_names(names: Sequence[str]) -> list[str]:
    first = {name: at for at, name in reversed(list(enumerate(names)))}
    return [name.strip() if first[name] == at else f"{name} {at}" for at, name in enumerate(names)]


def _recorded(lines: Iterable[str], row: list[str], is_tsv: bool) -> Iterator[str]:
    """Adds each line to `row`. TSV is often written without quoting, so a quotation may open a cell."""
    for line in lines:
        row.append(line)
        yield _OPENS_WITH_QUOTATION.sub(_quoted, line) if is_tsv and len(row) == 1 else line


def _quoted(cell: re.Match[str]) -> str:
    return '"' + cell[0].replace('"', '""') + '"'


def _inside_fences(lines: Iterable[str], path: Location, first: int) -> Iterator[str]:
    """Blanks what stands outside Markdown's code blocks, so that lines keep their numbers."""
    inside, outside = True, []
    for number, line in enumerate(lines, first):
        if is_fence := bool(FENCE.fullmatch(line)):
            inside = not inside
        elif not inside and line.strip():
            outside.append(number)
        yield line if inside and not is_fence else "\n"
    if outside:
        log.warning(f"{path}, line {outside[0]}: the text outside the code fences is left out.")


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _find_header(lines: list[str], fit: Fit, complaint: str) -> tuple[int, str]:
    fits = {
        (number, delimiter): fit([column_key(cell) for cell in line[:10_000].split(delimiter)])
        for number, line in enumerate(lines)
        for delimiter in DELIMITERS
    }
    if not any(fits.values()):
        first = next((line.strip() for line in lines if line.strip()), "")
        raise InputError(f"{complaint} (the first line is {first!r:.100}).")
    return max(fits, key=fits.__getitem__)
