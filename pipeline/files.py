"""Writing files so that a kill leaves the old one or the new one, and hashing them."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TEMPORARY = ".tmp"


def temporary_path(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f".{uuid.uuid4().hex}{TEMPORARY}"


def publish(temporary: Path, path: Path) -> None:
    """Give a finished file its name. The bytes reach the disk first, and then the name does."""
    _sync(temporary)
    temporary.replace(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to; it becomes `path` if the block succeeds."""
    temporary = temporary_path(path.parent)
    try:
        yield temporary
        publish(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, value: object, indent: int | None = None) -> None:
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(value, indent=indent) + "\n", encoding="utf-8")


def hash_file(path: Path | str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def hash_bytes(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def hash_value(value: object) -> str:
    """The hash of anything that JSON can hold."""
    return hash_bytes(json.dumps(value, sort_keys=True).encode())
