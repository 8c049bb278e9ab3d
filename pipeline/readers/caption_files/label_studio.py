"""Label Studio's exports: JSON, and the flat JSON-MIN and CSV. A task's `id` only numbers it."""

import re
from collections import defaultdict
from typing import Any
from urllib.parse import unquote

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.caption_files.formats import ROW_LAYOUTS, Rows
from lstmr.pipeline.readers.columns import Fields
from lstmr.pipeline.readers.names import is_image
from lstmr.pipeline.readers.sources.stores import file_name

# An upload gets eight random characters before its name. Local storage is served under the other path.
_SERVED = re.compile(r"(?:\w+://[^/]+)?/data/(?:upload/\d+/(?:[0-9a-f]{8}-)?|local-files/\?d=)(.+)")


def _is_task(row: dict[str, Any]) -> bool:
    if isinstance(row.get("data"), dict):
        return "annotations" in row
    return "annotation_id" in row or any(
        isinstance(each, str) and _SERVED.match(each) for each in row.values()
    )


@ROW_LAYOUTS.register("Label Studio", _is_task)
def task_rows(tasks: Rows, fields: Fields) -> Rows:
    addresses: dict[str, str] = {}
    for place, task in tasks:
        row = _flattened(task, fields, place) if isinstance(task.get("data"), dict) else dict(task)
        address = row.pop(_image_column(row, fields, place))
        name = unquote(served[1]) if (served := _SERVED.fullmatch(address)) else address
        if addresses.setdefault(name, address) != address:
            raise InputError(
                f"{place}: two uploads are named {name} ({addresses[name]} and {address}), so it cannot be "
                "told which photo each is. Delete one task, or rename its file and upload it again."
            )
        is_unlabelled = "data" not in task and not task.get("annotation_id")
        empty = {fields.caption or "caption": None} if is_unlabelled else {}
        yield place, empty | row | {fields.image or "file_name": name}


def _image_column(row: dict[str, Any], fields: Fields, place: str) -> str:
    found = [key for key, each in row.items() if isinstance(each, str) and is_image(file_name(each))]
    if fields.image:
        found = [key for key in found if key == fields.columns(tuple(row)).file]
    if len(found) != 1:
        raise InputError(
            f"{place}: the task has {len(found)} images among {', '.join(row)}. "
            "Say which field names the image with --image-field."
        )
    return found[0]


def _flattened(task: dict[str, Any], fields: Fields, place: str) -> dict[str, Any]:
    """What people wrote in text areas about the whole picture. Predictions and skipped tasks do not count."""
    texts = defaultdict(list)
    try:
        for annotation in task["annotations"]:
            for result in () if annotation.get("was_cancelled") else annotation["result"]:
                if result.get("type") == "textarea" and result["value"].keys().isdisjoint(("x", "points")):
                    texts[result["from_name"]].extend(result["value"]["text"])
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{place} does not follow Label Studio's format ({error!r}).") from None
    if fields.caption:
        return task["data"] | {fields.caption: texts.get(fields.caption, task["data"].get(fields.caption))}
    if len(texts) > 1 and "caption" not in texts:
        raise InputError(f"{place} has the text areas {', '.join(texts)}. Choose one with --field.")
    return task["data"] | {"caption": texts.get("caption") or next(iter(texts.values()), None)}
