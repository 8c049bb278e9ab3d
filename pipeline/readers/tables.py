"""CSV and TSV files as spreadsheets save them."""

import csv
from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.text_files import read_lines

DELIMITERS = ",\t;|"
HEADER_WITHIN = 50  # lines
MAX_LINE = 10**6
SENTENCES = ("captionstr", "caption", "captions", "text", "sentence", "sentences", "description", "comment")


@lru_cache(maxsize=1024)
def column_key(name: object) -> str:
    """`Image ID`, `image_id` and `imageId` are one column."""
    return "".join(filter(str.isalnum, str(name).casefold()))


def read_table(
    path: Path, fit: Callable[[list[str]], int], expected: str
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that is not empty, with its line number.

    The header is the line, and the delimiter the one, for whose column keys `fit` is highest and above 0.
    """
    lines = read_lines(path, MAX_LINE)
    top = list(islice(lines, HEADER_WITHIN))
    start, delimiter = _find_header(top, fit, f"{path}: no header row with {expected}")
    gap = " " * (f"{delimiter} " in top[start])
    # Many programs write TSV without quoting, and a caption may well start with a quote.
    quoting: Any = csv.QUOTE_NONE if delimiter == "\t" and not _is_quoted_tsv(path) else csv.QUOTE_MINIMAL
    reader = csv.reader(
        chain(top[start:], lines),
        delimiter=delimiter,
        strict=True,
        skipinitialspace=bool(gap),
        quoting=quoting,
    )
    line = start + 1
    try:
        names = _trimmed(next(reader))
        header = [name.strip() if names.index(name) == i else f"{name} {i}" for i, name in enumerate(names)]
        line += 1
        for cells in reader:
            if _trimmed(cells) and cells != names:
                # Cells past the header's end come from a sentence that was typed without quotes.
                if len(cells) > len(header) and column_key(header[-1]) not in SENTENCES:
                    raise csv.Error(f"{len(cells)} cells under a header of {len(header)}")
                row = dict(zip_longest(header[:-1], cells[: len(header) - 1], fillvalue=""))
                yield line, {**row, header[-1]: (delimiter + gap).join(cells[len(header) - 1 :])}
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {error}. Put quotes around a cell that holds {delimiter!r} or a quote, "
            'and double the quotes inside it: """Stop"" on a sign".'
        ) from None


def _is_quoted_tsv(path: Path) -> bool:
    try:
        deque(csv.reader(read_lines(path, MAX_LINE), delimiter="\t", strict=True), maxlen=0)
    except csv.Error:
        return False
    return True


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _find_header(lines: list[str], fit: Callable[[list[str]], int], complaint: str) -> tuple[int, str]:
    fits = {
        (number, delimiter): fit([column_key(cell) for cell in line[:10_000].split(delimiter)])
        for number, line in enumerate(lines)
        for delimiter in DELIMITERS
    }
    if not any(fits.values()):
        first = next((line.strip() for line in lines if line.strip()), "")
        raise InputError(f"{complaint} (the first line is {first!r:.100}).")
    return max(fits, key=fits.__getitem__)
