"""A prepared variant as Parquet files that Hugging Face's `datasets` opens, and `init` too."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from PIL import Image
from pyarrow.parquet import ParquetWriter

from lstmr.manifests.errors import InputError
from lstmr.pipeline.files import replacing
from lstmr.pipeline.prepared.variant import Variant, mention_failures
from lstmr.pipeline.progress import shown
from lstmr.pipeline.readers.images import open_image, read_image_file
from lstmr.pipeline.records import Item

FILE_IMAGES, GROUP_IMAGES, GROUP_BYTES = 2000, 100, 50_000_000
CARD, MARK = "README.md", "Exported by lstmr."
_QUAD = pa.list_(pa.list_(pa.float32()))
_USUAL_NAMES = {"val": "validation", "all": "train"}  # `datasets` reserves "all".
_PORTABLE = {"JPEG": ".jpg", "PNG": ".png", "WEBP": ".webp"}


def export_parquet(variant: Variant, folder: Path) -> dict[str, Any]:
    """`folder` must be new, empty or an earlier export."""
    is_earlier = (folder / CARD).is_file() and MARK.encode() in (folder / CARD).read_bytes()
    if folder.exists() and not is_earlier and any(folder.iterdir()):
        raise InputError(f"{folder} is neither empty nor an earlier export. Choose another folder.")
    mention_failures(variant.failed)
    splits = defaultdict(list)
    for item in variant.items:
        splits[re.sub(r"\W", "_", item.split)].append(item)
    schema = _schema(all(isinstance(item.id, int) for item in variant.items))
    parts = {
        split: {
            f"{split}-{number:05}-of-{-(-len(items) // FILE_IMAGES):05}.parquet": items[
                start : start + FILE_IMAGES
            ]
            for number, start in enumerate(range(0, len(items), FILE_IMAGES))
        }
        for split, items in splits.items()
    }
    stale = {path.name for path in folder.glob("*-[0-9]*-of-[0-9]*.parquet")}
    with replacing(folder / CARD) as temporary:
        temporary.write_text(_card({split: list(own) for split, own in parts.items()}), encoding="utf-8")
    files = {name: items for own in parts.values() for name, items in own.items()}
    for name, items in files.items():
        with replacing(folder / name) as temporary, ParquetWriter(temporary, schema) as writer:
            for rows in _row_groups(variant, items, schema):
                writer.write_table(pa.Table.from_pylist(rows, schema))
    for name in stale - files.keys():
        (folder / name).unlink()
    return {"images": len(variant.items), "files": [str(folder / name) for name in files]}


def _schema(numbered: bool) -> pa.Schema:
    features = {"info": {"features": {"image": {"_type": "Image"}}}}  # So that `datasets` decodes them.
    return pa.schema(
        {
            "image_id": pa.int64() if numbered else pa.string(),
            "image": pa.struct({"bytes": pa.binary(), "path": pa.string()}),
            "captions": pa.list_(pa.string()),
            "tokens": pa.list_(pa.string()),
            "quads": pa.list_(_QUAD),
            "lines": pa.list_(pa.struct({"text": pa.string(), "block": pa.int32(), "quad": _QUAD})),
            "transcript": pa.string(),
        },
        metadata={"huggingface": json.dumps(features)},
    )


def _card(files: dict[str, list[str]]) -> str:
    names = {
        split: split if _USUAL_NAMES.get(split) in files else _USUAL_NAMES.get(split, split)
        for split in files
    }
    listed = [{"split": names[split], "path": own} for split, own in files.items()]
    return f"---\nconfigs: {json.dumps([{'config_name': 'default', 'data_files': listed}])}\n---\n\n{MARK}\n"


def _row_groups(variant: Variant, items: Sequence[Item], schema: pa.Schema) -> Iterator[list[dict[str, Any]]]:
    """Small ones, since a reader must load a whole group for one image."""
    rows, size = [], 0
    for item in shown(items, "exporting", len(items)):
        tokens, transcript, image = variant.words(item), variant.transcript(item), _image(item)
        rows.append(
            {
                "image_id": str(item.id) if schema.field("image_id").type == pa.string() else item.id,
                "image": image,
                "captions": item.captions,
                "tokens": [word.text for word in tokens],
                "quads": [word.quad for word in tokens],
                "lines": [
                    {"text": line.text, "block": line.block, "quad": line.quad} for line in transcript.lines
                ],
                "transcript": str(transcript),
            }
        )
        size += len(image["bytes"]) if image else 0
        if len(rows) == GROUP_IMAGES or size > GROUP_BYTES or item is items[-1]:
            yield rows
            rows, size = [], 0


def _image(item: Item) -> dict[str, Any] | None:
    """The file itself, unless another program would not see the picture that the quads lie in."""
    if not item.path:
        return None
    content = read_image_file(item.path, item.offset)
    picture = open_image(item.path, item.rotation, item.offset)
    with Image.open(io.BytesIO(content)) as stored:
        suffix = (
            _PORTABLE.get(stored.format or "") if stored.mode in ("RGB", "L") and not item.rotation else None
        )
    if not suffix:
        picture.save(buffer := io.BytesIO(), "PNG")
        content = buffer.getvalue()
    return {"bytes": content, "path": re.sub(r"[/\\:]", "_", str(item.id)) + (suffix or ".png")}
