"""Azure's replies, from the REST API or from the Python clients, which spell their keys in snake case."""

import re
from collections.abc import Iterator
from typing import Any

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.ocr_files.formats import JSON_FORMATS, ROW_KEYS, has_keys
from lstmr.pipeline.readers.ocr_files.record import Page, RawWord, polygon_corners, sized_box_corners

KEYS = {"analyzeResult", "readResult", "readResults", "recognitionResults", "createdDateTime", "regions"}


def _camel(key: str) -> str:
    return re.sub(r"_(\w)", lambda found: found[1].upper(), key) if "_" in key else key


def _in_camel_case(value: Any) -> Any:
    if isinstance(value, dict):
        return {_camel(key): _in_camel_case(each) for key, each in value.items() if each is not None}
    return list(map(_in_camel_case, value)) if isinstance(value, list) else value


def _is_reply(value: Any) -> bool:
    keys = set(map(_camel, value)) if isinstance(value, dict) and not has_keys(value, *ROW_KEYS) else set()
    return bool(keys & KEYS) or keys >= {"pages", "modelId"} or keys >= {"lines", "unit", "width"}


def _member(value: Any) -> str:
    """The clients' enums are written like `OperationStatusCodes.succeeded`."""
    return str(value).rpartition(".")[2].lower()


@JSON_FORMATS.register("Azure", _is_reply)
def azure_pages(reply: dict[str, Any], place: str) -> Iterator[Page]:
    reply = _in_camel_case(reply)
    if _member(reply.get("status") or "succeeded") != "succeeded":
        raise InputError(
            f'{place} is from a job whose status was "{reply["status"]}". Save the finished result.'
        )
    if "regions" in reply:  # The older OCR call.
        yield Page(
            None, place, _words({"lines": [line for each in reply["regions"] for line in each["lines"]]})
        )
        return
    if "readResult" in reply:  # Image Analysis 4
        lines = [line for block in reply["readResult"]["blocks"] for line in block["lines"]]
        pages = [{**reply["metadata"], "lines": lines}]
    elif "lines" in reply:  # One page, saved by itself.
        pages = [reply]
    else:
        result = reply.get("analyzeResult", reply)
        pages = result.get("readResults") or result.get("recognitionResults") or result["pages"]
    for page in pages:
        frame = page["width"], page["height"]
        if _member(page.get("unit", "pixel")) == "pixel":
            yield Page(None, place, _words(page), frame)
        else:  # A PDF is measured in inches.
            yield Page(None, place, _words(page, *frame), fractions=True)


def _words(page: dict[str, Any], width: float = 1, height: float = 1) -> Iterator[RawWord]:
    # Document Intelligence lists a page's words; Read lists them by line.
    by_line = ((word, number) for number, line in enumerate(page.get("lines", [])) for word in line["words"])
    for word, number in [(word, None) for word in page.get("words") or ()] or by_line:
        box = word.get("boundingBox") or word.get("polygon") or word.get("boundingPolygon") or []
        if isinstance(box, str):
            box = sized_box_corners(*box.split(","))
        elif box and isinstance(box[0], dict):
            box = [point[axis] for point in box for axis in "xy"]
        points = [(float(x) / width, float(y) / height) for x, y in zip(box[::2], box[1::2], strict=True)]
        confidence = word.get("confidence")
        text = word["text"] if "text" in word else word["content"]
        yield text, None if confidence in ("Low", "High") else confidence, polygon_corners(points), number
