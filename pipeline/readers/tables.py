"""CSV and TSV files as spreadsheets save them."""

import csv
import logging
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.columns import SENTENCES, column_key
from lstmr.pipeline.readers.text_files import Location, read_lines
from lstmr.pipeline.readers.values import FENCE

log = logging.getLogger(__name__)

DELIMITERS = ",\t;|"
HEADER_WITHIN = 50  # lines
MAX_LINE = 10**6
_RULE = re.compile(r"\s*\|?(\s*:?-{2,}:?\s*\|)+\s*(:?-{2,}:?\s*)?")  # Under the header of a Markdown table.

Fit = Callable[[list[str]], int]


class TableRow(NamedTuple):
    line: int
    cells: dict[str, str]
    written: list[str]  # The lines that it was read from.
    delimiter: str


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
    # Many programs write TSV without quoting, and a caption may well start with a quote.
    is_quoted = delimiter != "\t" or (quoted_tsv and _is_quoted_tsv(path))
    quoting: Any = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    written: list[str] = []
    reader = csv.reader(
        _noting(body, written), delimiter=delimiter, strict=True, skipinitialspace=bool(gap), quoting=quoting
    )
    line = start + 1
    try:
        names = _trimmed(next(reader))
        header = distinct_names(names)
        line += len(written)
        written.clear()
        for cells in reader:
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
                yield TableRow(line, row, written.copy(), delimiter)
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


def quoting_advice(delimiter: str) -> str:
    return (
        f"Put quotes around a cell that holds {delimiter!r} or a quote, "
        'and double the quotes inside it: """Stop"" on a sign".'
    )


def distinct_names(names: Sequence[str]) -> list[str]:
    return [name.strip() if names.index(name) == i else f"{name} {i}" for i, name in enumerate(names)]


def _noting(lines: Iterable[str], notes: list[str]) -> Iterator[str]:
    for line in lines:
        notes.append(line)
        yield line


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


def _is_quoted_tsv(path: Location) -> bool:
    try:
        deque(csv.reader(read_lines(path, MAX_LINE), delimiter="\t", strict=True), maxlen=0)
    except csv.Error:
        return False
    return True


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
