"""A caption file's images and their captions."""

import re
import shlex
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lstmr.manifests.errors import InputError
from lstmr.manifests.schema import ALL_SPLITS
from lstmr.pipeline.readers.caption_files.formats import read_rows
from lstmr.pipeline.readers.columns import Columns, Fields, captions_in, column_key, split_in
from lstmr.pipeline.readers.names import ids_of_files, is_image, loose_name, shared_folders
from lstmr.pipeline.readers.sources.stores import file_name, is_url
from lstmr.pipeline.readers.splits import SPLIT_NAMES, folder_of, splits_of_folders
from lstmr.pipeline.readers.values import MAX_FILE_MB, as_id, as_texts, is_written_list
from lstmr.pipeline.records import Item


@dataclass(slots=True)
class _Rows:
    """What the rows that name an image in the same way say of it."""

    first: Item  # With an empty id if only the file is named.
    references: tuple[str, ...]
    captions: list[tuple[int, str]] = field(default_factory=list)  # With the numbers of their rows.
    splits: tuple[str, ...] = ()


def read_captions(
    path: Path | str,
    split: str = ALL_SPLITS,
    field: str | None = None,
    image_field: str | None = None,
    default_split: str = "train",
) -> list[Item]:
    """The images in the order of their first rows. Depends on nothing but the file and the arguments."""
    fields, has_split_column, characters = Fields(field, image_field), False, 0
    images: dict[tuple[str | int, str | None], _Rows] = {}
    for number, (place, row) in enumerate(read_rows(str(path), fields)):
        columns, own_split = fields.columns(tuple(row)), split_in(row, fields)
        _check_columns(row, fields, place, needs_caption="test" not in split + own_split)
        key = _id_and_file(row, fields, place)
        if key not in images:
            item = Item(
                key[0],
                "",
                (),
                key[1],
                None,
                _pixels(row.get(columns.width)),
                _pixels(row.get(columns.height)),
            )
            labels = _labels(row.get(columns.labels), place)
            images[key] = _Rows(item._replace(labels=labels), as_texts(row.get(columns.references), place))
        image = images[key]
        captions = captions_in(row, fields, place)
        if (characters := characters + sum(map(len, captions))) > MAX_FILE_MB * 10**6:
            raise InputError(f"{path} holds more captions than the limit of {MAX_FILE_MB} MB. Split it.")
        image.captions += [(number, caption) for caption in captions]
        if own_split and own_split not in image.splits:
            image.splits += (own_split,)
        has_split_column = has_split_column or column_key(columns.split) == "split"
    if not images:
        raise InputError(f"{path} lists no images.")
    items = _merge(images.values(), path)
    if split == ALL_SPLITS:
        return _with_splits(items, default_split)
    return _choose_split(items, split, has_split_column, path)


def _check_columns(row: dict[str, Any], fields: Fields, place: str, needs_caption: bool) -> None:
    columns = fields.columns(tuple(row))
    if not (columns.id or columns.file):
        raise InputError(
            f'{place}: no "image_id", "image" or "file_name" (found: {", ".join(map(str, row))}).\n'
            "Set captions.image_field in manifest.yaml to the field that names the image."
        )
    if not columns.file and (column := _other_name(row, columns)):
        raise InputError(
            f'{place}: "{columns.id}" is {row[columns.id]!s:.60}, but "{column}" names the file '
            f"{row[column]:.100}. Say which column names the image: --image-field {shlex.quote(column)}"
        )
    unexplained = len(row) > bool(columns.id) + bool(columns.file) + bool(columns.split)
    if not columns.captions and unexplained and needs_caption:
        wanted = f'"{fields.caption}"' if fields.caption else '"caption_str" or "caption"'
        raise InputError(
            f"{place}: no {wanted} (found: {', '.join(map(str, row))}).\n"
            "Set captions.field in manifest.yaml to the field that holds the caption."
        )


def _other_name(row: dict[str, Any], columns: Columns) -> str | None:
    """An unknown column that names another image file than the id does. Then the id may only count rows."""
    image_id = str(row[columns.id])
    for column, cell in () if is_image(image_id) else row.items():
        if (
            isinstance(cell, str)
            and is_image(name := file_name(cell.strip()))
            and column not in columns.used()
        ):
            is_origin = is_url(cell) and column_key(columns.id) != "id"  # Downloaders name files by the id.
            if not is_origin and loose_name(name.replace("\\", "/")) != loose_name(image_id):
                return column
    return None


def _id_and_file(row: dict[str, Any], fields: Fields, place: str) -> tuple[str | int, str | None]:
    columns = fields.columns(tuple(row))
    image_id = as_id(row[columns.id], place) if columns.id else ""
    if not (columns.file and (row[columns.file] or image_id == "")):
        return image_id, None
    cell = row[columns.file]  # Hugging Face's images are {"bytes": ..., "path": ...}.
    name = as_id(cell.get("path", cell) if isinstance(cell, dict) else cell, place)
    file = str(name).replace("\\", "/").removeprefix("./")
    return name if image_id == "" and isinstance(name, int) else image_id, file


def _labels(cell: Any, place: str) -> tuple[str, ...]:
    is_joined = isinstance(cell, str) and not is_written_list(cell)
    return as_texts(re.split("[,;|]", cell) if is_joined else cell, place, "class name")


def _pixels(value: Any) -> int | None:
    """Pixels are whole, so 1,024 and 1.024 mean the same. Anything else is an unknown size."""
    text = unicodedata.normalize("NFKC", str(value)).strip()
    if re.fullmatch(r"\d(\.\d+)?[eE]\+?0?[0-6]", text):
        return round(float(text)) or None
    found = re.fullmatch(r"([1-9]\d?)[.,\s'](\d{3})|([1-9]\d{0,6})([.,]0+)?", text)
    return int(found[3] or found[1] + found[2]) if found else None


def _merge(groups: Collection[_Rows], path: Path | str) -> list[Item]:
    ids = ids_of_files(each.first.file for each in groups if each.first.id == "" and each.first.file)
    images: dict[str, list[_Rows]] = {}
    for group in groups:
        images.setdefault(str(group.first.id) or ids[group.first.file or ""], []).append(group)
    items = []
    for name, same in images.items():
        first = same[0].first
        if len(files := sorted({each.first.file for each in same if each.first.file})) > 1:
            raise InputError(
                f'{path}: "{files[0]}" and "{files[1]}" both have the id {name}. Give each its own.'
            )
        in_order = sorted((pair for each in same for pair in each.captions), key=lambda pair: pair[0])
        captions = tuple(caption for _, caption in in_order)
        captions = max(captions, same[0].references, key=len)  # A file may keep one row of an image's five.
        image = first._replace(id=name if first.id == "" else first.id, captions=captions)
        splits = dict.fromkeys(split for each in same for split in each.splits) or [""]
        items += [image._replace(split=split) for split in splits]
    return items


def _with_splits(items: list[Item], default: str) -> list[Item]:
    """A row that states no split has that of its file's folder. Folders that all files share say nothing."""
    shared = len(shared_folders([item.file or "" for item in items]))
    files = [(item.file or "")[shared:] for item in items]
    splits = splits_of_folders(files)
    return [
        item if item.split else item._replace(split=splits.get(folder_of(file), default))
        for item, file in zip(items, files, strict=True)
    ]


def _choose_split(items: list[Item], split: str, has_split_column: bool, path: Path | str) -> list[Item]:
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
