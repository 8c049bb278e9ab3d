"""The same few pictures in every kind of source."""

import io
import json
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

CAPTIONS = {"b": "A café", "a": "One\nsentence", "c é#1": "Three"}


def picture(name):
    """A PNG that no other name has."""
    Image.effect_mandelbrot((40 + ord(name[0]), 30), (-2, -1, 1, 1), 50).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def samples(captions=CAPTIONS):
    """As img2dataset writes them."""
    return {
        f"{name}.{suffix}": content
        for name, caption in captions.items()
        for suffix, content in (
            ("png", picture(name)),
            ("json", json.dumps({"caption": caption, "url": "unused", "alt": name}).encode()),
            ("txt", caption.encode()),
        )
    }


def pack(path, members):
    """Writes a tar, zip or Parquet file, or else a folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if ".tar" in path.suffixes:
        with tarfile.open(path, "w" if path.suffix == ".tar" else f"w:{path.suffix[1:]}") as tar:
            for name, content in members.items():
                header = tarfile.TarInfo(name)
                if isinstance(content, str):
                    header.type, header.linkname, content = tarfile.SYMTYPE, content, b""
                header.size, header.mtime = len(content), 0.5
                tar.addfile(header, io.BytesIO(content))
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
    elif path.suffix == ".parquet":
        rows = [
            {"image": {"bytes": content, "path": name}, "text": members.get(f"{name[:-4]}.txt", b"").decode()}
            for name, content in members.items()
            if name.endswith(".png")
        ]
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=2)
    else:
        for name, content in members.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
    return path
