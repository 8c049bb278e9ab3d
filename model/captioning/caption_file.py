"""The file of `caption -o`. Rows are only ever appended, so a kill can tear no line but the last."""

import csv
import fcntl
import io
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from lstmr.manifests.errors import InputError, check_format
from lstmr.model.captioning.photos import Photo
from lstmr.model.captioning.results import DECIMALS, Caption, as_row
from lstmr.pipeline.files import fitting_name, naming, write_json
from lstmr.pipeline.readers.caption_files.drafts import COLUMNS, as_cell, from_cell
from lstmr.pipeline.readers.sources.stores import is_url
from lstmr.pipeline.readers.text_files import JSON_LINES

log = logging.getLogger(__name__)
FORMAT = 1  # Of the note.
NOTE = ".lstmr"
SAME_CONFIDENCE = 1e-3
_ANOTHER = "Give -o another file."
Row = tuple[str, str, Any]  # The image, its caption and its confidence.


class JsonLines:
    header, start = "", '{"image": "'

    def line(self, row: dict[str, Any]) -> str:
        return json.dumps(row, ensure_ascii=False, allow_nan=False) + "\n"

    def rows(self, lines: Iterable[str]) -> Iterator[Row]:
        for row in map(json.loads, filter(str.strip, lines)):
            if not (isinstance(row, dict) and isinstance(row.get("image"), str)):
                raise ValueError('it has no "image"')
            yield row["image"], row.get("caption", ""), row.get("confidence")

    def is_whole(self, last: str, first: str) -> bool:
        try:
            return isinstance(json.loads(last.removeprefix("\ufeff")), dict)
        except ValueError:
            return False


class Csv:
    header = start = f"\ufeff{','.join(COLUMNS)}\n"  # Without the mark, Excel does not read UTF-8.

    def line(self, row: dict[str, Any]) -> str:
        cells = as_cell(row["image"]), as_cell(row["caption"]), f"{row['confidence']:.{DECIMALS}f}"
        csv.writer(text := io.StringIO()).writerow(cells)
        return text.getvalue().removesuffix("\r\n") + "\n"

    def rows(self, lines: Iterable[str]) -> Iterator[Row]:
        rows = filter(any, csv.reader(lines, strict=True))
        if next(rows, COLUMNS) != COLUMNS:
            raise ValueError(f"its header is not {','.join(COLUMNS)}")
        for image, caption, confidence, *_ in ([*row, "", ""] for row in rows):
            yield from_cell(image), from_cell(caption), confidence

    def is_whole(self, last: str, first: str) -> bool:
        """Some spreadsheets save 0.9500 as 0.95, and end the file without a line break."""
        number = rf"\d\.\d{{{DECIMALS}}}" if first == self.header else r"\d+(\.\d+)?"
        return bool(re.fullmatch(rf'("([^"]|"")*",|(?!")[^,]*,){{2}}{number}\r?', last))


