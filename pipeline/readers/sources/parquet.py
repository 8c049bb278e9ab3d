"""Parquet files, whose images may be embedded as on the Hugging Face hub: a column of {bytes, path}."""

from bisect import bisect_right
from collections import Counter, defaultdict
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

from lstmr.manifests.errors import InputError
from lstmr.pipeline.files import hash_bytes
from lstmr.pipeline.readers.columns import FILES, Fields, captions_in, column_key, split_in
from lstmr.pipeline.readers.names import IMAGE_SUFFIXES, without_image_suffix
from lstmr.pipeline.readers.sources import stores
from lstmr.pipeline.readers.sources.archive import ARCHIVES, MEMBER_READ_AHEAD, Archive, Member
from lstmr.pipeline.readers.sources.remote import check_fits
from lstmr.pipeline.readers.splits import split_named
from lstmr.pipeline.readers.values import MAX_FILE_MB, as_id

MAX_BYTES = MAX_FILE_MB * 10**6


@ARCHIVES.register("Parquet", lambda name: name.endswith((".parquet", ".pq")))
class Parquet(Archive):
    def members(self, fields: Fields) -> list[Member]:
        members: dict[str, Member] = {}
        for number, row in enumerate(self.rows(fields) if self.pixels else []):
            member = members.get(name := row["file_name"]) or Member(name, number, (), split_in(row, fields))
            place, id_column = f"{self.location}, row {number + 1}", fields.columns(tuple(row)).id
            try:
                image_id = as_id(row[id_column], place) if id_column else None
                more = captions_in(row, fields, place)
                members[name] = member._replace(captions=member.captions + more, image_id=image_id)
            except InputError as error:
                members[name] = member._replace(problem=str(error))
        return list(members.values())

    def read(self, name: str, offset: int | None) -> bytes | None:
        if (
            offset is None
            or offset >= len(self._labels)
            or name not in (self._labels[offset], self._own_name(offset))
        ):
            offset = self._offsets.get(name)
        if offset is None:
            return None
        if (content := self._content(offset)) is None:
            raise InputError(f"{self.location}, row {offset + 1}: the image has no bytes.")
        check_fits(len(content), f"{self.location}/{name}")
        return content

    def rows(self, fields: Fields) -> list[dict[str, Any]]:
        """With None in the columns that are not used, and an embedded image's name in its place."""
        names = self._file.schema_arrow.names
        embedded = self.pixels and self.pixels.removesuffix(".bytes")
        used = [name for name in fields.columns(tuple(names)).used() if name != embedded]
        rows = [dict.fromkeys(names) | row for row in self._read(used).to_pylist()]
        if embedded:
            split = fields.columns(tuple(names)).split or "set_name"
            for row, name in zip(rows, self._names, strict=True):
                row[embedded] = row["file_name"] = name
                row[split] = row.get(split) or split_named(stores.file_name(self.location))
        return rows

    @cached_property
    def pixels(self) -> str | None:
        """The path of the column that holds the images' bytes, if one does."""
        metadata, found = self._file.metadata, []
        for index, column in enumerate(map(self._file.schema.column, range(metadata.num_columns))):
            name, _, leaf = column.path.partition(".")
            named = column_key(name) in (*FILES, *IMAGE_SUFFIXES, "bytes", "imagebytes", "content")
            is_binary = column.physical_type == "BYTE_ARRAY" and column.logical_type.type == "NONE"
            if is_binary and (leaf == "bytes" or (named and not leaf)):
                chunks = [group.column(index).statistics for group in self._groups]
                if not all(each and each.null_count and not each.num_values for each in chunks):
                    found.append((not named, index, column.path))
        return min(found)[2] if found else None

    @cached_property
    def _file(self) -> Any:
        from pyarrow.parquet import ParquetFile

        # With "mmap", fsspec keeps what it has downloaded in a temporary file, so no row group comes twice.
        source = stores.open_parts(self.location, MEMBER_READ_AHEAD, "mmap")
        metadata = ParquetFile(source).metadata
        groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        # A dictionary stays one, so that its size when expanded can be checked first.
        coded = [
            metadata.schema.column(index).path
            for index in range(metadata.num_columns)
            if metadata.schema.column(index).physical_type == "BYTE_ARRAY"
            and any(group.column(index).has_dictionary_page for group in groups)
        ]
        return ParquetFile(source, metadata=metadata, read_dictionary=coded, pre_buffer=False)

    @cached_property
    def _groups(self) -> list[Any]:
        return [self._file.metadata.row_group(number) for number in range(self._file.num_row_groups)]

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(group.num_rows for group in self._groups)]

    @cached_property
    def _offsets(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self._names)}

    @cached_property
    def _labels(self) -> list[str]:
        """Each row's image is named by its path, its file or id column, or else the row's number."""
        embedded = str(self.pixels).removesuffix(".bytes")
        columns = Fields().columns(tuple(name for name in self._file.schema_arrow.names if name != embedded))
        wanted = [name for name in (f"{embedded}.path", columns.file, columns.id) if name]
        table = self._read(wanted).flatten()
        cells = [table[name].to_pylist() for name in wanted if name in table.column_names]
        labels = []
        for row in range(self._starts[-1]):
            path = next((str(each[row]) for each in cells if each[row] not in (None, "")), "")
            name = path.partition("::")[0].replace("\\", "/").rpartition("/")[2].lstrip(".")
            labels.append(name or f"{self._stem}-{row}")
        return labels

    @cached_property
    def _names(self) -> list[str]:
        """A label that repeats may be one image with a row per caption, or several images."""
        names, counts = list(self._labels), Counter(self._labels)
        by_content: dict[str, dict[str, str]] = defaultdict(dict)
        for row, label in enumerate(self._labels):
            if counts[label] > 1:
                known, content = by_content[label], hash_bytes(self._content(row) or b"")
                names[row] = known.setdefault(content, self._own_name(row) if known else label)
        return names

    def _own_name(self, row: int) -> str:
        return f"{without_image_suffix(self._labels[row])}-{self._stem}-{row}"

    @cached_property
    def _stem(self) -> str:
        return stores.file_name(self.location).rpartition(".")[0]

    def _content(self, row: int) -> bytes | None:
        group = bisect_right(self._starts, row) - 1
        return _images_of(self, group)[row - self._starts[group]].as_py()

    def _read(self, columns: list[str], group: int | None = None) -> Any:
        groups = range(len(self._groups)) if group is None else [group]
        chunks = (
            each.column(index)
            for each in map(self._groups.__getitem__, groups)
            for index in range(each.num_columns)
        )
        prefixes = tuple(f"{name}." for name in columns)
        wanted = [each for each in chunks if f"{each.path_in_schema}.".startswith(prefixes)]
        if sum(max(each.total_uncompressed_size, 8 * each.num_values) for each in wanted) <= MAX_BYTES:
            table = self._file.read_row_groups(groups, columns, use_threads=False)
            if sum(_expanded_size(chunk) for column in table.columns for chunk in column.chunks) <= MAX_BYTES:
                return table
        what = "of text" if group is None else "in a row group"
        way_out = "Split it" if group is None else "Write it with row_group_size=100"
        raise InputError(f"{self.location} has over {MAX_FILE_MB} MB {what}, which is the limit. {way_out}.")


def _expanded_size(array: Any) -> int:
    import pyarrow.compute as pc
    from pyarrow import types

    if types.is_dictionary(array.type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if types.is_struct(array.type):
        return sum(map(_expanded_size, array.flatten()))
    return _expanded_size(array.values) if types.is_nested(array.type) else array.nbytes


@lru_cache(maxsize=2)
def _images_of(file: Parquet, group: int) -> Any:
    """A row group is the least that Parquet can give."""
    return file._read([str(file.pixels)], group).flatten().column(0)
