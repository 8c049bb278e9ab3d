"""What a kind of archive must offer. Nothing is ever unpacked to disk."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.columns import Fields
from lstmr.pipeline.readers.names import is_image
from lstmr.pipeline.readers.registry import Formats
from lstmr.pipeline.readers.sources import sidecars

SCAN_READ_AHEAD, MEMBER_READ_AHEAD = 2**22, 2**12  # bytes


class Member(NamedTuple):
    """An image in an archive, or a metadata file. Every field survives JSON."""

    name: str
    offset: int | None = None  # Lets `read` go straight to it.
    captions: tuple[str, ...] = ()
    split: str = ""  # If the archive states one.
    problem: str = ""  # Why its captions cannot be read. That matters only if they are used.
    image_id: str | int | None = None  # If the archive states one.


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
    except UnicodeDecodeError:
        raise InputError(
            f"{location} has file names that are not UTF-8. Unpack it, and give the folder."
        ) from None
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
    """The images, each with the captions of the files that share its name, as in a WebDataset."""
    members = []
    contents: dict[str, bytes | None] = {}
    for name, offset, size, read in entries:
        if is_image(name) or sidecars.is_metadata(name):
            members.append(Member(name, offset))
        elif key := sidecars.sidecar_key(f"{location}/{name}"):
            contents[key] = read() if size <= sidecars.MAX_SIDECAR_BYTES else None
    for index, member in enumerate(members):
        places = sidecars.sidecars_of(f"{location}/{member.name}", contents)
        try:
            members[index] = member._replace(captions=sidecars.read_sidecars(places, contents.get, fields))
        except InputError as error:
            members[index] = member._replace(problem=str(error))
    return members


@ARCHIVES.register("", lambda name: name.endswith((".7z", ".rar", ".tar.zst", ".tzst", ".tar.lz4")))
def unreadable(location: str) -> Archive:
    """So that a folder's shards of such a kind are not passed over."""
    raise InputError(f"{location} is packed in a way that is not read. Unpack it, or pack it as tar or zip.")
