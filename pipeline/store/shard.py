"""One HDF5 file of ragged records. It is written once, and its name holds its checksum."""

import hashlib
import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from lstmr.manifests.errors import check_format
from lstmr.pipeline.files import hash_bytes, replacing

FORMAT = 1
SHARD_SIZE = 256
SHARD, PART = "shard", "part"

Record = dict[str, np.ndarray]  # Records of one stage differ only in the length of each array's first axis.


class Entry(NamedTuple):
    key: str  # The digests of the record's inputs, joined by ":".
    record: Record
    seconds: float = 0.0


class _Field(NamedTuple):
    position: int  # Of the first byte in the file.
    dtype: np.dtype
    row_shape: tuple[int, ...]
    row_bytes: int
    offsets: np.ndarray


def record_digest(record: Record) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(record.items()):
        digest.update(f"{name}{array.size};".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()[:32]


def write_shard(folder: Path, entries: Sequence[Entry], kind: str = SHARD) -> Path:
    # Built in memory, because HDF5 does not recover from a full disk and a plain write does.
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs["format"] = FORMAT
        file["key"] = np.array([entry.key for entry in entries], dtype="S")
        file["digest"] = np.array([record_digest(entry.record) for entry in entries], dtype="S")
        file["seconds"] = np.array([entry.seconds for entry in entries], dtype=np.float32)
        for name in entries[0].record:
            arrays = [entry.record[name] for entry in entries]
            # An empty array need not know its width.
            file[f"values/{name}"] = np.concatenate([array for array in arrays if len(array)] or arrays[:1])
            file[f"offsets/{name}"] = np.cumsum([0, *map(len, arrays)])
    data = buffer.getvalue()
    path = folder / f"{kind}-{hash_bytes(data)}.h5"
    with replacing(path) as temporary:
        temporary.write_bytes(data)
    return path


class Shard:
    """Reads records. It keeps no handle open, so it can be forked, and held by the thousand."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __reduce__(self) -> tuple[type["Shard"], tuple[Path]]:
        return Shard, (self.path,)

    @contextmanager
    def _open(self) -> Iterator[h5py.File]:
        # Through a file object HDF5 takes no lock, and does not clash with a user's own handle.
        with self.path.open("rb") as raw, h5py.File(raw, "r") as file:
            check_format(int(file.attrs["format"]), FORMAT, self.path)
            yield file

    def contents(self) -> tuple[list[str], list[str]]:
        """The key and the content digest of each record."""
        with self._open() as file:
            keys, digests = (list(map(bytes.decode, file[name][()].tolist())) for name in ("key", "digest"))
        return keys, digests

    @cached_property
    def seconds(self) -> np.ndarray:
        with self._open() as file:
            return file["seconds"][()]

    @cached_property
    def _fields(self) -> dict[str, _Field]:
        with self._open() as file:
            return {
                name: _Field(
                    values.id.get_offset() or 0,
                    values.dtype,
                    values.shape[1:],
                    values.dtype.itemsize * int(np.prod(values.shape[1:])),
                    file[f"offsets/{name}"][()],
                )
                for name, values in file["values"].items()
            }

    def width(self, name: str) -> int:
        """The length of a row of a two-dimensional field; 0 if it has no rows."""
        field = self._fields[name]
        return field.row_shape[0] if field.offsets[-1] else 0

    def length(self, name: str, index: int) -> int:
        offsets = self._fields[name].offsets
        return int(offsets[index + 1] - offsets[index])

    def read(self, index: int) -> Record:
        # The arrays are contiguous, and a plain read of them is ten times quicker than h5py's slicing.
        record = {}
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            for name, field in self._fields.items():
                start, end = field.offsets[index : index + 2].tolist()
                array = record[name] = np.empty((end - start, *field.row_shape), field.dtype)
                if array.size:
                    wanted = field.position + start * field.row_bytes
                    if os.preadv(descriptor, [array.data], wanted) != array.nbytes:
                        raise OSError(f"{self.path} is cut short. `lstmr prepare` repairs it.")
        finally:
            os.close(descriptor)
        return record


class Location(NamedTuple):
    shard: Shard
    position: int
    digest: str

    def read(self) -> Record:
        return self.shard.read(self.position)
