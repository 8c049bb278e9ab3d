"""The file of `caption -o`. People correct it, even during a run, so no byte of it is ever removed."""

import csv
import io
import json
import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from lstmr.manifests.errors import InputError
from lstmr.model.captioning.photos import Photo
from lstmr.model.captioning.results import DECIMALS, Caption, as_row
from lstmr.model.journal import FORMAT, Journal, beside
from lstmr.pipeline.files import naming
from lstmr.pipeline.readers.caption_files.delimited import NO_HEADER
from lstmr.pipeline.readers.caption_files.drafts import COLUMNS, Draft, as_cell, read_drafts
from lstmr.pipeline.readers.columns import Fields, column_key
from lstmr.pipeline.readers.sources.stores import is_url
from lstmr.pipeline.readers.tables import read_header
from lstmr.pipeline.readers.text_files import JSON_LINES

HEADER = f"\ufeff{','.join(COLUMNS)}\n".encode()  # Without the mark, Excel does not read UTF-8.
LONGEST_CELL = 32_000  # Excel's limit.
LAST_ROWS = 50  # One of so many may be the row that was cut off.
SAME_CONFIDENCE = 0.01
_ANOTHER = "Give -o another file."


class _Picture(NamedTuple):
    stamp: str
    digest: str
    draft: str | None  # The caption that lstmr wrote.


