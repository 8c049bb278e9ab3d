"""Every caption file as plain rows: TextCaps, COCO, VizWiz, Karpathy, MMF's imdb, JSON Lines and tables."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.folders import folder_items, images_in, walk
from lstmr.pipeline.readers.mmf.pickles import read_imdb
from lstmr.pipeline.readers.names import match_names
from lstmr.pipeline.readers.tables import read_table
from lstmr.pipeline.readers.text_files import JSON_LINES, as_id, first_line, read_json

Rows = Iterator[tuple[str, dict[str, Any]]]  # Each with its place in the file.


def read_rows(path: Path, header_fit: Callable[[list[str]], int]) -> Rows:
    suffix = path.suffix.lower()
    if path.is_dir():
        return _folder_rows(str(path))
    if suffix in (".xlsx", ".xls", ".ods", ".parquet", ".zip", ".gz"):
        raise InputError(f"{path}: {suffix} files are not read. Give the captions as CSV or JSON.")
    if suffix == ".npy":
        return _numbered(read_imdb(path), path, "row")
    if suffix in (".json", *JSON_LINES) or first_line(path).startswith(("{", "[{")):
        return _json_rows(read_json(path), path)
    expected = 'a column for the image. Add one, such as "image,caption", or set captions.image_field'
    return ((f"{path}, line {line}", row) for line, row in read_table(path, header_fit, expected))


def _folder_rows(folder: str) -> Rows:
    files = walk(folder)
    for item in folder_items(dict(images_in(folder, files)), {folder: files}):
        yield folder, {"file_name": item.file, "split": item.split, "caption": item.captions}


def _json_rows(value: Any, path: Path) -> Rows:
    if not isinstance(value, dict):
        return _numbered(value, path, "row")
    if "data" in value:
        return _numbered(value["data"], path, "row")
    if "images" in value:
        return _coco(value, path)
    if "annotations" in value:
        return _numbered(value["annotations"], path, "annotation")
    if value.keys() & {"image", "image_id", "file_name"}:  # JSON Lines with one line.
        return _numbered([value], path, "row")
    return ((f'{path}, "{image}"', {"image": image, "caption": text}) for image, text in value.items())


def _numbered(rows: Any, path: Path, noun: str) -> Rows:
    if not isinstance(rows, list):
        raise InputError(f"{path}: expected a list of {noun}s, not {rows!r:.60}.")
    for number, row in enumerate(rows, 1):
        place = f"{path}, {noun} {number}"
        if not isinstance(row, dict):
            raise InputError(f'{place}: expected {{"image_id": ..., "caption": ...}}, not {row!r:.60}.')
        yield place, row


def _coco(value: dict[str, Any], path: Path) -> Rows:
    ids = {}
    for place, image in _numbered(value["images"], path, "image"):
        if "sentences" in image:
            yield place, _karpathy(image, place)
        elif "id" in image:
            image_id = as_id(image["id"], place)
            ids[str(image_id)] = image_id
            yield place, {"caption": None, **image, "image_id": image_id}
        else:
            yield place, image
    annotations = [
        (place, str(as_id(row.get("image_id"), place)), row)
        for place, row in _numbered(value.get("annotations") or [], path, "annotation")
        if not (row.get("is_rejected") or row.get("is_precanned"))  # VizWiz marks spam and stock answers.
    ]
    known = match_names((name for _, name, _ in annotations), ids, path)
    for place, name, row in annotations:
        if ids and name not in known:
            raise InputError(f'{place}: image {name} is not under "images". Add it, or remove its captions.')
        yield place, {**row, "image_id": ids[known[name]]} if ids else row


def _karpathy(image: dict[str, Any], place: str) -> dict[str, Any]:
    try:
        row = {
            "file_name": "/".join(filter(None, [image.get("filepath"), image["filename"]])),
            "split": image.get("split"),
            "caption": [each.get("raw") or " ".join(each["tokens"]) for each in image["sentences"]],
        }
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            f'{place}: Karpathy\'s format needs "filename", and "sentences" with "raw".'
        ) from None
    return {**row, "image_id": image["cocoid"]} if "cocoid" in image else row
