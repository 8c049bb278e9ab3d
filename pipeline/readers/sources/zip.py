"""Zip files."""

from functools import cached_property, partial
from zipfile import ZipFile, ZipInfo

from lstmr.pipeline.readers.columns import Fields
from lstmr.pipeline.readers.sources import stores
from lstmr.pipeline.readers.sources.archive import (
    ARCHIVES,
    MEMBER_READ_AHEAD,
    Archive,
    Entry,
    Member,
    plain_name,
    with_sidecars,
)
from lstmr.pipeline.readers.sources.remote import check_fits


@ARCHIVES.register("zip", lambda name: name.endswith(".zip"))
class Zip(Archive):
    def members(self, fields: Fields) -> list[Member]:
        entries = (
            Entry(plain_name(info.filename), None, info.file_size, partial(self._content, info))
            for info in self._zip.infolist()
            if not info.is_dir()
        )
        return with_sidecars(entries, self.location, fields)

    def read(self, name: str, offset: int | None) -> bytes | None:
        if (info := self._index.get(name)) is None:
            return None
        check_fits(info.file_size, f"{self.location}/{name}")
        return self._content(info)

    @cached_property
    def _zip(self) -> ZipFile:
        # macOS writes UTF-8 names without the flag that says so.
        return ZipFile(stores.open_parts(self.location, MEMBER_READ_AHEAD), metadata_encoding="utf-8")

    @cached_property
    def _index(self) -> dict[str, ZipInfo]:
        return {plain_name(info.filename): info for info in self._zip.infolist() if not info.is_dir()}

    def _content(self, info: ZipInfo) -> bytes:
        with self._zip.open(info) as file:
            return file.read(info.file_size)  # Never more than the size that was checked.