@contextmanager
def open_caption_file(path: Path) -> Iterator["CaptionFile"]:
    suffix = path.suffix.lower()
    if suffix not in (".csv", *JSON_LINES):
        raise InputError(f"{path}: the name after -o must end in .jsonl or .csv.")
    path.parent.mkdir(parents=True, exist_ok=True)
    is_new = not os.path.lexists(path)
    with path.open("a+b", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # The system frees that of a killed process.
        except BlockingIOError:
            raise InputError(f"Another lstmr is writing to {path}. Wait for it, or stop it.") from None
        try:
            yield CaptionFile(path, file, Csv() if suffix == ".csv" else JsonLines())
            with naming(path):
                os.fsync(file.fileno())
        finally:
            if is_new and not os.fstat(file.fileno()).st_size:
                path.unlink(missing_ok=True)


class CaptionFile:
    """Whose captions it holds is in a hidden note beside it, since a CSV file has no room for that."""

    def __init__(self, path: Path, file: BinaryIO, layout: Csv | JsonLines) -> None:
        """Changes nothing until `begin`."""
        self.path, self._file, self._layout = path, file, layout
        real = path.resolve()
        self._note_path = real.with_name(f".{fitting_name(real.name, len(NOTE) + 1)}{NOTE}")
        self._end, self._line, self._torn, self._unended = 0, 0, b"", False
        rows = self._read_rows()
        self._note = self._read_note() if rows else {}
        # Where the rows' relative paths start: the folder of the first call, unless the file has been moved.
        self._here = self._base = Path.cwd()
        if self._note:
            noted, last = (real.parent / self._note["base"]).resolve(), rows[-1][0]
            self._base = noted if (noted / last).exists() or not Path(last).exists() else self._here
        self._real_folder = cache(os.path.realpath)
        self._held = {self._key(image, self._base) for image, _, _ in rows}
        self._unvouched = {} if self._note else {self._key(row[0], self._base): row for row in rows}

    def _read_rows(self) -> list[Row]:
        try:
            return list(self._layout.rows(self._whole_lines()))
        except (ValueError, csv.Error) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else error
            raise InputError(
                f"{self.path}, line {self._line} is not as `lstmr caption` writes it ({cause}). "
                "Correct it, or give -o another file."
            ) from None

    def _whole_lines(self) -> Iterator[str]:
        first, start = "", self._layout.start.encode()
        with open(self._file.fileno(), "rb", closefd=False) as file:
            file.seek(0)
            for line in file:
                self._line += 1
                if not line.endswith(b"\n"):
                    is_ours = bool(first) or start.startswith(line[: len(start)])
                    if is_ours and not self._layout.is_whole(line.decode(errors="replace"), first):
                        self._torn = line
                        return
                    self._unended = True
                self._end += len(line)
                first = first or line.decode()
                yield line.decode("utf-8-sig")

    def _read_note(self) -> dict[str, Any]:
        try:
            note = json.loads(self._note_path.read_bytes())
            check_format(note["format"], FORMAT, self._note_path)
            return {key: note[key] for key in ("base", "run", "call")}
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return {}

    def _key(self, image: str, base: Path) -> str:
        """One for `photos/a.jpg`, `./photos/a.jpg` and the whole path."""
        if not is_url(image):
            folder, name = os.path.split(image)
            image = f"{self._real_folder(base / folder)}/{name}"
        return _encoded(image).decode()

    def has(self, photo: Photo) -> bool:
        return self._key(photo.name, self._here) in self._held

    @property
    def needs_proof(self) -> bool:
        """Whether it has rows and no note, as after a copy."""
        return bool(self._unvouched)

    def check_proof(self, captions: Sequence[Caption]) -> None:
        """Most of these new captions must be what its rows say. A few may have been corrected."""
        rows = ((each, self._unvouched.get(self._key(str(each.image), self._here))) for each in captions)
        alike = [_agrees(each, row) for each, row in rows if row]
        if 2 * sum(alike) <= len(alike):
            raise InputError(
                f"{self.path} may hold another run's captions: its note {self._note_path.name} is missing, "
                f"and this call does not give its last rows again. {_ANOTHER}"
            )

    def begin(self, run: object, call: str) -> None:
        """`run` is all that decides the captions, and `call` says the same to a person."""
        if self._note and self._note["run"] != run:
            earlier = self._note["call"]
            change = f"{earlier}, which has changed since" if earlier == call else f"{earlier}, not of {call}"
            raise InputError(f"{self.path} holds the captions of another run: {change}. {_ANOTHER}")
        base = os.path.relpath(self._base, self._note_path.parent)
        write_json(self._note_path, {"format": FORMAT, "run": run, "call": call, "base": base})
        if self._torn:
            torn = self._torn.decode(errors="replace")
            log.info(f"The unfinished last line of {self.path} is dropped: {torn:.200}")
            self._file.truncate(self._end)
        self._write("\n" if self._unended else "" if self._end else self._layout.header)

    def add(self, photo: Photo, caption: Caption) -> None:
        name = photo.name
        if self._base != self._here and not (is_url(name) or Path(name).is_absolute()):
            name = os.path.relpath(name, self._base)
        self._write(self._layout.line(as_row(caption) | {"image": name}))
        self._held.add(self._key(photo.name, self._here))

    def _write(self, text: str) -> None:
        data = _encoded(text)
        with naming(self.path):
            while data:
                data = data[self._file.write(data) :]


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # A file's name need not be UTF-8.


def _agrees(caption: Caption, row: Row) -> bool:
    try:
        return row[1] == caption.caption and abs(float(row[2]) - caption.confidence) < SAME_CONFIDENCE
    except (TypeError, ValueError):
        return False