@contextmanager
def open_caption_file(path: Path) -> Iterator["CaptionFile"]:
    if path.suffix.lower() not in (".csv", *JSON_LINES):
        raise InputError(f"{path}: the name after -o must end in .jsonl or .csv.")
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(beside(path, ".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another lstmr is writing to {path}. Wait for it, or stop it.") from None
    try:
        yield CaptionFile(path)
    finally:
        Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()


class CaptionFile:
    def __init__(self, path: Path) -> None:
        self.path, self._journal, self._is_csv = path, Journal(path), path.suffix.lower() == ".csv"
        self._real_folder, self._here = cache(os.path.realpath), Path.cwd()
        self._columns, self._delimiter = COLUMNS, ","
        self._base = self._journal.base
        self._complete_last_row()
        self._read()
        if not self._rows:
            self._journal.header, self._base = {}, self._here
        self._pictures = {
            self._key(each["image"], self._base): _Picture(
                each["stamp"], each["digest"], each.get("row", {}).get("caption")
            )
            for each in self._journal.entries()
        }
        self._added: set[str] = set()

    def _state(self) -> tuple[int, ...]:
        status = self.path.stat() if self.path.exists() else None
        return (status.st_ino, status.st_size, status.st_mtime_ns) if status and status.st_size else ()

    def _read(self) -> None:
        self._seen = self._state()
        self._read_header()
        drafts = read_drafts(str(self.path)) if self._seen else ()
        self._rows: dict[str, Draft] = {
            self._key(each.image, self._base): each._replace(row={}) for each in drafts
        }

    def _read_header(self) -> None:
        if self._is_csv and self._state():
            self._columns, self._delimiter = read_header(self.path, Fields().header_fit, NO_HEADER)

    def _complete_last_row(self) -> None:
        """A full disk or a power cut can leave the start of a row, of which the journal has the rest."""
        if not (self._journal.header and self._state()):
            return
        content = self.path.read_bytes()
        if self._is_csv and HEADER.startswith(content):
            return self._append(HEADER[len(content) :])
        if not content.startswith(HEADER):  # Reading it would stumble on half a letter.
            self._read_header()
        rows = {each["image"]: each["row"] for each in self._journal.entries() if "row" in each}
        for line in map(self._line, deque(rows.values(), LAST_ROWS)):
            tail = (b"\n" + content[-len(line) :])[-len(line) :]
            start = next(
                (at + 1 for at in range(len(tail)) if (b"\n" + line).startswith(tail[at:])), len(tail)
            )
            if start < len(tail) and line not in content:
                return self._append(line[len(tail) - start :])

    def _key(self, image: str, base: Path) -> str:
        """One for `photos/a.jpg`, `./photos/a.jpg` and the whole path."""
        if not is_url(image):
            folder, name = os.path.split(image)
            image = f"{self._real_folder(base / folder)}/{name}"
        return _encoded(image).decode()

    def _own_key(self, photo: Photo) -> str:
        """If the file and the photos were moved apart, a row still has the photo's name and digest."""
        key, as_written = self._key(photo.name, self._here), self._key(photo.name, self._base)
        is_moved = key not in self._rows and as_written in self._rows and as_written in self._pictures
        return as_written if is_moved and self._is_picture(photo, as_written) else key

    def _is_picture(self, photo: Photo, key: str) -> bool:
        known = self._pictures.get(key)
        return known is None or known.stamp == photo.stamp() or known.digest == photo.digest()

    def has(self, photo: Photo) -> bool:
        return self._own_key(photo) in self._rows

    def has_another_picture(self, photo: Photo) -> bool:
        """Whether its name has a row that was written for other pixels."""
        return (key := self._own_key(photo)) in self._rows and not self._is_picture(photo, key)

    def caption_of(self, photo: Photo) -> str:
        return self._rows[self._own_key(photo)].caption

    def draft_of(self, photo: Photo) -> str | None:
        known = self._pictures.get(self._own_key(photo))
        return known and known.draft

    @property
    def needs_proof(self) -> bool:
        """Whether it has rows and no journal, as after a copy."""
        return bool(self._rows and not self._journal.header)

    def check_proof(self, captions: Sequence[tuple[Photo, Caption]]) -> None:
        """Most of these new captions must be what its rows say, or else have their confidence."""
        alike = []
        for photo, new in captions:
            row = self._rows[self._own_key(photo)]
            alike.append(
                row.caption == new.caption or abs((row.confidence or -1) - new.confidence) < SAME_CONFIDENCE
            )
        if 2 * sum(alike) <= len(alike):
            raise InputError(
                f"{self.path} may hold the captions of another run or other photos: "
                f"{self._journal.path.name} is missing, and this call does not give its last rows again. "
                + _ANOTHER
            )

    def begin(self, run: object, call: str, photos: Sequence[Photo]) -> None:
        """`run` is all that decides the captions, and `call` says the same to a person."""
        header = self._journal.header
        is_current = header.get("format") == FORMAT  # An earlier release knew a run by another hash.
        if header and (header["run"] != run if is_current else header["call"] != call):
            earlier = header["call"]
            change = f"{earlier}, which has changed since" if earlier == call else f"{earlier}, not of {call}"
            raise InputError(f"{self.path} holds the captions of another run: {change}. {_ANOTHER}")
        if not is_current:
            self._journal.start(run, call, self._base)
        for photo in photos:
            if (key := self._own_key(photo)) in self._rows and key not in self._pictures:
                self._note(
                    key, {"image": self._rows[key].image, "stamp": photo.stamp(), "digest": photo.digest()}
                )

    def _note(self, key: str, entry: dict[str, Any]) -> None:
        self._journal.add(entry)
        self._pictures[key] = _Picture(entry["stamp"], entry["digest"], entry.get("row", {}).get("caption"))

    def add(self, photo: Photo, caption: Caption) -> None:
        self.restore_lost_rows()
        name, key = photo.name, self._key(photo.name, self._here)
        if self._base != self._here and not (is_url(name) or Path(name).is_absolute()):
            name = os.path.relpath(name, self._base)
        row = as_row(caption) | {"image": name}
        picture = {"image": name, "stamp": photo.stamp(), "digest": caption._digest}
        self._note(key, picture | {"row": row, "text": caption._text.to_json()})
        self._added.add(key)
        if key not in self._rows:
            self._write_row(key, row)

    def restore_lost_rows(self) -> None:
        """A spreadsheet saves the rows that it opened, and so drops those that this call has added since."""
        if self._state() == self._seen:
            return
        while self._state() != self._seen:  # Until the saving has ended.
            self._seen = self._state()
            time.sleep(0.5)
        self._read()
        lost = self._added - self._rows.keys()
        rows = {
            key: each["row"]
            for each in self._journal.entries()
            if "row" in each and (key := self._key(each["image"], self._base)) in lost
        }
        for key, row in rows.items():
            self._write_row(key, row)

    def _write_row(self, key: str, row: dict[str, Any]) -> None:
        start = HEADER if self._is_csv else b""
        if self._state():
            with self.path.open("rb") as file:
                file.seek(-1, os.SEEK_END)
                start = b"" if file.read() == b"\n" else b"\n"
        elif self._is_csv:
            self._columns, self._delimiter = COLUMNS, ","
        self._append(start + self._line(row))
        self._rows[key] = Draft(row["image"], row["caption"], row["confidence"], {})

    def _line(self, row: dict[str, Any]) -> bytes:
        if not self._is_csv:
            return _encoded(json.dumps(row, ensure_ascii=False, allow_nan=False) + "\n")
        own = Fields().columns(tuple(self._columns))
        cells = {own.file or own.id: as_cell(row["image"]), "confidence": f"{row['confidence']:.{DECIMALS}f}"}
        cells["transcript"] = as_cell(
            row["transcript"][:LONGEST_CELL] + "…" * (len(row["transcript"]) > LONGEST_CELL)
        )
        written = []
        for name in self._columns:
            # The caption is always in quotes, so that a row cut off inside it cannot pass for a whole one.
            is_caption = name in own.captions[:1]
            cell = as_cell(row["caption"]) if is_caption else cells.get(name, cells.get(column_key(name), ""))
            quoting: Any = csv.QUOTE_ALL if is_caption else csv.QUOTE_MINIMAL
            csv.writer(text := io.StringIO(), delimiter=self._delimiter, quoting=quoting).writerow([cell])
            written.append(text.getvalue().removesuffix("\r\n") if cell else "")
        return _encoded(self._delimiter.join(written) + "\n")

    def _append(self, content: bytes) -> None:
        """By its name each time, since saving may have put another file in its place."""
        before = self._state()
        with naming(self.path), self.path.open("ab") as file:
            file.write(content)
        after = self._state()
        if after[1] == len(content) + (before[1] if before else 0):  # Or somebody else has written too.
            self._seen = after


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # A file's name need not be UTF-8.
