"""Users' text and JSON files, with errors that name the file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lstmr.manifests.errors import InputError

MAX_FILE_MB = 500
MAX_LINE = 20_000_000  # characters
MAX_CAPTION = 100_000
JSON_LINES = (".jsonl", ".ndjson")


def check_size(path: Path, megabytes: int = MAX_FILE_MB) -> None:
    if path.stat().st_size > megabytes * 10**6:
        raise InputError(f"{path} is larger than the limit of {megabytes:,} MB. Split it into several files.")


@contextmanager
def as_utf8(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_lines(path: Path, longest: int = MAX_LINE) -> Iterator[str]:
    """The lines one by one, each with a plain line feed."""
    with as_utf8(path), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(longest + 1), ""), 1):
            if len(line) > longest:
                raise InputError(f"{path}, line {number}: longer than the limit of {longest:,} characters.")
            yield line


def first_line(path: Path) -> str:
    """The start of the text tells JSON from markup from a table, whatever the file is called."""
    check_size(path)
    with as_utf8(path), path.open(encoding="utf-8-sig") as file:
        return file.read(4096).lstrip().partition("\n")[0]


def parse_json(text: str | bytes, place: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place} is not valid JSON: {error}.") from error


def read_json(path: Path) -> Any:
    """A JSON file's value, or the list of the values in a JSON Lines file."""
    check_size(path)
    if path.suffix.lower() not in JSON_LINES or first_line(path).startswith("["):
        try:
            with as_utf8(path):
                return json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            if getattr(error, "msg", "") != "Extra data":
                raise InputError(f"{path} is not valid JSON: {error}.") from None
    lines = enumerate(read_lines(path), 1)
    return [parse_json(line, f"{path}, line {number}") for number, line in lines if line.strip()]


def as_text(value: object, place: object, what: str, limit: int) -> str:
    """A caption or token as a string that can be stored. Spreadsheets turn some into numbers."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError(f"{place}: a {what} must be text, not {value!r:.60}.")
    text = str(value)
    if len(text) > limit:
        raise InputError(
            f"{place}: a {what} has {len(text):,} characters; the limit is {limit:,}. Shorten it."
        )
    return text if text.isascii() else text.encode(errors="ignore").decode()  # JSON allows half an emoji.


def as_id(value: object, place: object) -> str | int:
    if isinstance(value, float) and value.is_integer():
        return int(value)  # pandas writes 12.0.
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    if isinstance(value, str) and value.strip():
        return value.strip()
    raise InputError(f"{place}: the image is named by {value!r:.60}. Give its id or its file name.")
