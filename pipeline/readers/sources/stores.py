"""Plain files and folders, on this machine or in any store that fsspec knows.

Locations are strings, as there may be millions. Local ones go straight to the system, which spares fsspec's
import and keeps the change time in their stamps.
"""

import errno
import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, unquote

from lstmr.manifests.errors import InputError

MAX_IN_MEMORY_MB = 200  # A remote file, or a member of an archive.
ORIGIN = re.compile(r"[a-zA-Z][\w+.-]+://[^/]*")
_RANGE = re.compile(r"\{(\d{1,6})\.\.(\d{1,6})\}")
# What the stores call a file's version.
_VERSION_KEYS = {"size", "etag", "mtime", "modify", "lastmodified", "updated", "created", "blobid"}


def is_url(location: object) -> bool:
    return bool(ORIGIN.match(str(location)))


def is_web(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def absolute(base: Path, name: str) -> str:
    # A link keeps its name: in Hugging Face's cache, metadata.jsonl leads to a file without a suffix.
    return name if is_url(name) else str((base / Path(name).expanduser()).absolute())


def expand(location: str) -> list[str]:
    """WebDataset's way to name many shards: `{00000..00042}.tar`."""
    if not (found := _RANGE.search(location)) or os.path.lexists(location):
        return [location]
    numbers = range(int(found[1]), int(found[2]) + 1)
    return [location.replace(found[0], str(number).zfill(len(found[1])), 1) for number in numbers]


def file_name(location: str) -> str:
    name = (location.partition("?")[0] if is_web(location) else location).rstrip("/").rpartition("/")[2]
    return unquote(name) if is_web(location) else name


def join(folder: str, name: str) -> str:
    """`name` may come from a data file, so under a URL it stays under that URL."""
    if not is_url(folder):
        return str(Path(folder, name))
    inside = "/".join(part for part in name.split("/") if part not in ("", ".", ".."))
    return f"{folder.rstrip('/')}/{quote(inside) if is_web(folder) else inside}"


@contextmanager
def _store(url: str) -> Iterator[Any]:
    """The file system of a URL. Each store has errors of its own, which leave here as OSError."""
    from fsspec.core import url_to_fs

    try:  # By the origin alone: fsspec would follow a `::` in a file's name to a second URL.
        store = url_to_fs(ORIGIN.findall(url)[0])[0]
    except Exception as error:
        raise InputError(f"{url} cannot be opened: {error}") from None
    try:
        yield store
    except InputError:
        raise
    except Exception as error:
        cause = error.__cause__ or error  # fsspec reports a refused connection as a missing file.
        if isinstance(cause, FileNotFoundError) or getattr(cause, "status", None) == 404:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url) from None
        code = errno.EACCES if getattr(cause, "status", None) == 403 else errno.EIO
        raise OSError(code, str(cause) or type(cause).__name__, url) from None


def stamp(location: str) -> str:
    """Changes whenever the file does. Raises OSError if there is no such file."""
    if not is_url(location):
        status = os.stat(location)  # noqa: PTH116 (a Path for each image would triple the time)
        if not stat.S_ISDIR(status.st_mode):
            return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    else:
        with _store(location) as store:
            facts = {re.sub("[-_]", "", key).lower(): value for key, value in store.info(location).items()}
        if facts["type"] != "directory":
            return ":".join(str(facts[key]) for key in sorted(facts.keys() & _VERSION_KEYS))
    raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), location)


def is_folder(location: str) -> bool:
    if not is_url(location):
        return Path(location).is_dir()
    if is_web(location):  # There, a folder is a page like any other.
        return location.endswith("/")
    with _store(location) as store:
        return store.isdir(location)


def check_fits(size: int | None, location: str) -> None:
    if size and size > MAX_IN_MEMORY_MB * 10**6:
        raise InputError(
            f"{location} is larger than the limit of {MAX_IN_MEMORY_MB} MB for a file in an archive or at "
            "a URL. Give it as a local file."
        )


def open_whole(location: str) -> BinaryIO:
    """For a file that is read from end to end."""
    if not is_url(location):
        return Path(location).open("rb")
    whole = io.BytesIO()
    with _store(location) as store, store.open(location, block_size=0 if is_web(location) else None) as file:
        check_fits(file.size, location)
        while part := file.read(2**20):
            check_fits(whole.tell() + len(part), location)
            whole.write(part)
    whole.seek(0)
    return whole


def open_parts(location: str, read_ahead: int) -> BinaryIO:
    """For an archive, of which only some parts are read."""
    if not is_url(location):
        return Path(location).open("rb")
    with _store(location) as store:
        file = store.open(location, block_size=read_ahead, cache_type="readahead")
        with suppress(ValueError):  # This is how fsspec says that a server ignores range requests.
            file.seek(1)
            file.read(1)
            file.seek(0)
            return file
    try:
        return open_whole(location)
    except InputError as error:
        raise InputError(f"{error} Or use a server that answers range requests.") from None


def is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX")) or name in ("Thumbs.db", "desktop.ini")


def walk(folder: str, skip: str = "") -> list[str]:
    """The relative paths of all files but the hidden ones and those under `skip`, sorted."""
    if is_url(folder):
        with _store(folder) as store:
            store.invalidate_cache()
            return sorted(set(_walk_store(store, folder.rstrip("/"), "")))
    seen = {os.path.realpath(skip)} - {os.path.realpath(folder)} if skip else set()
    return sorted(_walk_disk(folder, "", seen))


def _walk_disk(directory: str, prefix: str, seen: set[str]) -> Iterator[str]:
    if (real := os.path.realpath(directory)) in seen:  # Links can lead in a circle.
        return
    with os.scandir(directory) as entries:
        for entry in entries:
            if is_hidden(entry.name):
                continue
            if entry.is_dir():
                yield from _walk_disk(entry.path, f"{prefix}{entry.name}/", seen | {real})
            else:
                yield prefix + entry.name


def _walk_store(store: Any, root: str, prefix: str) -> Iterator[str]:
    folder = f"{join(root, prefix).rstrip('/')}/"
    for entry in store.ls(folder, detail=True):
        path = entry["name"].rstrip("/")
        name = path.rpartition("/")[2]
        if is_web(root):  # An index page also links to its parents, and to itself in other orders.
            name = unquote(path.removeprefix(folder).removeprefix("./"))
            if "/" in name or "?" in path:
                continue
        if not name or is_hidden(name):
            continue
        if entry["type"] == "directory":
            yield from _walk_store(store, root, f"{prefix}{name}/")
        else:
            yield prefix + name
