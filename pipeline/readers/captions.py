"""A caption file's images and their captions."""

import math
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lstmr.manifests.errors import InputError
from lstmr.manifests.schema import ALL_SPLITS
from lstmr.pipeline.readers.layouts import read_rows
from lstmr.pipeline.readers.names import SPLIT_NAMES, ids_of_files
from lstmr.pipeline.readers.tables import SENTENCES, column_key
from lstmr.pipeline.readers.text_files import MAX_CAPTION, as_id, as_text
from lstmr.pipeline.records import Item

# Column keys, the likeliest first.
IDS = ("imageid", "imgid", "photoid")
FILES = (
    *("filename", "imagepath", "filepath", "image", "imagefile", "imagefilename", "imagename"),
    *("file", "path", "img", "photo", "picture"),
)
CAPTIONS = (*SENTENCES, "raw", "referencestrs")


class Columns(NamedTuple):
    """Which of a row's own names holds what. None is in no row, so `row.get(None)` is None."""

    id: Any
    file: Any
    captions: list[Any]
    split: Any
    width: Any
    height: Any
    labels: Any


class Row(NamedTuple):
    item: Item  # With an empty id if only the file is named, and the row's own split, if any.
    references: tuple[str, ...]
    selects: bool  # Whether its split comes from a `split` column.


def read_captions(
    path: Path | str, split: str = ALL_SPLITS, field: str | None = None, image_field: str | None = None
) -> list[Item]:
    """The images in the order of their first rows. Depends on nothing but the file and the arguments."""

    @cache
    def columns_of(names: tuple[Any, ...]) -> Columns:
        return _columns(names, field, image_field)

    def header_fit(keys: list[str]) -> int:
        columns = _columns(keys, field, image_field)
        return 1 + bool(columns.captions) + (len(keys) > 1) if columns.id or columns.file else 0

    rows = [
        _read_row(row, columns_of(tuple(row)), place, split, field)
        for place, row in read_rows(Path(path), header_fit)
    ]
    if not rows:
        raise InputError(f"{path} lists no images.")
    return _choose_split(_merge(rows, path), split, any(row.selects for row in rows), path)


def _columns(names: Iterable[Any], field: str | None, image_field: str | None) -> Columns:
    by_key = {column_key(name): name for name in names}

    def first(*keys: str) -> Any:
        return next((by_key[key] for key in keys if key in by_key), None)

    if image_field:
        image_id, file = None, first(column_key(image_field))
    else:
        file = first(*FILES)
        image_id = first(*IDS) if file else first(*IDS, "id")  # Beside a file name, `id` numbers the rows.
    caption = first(column_key(field)) if field else first(*CAPTIONS)
    numbered = [name for key, name in by_key.items() if not field and re.fullmatch(r"caption(str|\d*)", key)]
    return Columns(
        image_id,
        file,
        numbered or ([caption] if caption else []),
        first("split", "setname"),
        first("imagewidth", "width"),
        first("imageheight", "height"),
        first("imageclasses", "labels"),
    )


def _read_row(row: dict[str, Any], columns: Columns, place: str, split: str, field: str | None) -> Row:
    if not (columns.id or columns.file):
        raise InputError(
            f'{place}: no "image_id", "image" or "file_name" (found: {", ".join(map(str, row))}).\n'
            "Set captions.image_field in manifest.yaml to the field that names the image."
        )
    own_split = str(row.get(columns.split) or "").strip().lower()
    unexplained = len(row) > bool(columns.id) + bool(columns.file) + bool(columns.split)
    if not columns.captions and unexplained and "test" not in split + own_split:
        wanted = f'"{field}"' if field else '"caption_str" or "caption"'
        raise InputError(
            f"{place}: no {wanted} (found: {', '.join(map(str, row))}).\n"
            "Set captions.field in manifest.yaml to the field that holds the caption."
        )
    image_id, file = as_id(row[columns.id], place) if columns.id else "", None
    if columns.file and (row[columns.file] or image_id == ""):
        name = as_id(row[columns.file], place)
        file = str(name).replace("\\", "/").removeprefix("./")
        if image_id == "" and isinstance(name, int):
            image_id = name
    labels = row.get(columns.labels)
    item = Item(
        id=image_id,
        split=SPLIT_NAMES.get(column_key(own_split), own_split),
        captions=sum((_texts(row[column], place) for column in columns.captions), ()),
        file=file,
        width=_pixels(row.get(columns.width)),
        height=_pixels(row.get(columns.height)),
        labels=_texts(re.split("[,;|]", labels) if isinstance(labels, str) else labels, place, "class name"),
    )
    references = () if field else _texts(row.get("reference_strs"), place)
    return Row(item, references, column_key(columns.split) == "split")


def _texts(value: Any, place: object, what: str = "caption") -> tuple[str, ...]:
    values = value if isinstance(value, list | tuple | np.ndarray) else [value]
    # pandas writes an empty cell as NaN.
    present = (
        each for each in values if not (each is None or (isinstance(each, float) and math.isnan(each)))
    )
    return tuple(filter(None, (as_text(each, place, what, MAX_CAPTION).strip() for each in present)))


def _pixels(value: Any) -> int | None:
    """Pixels are whole, so 1,024 and 1.024 mean the same. Anything else is an unknown size."""
    found = re.fullmatch(r"([1-9]\d?)[.,\s'](\d{3})|([1-9]\d{0,6})([.,]0+)?", str(value).strip())
    return int(found[3] or found[1] + found[2]) if found else None


def _merge(rows: list[Row], path: Path | str) -> list[Item]:
    ids = ids_of_files(row.item.file for row in rows if row.item.id == "" and row.item.file)
    images: dict[str, list[Row]] = {}
    for row in rows:
        name = str(row.item.id) or ids[row.item.file or ""]
        images.setdefault(name, []).append(row)
    items = []
    for name, same in images.items():
        first = same[0].item
        if len(files := sorted({row.item.file for row in same if row.item.file})) > 1:
            raise InputError(
                f'{path}: "{files[0]}" and "{files[1]}" both have the id {name}. Give each its own.'
            )
        captions = tuple(caption for row in same for caption in row.item.captions)
        captions = max(captions, same[0].references, key=len)  # A file may keep one row of an image's five.
        image = first._replace(id=name if first.id == "" else first.id, captions=captions)
        splits = dict.fromkeys(row.item.split for row in same if row.item.split) or [""]
        items += [image._replace(split=split) for split in splits]
    return items


def _choose_split(items: list[Item], split: str, has_split_column: bool, path: Path | str) -> list[Item]:
    if split == ALL_SPLITS:
        return [item if item.split else item._replace(split="train") for item in items]
    own_splits = sorted({item.split or "train" for item in items})
    if has_split_column and len(own_splits) > 1:
        items = [
            item
            for item in items
            if (item.split or "train") == SPLIT_NAMES.get(column_key(split), split.lower())
        ]
        if not items:
            raise InputError(f'{path} has no split "{split}". It has: {", ".join(own_splits)}.')
    return list({str(item.id): item._replace(split=split) for item in items}.values())
