"""What a kind of archive must offer. Nothing is ever unpacked to disk."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.columns import MAX_SIDECAR_MB, Fields, caption_lines, captions_in
from lstmr.pipeline.readers.names import is_image, without_image_suffix
from lstmr.pipeline.readers.registry import Formats
from lstmr.pipeline.readers.values import parse_json

SCAN_READ_AHEAD, MEMBER_READ_AHEAD = 2**22, 2**12  # bytes


class Member(NamedTuple):
    """An image in an archive. Every field survives JSON."""

    name: str
    offset: int | None = None  # Lets `read` go straight to it.
    captions: tuple[str, ...] = ()
    split: str = ""  # If the archive states one.
    problem: str = ""  # Why its captions cannot be read. That matters only if they are used.


class Archive(ABC):
    def __init__(self, location: str) -> None:
        self.location = location

    @abstractmethod
    def members(self, fields: Fields) -> list[Member]: ...

    @abstractmethod
    def read(self, name: str, offset: int | None) -> bytes | None:
        """None if there is no such member. `offset` may be out of date."""


# Known by the end of the file's name, in lower case.
ARCHIVES: Formats[Callable[[str], Archive]] = Formats(__package__)


@contextmanager
def damage_explained(location: str) -> Iterator[None]:
    """Each archive library, compression and store has errors of its own."""
    try:
        yield
    except (InputError, FileNotFoundError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"{location} cannot be read: {cause}. Is the file complete?") from None


def plain_name(name: str) -> str:
    return "/".join(part for part in name.replace("\\", "/").split("/") if part not in ("", "."))


class Entry(NamedTuple):
    name: str
    offset: int | None
    size: int
    read: Callable[[], bytes]  # Cheap while this entry is the current one.


def with_sidecars(entries: Iterable[Entry], location: str, fields: Fields) -> list[Member]:
    """The images, with the captions of the .txt or .json that shares their name, as in a WebDataset."""
    images = []
    texts: dict[str, bytes | None] = {}
    records: dict[str, bytes | None] = {}
    for name, offset, size, read in entries:
        stem, _, suffix = name.rpartition(".")
        if is_image(name):
            images.append(Member(name, offset))
        elif suffix.lower() in ("txt", "json"):
            sidecars = texts if suffix.lower() == "txt" else records
            sidecars[stem] = read() if size <= MAX_SIDECAR_MB * 10**6 else None
    for index, image in enumerate(images):
        stem = without_image_suffix(image.name)
        text, record = (each.get(image.name, each.get(stem, b"")) for each in (texts, records))
        try:
            captions = _captions(text, record or b"", f"{location}/{stem}", fields)
            images[index] = image._replace(captions=captions)
        except InputError as error:
            images[index] = image._replace(problem=str(error))
    return images


def _captions(text: bytes | None, record: bytes, stem: str, fields: Fields) -> tuple[str, ...]:
    lines = caption_lines(text, f"{stem}.txt")
    if not record or (len(lines) == 1 and not fields.caption):
        return lines
    row = parse_json(record, f"{stem}.json")
    stated = captions_in(row, fields, f"{stem}.json") if isinstance(row, dict) else ()
    # img2dataset writes one caption into both files, and it may hold a line break.
    is_one = " ".join(stated).split() == " ".join(lines).split()
    return stated if fields.caption or not lines or is_one else lines
