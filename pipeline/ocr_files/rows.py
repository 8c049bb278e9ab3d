"""Formats with one row an image: Rosetta's JSON, MMF's imdb, and lstmr's JSON Lines."""

from collections.abc import Iterator
from typing import Any

from lstmr.manifests.errors import InputError
from lstmr.pipeline.ocr_files.record import OcrRecord, RawWord, box_corners, make_record


def read_row(row: dict[str, Any], place: str) -> OcrRecord:
    if "words" in row:
        return make_record(map(_own_word, row["words"] or []), place, (row.get("width"), row.get("height")))
    if "ocr_tokens" not in row and "ocr_info" not in row:
        raise InputError(
            f'{place}: no "words", "ocr_tokens" or "ocr_info" (found: {", ".join(map(str, row))}).'
        )
    frame = row.get("image_width"), row.get("image_height")
    return make_record(_rosetta_words(row, place), place, frame, fractions=True)


def _own_word(word: Any) -> RawWord:
    if isinstance(word, str):
        return word, None, None
    corners = box_corners(*word["box"]) if word.get("box") else None
    if quad := word.get("quad"):
        corners = tuple(value for point in quad for value in (point if isinstance(point, list) else [point]))
    return word["text"], word.get("confidence"), corners


def _rosetta_words(row: dict[str, Any], place: str) -> Iterator[RawWord]:
    infos, tokens, boxes = (row.get(key) for key in ("ocr_info", "ocr_tokens", "ocr_normalized_boxes"))
    if isinstance(tokens, str):
        raise InputError(f'{place}: "ocr_tokens" must be a list of words, not one string.')
    if infos is None or len(infos) == 0:
        tokens = [] if tokens is None else tokens
        boxes = [] if boxes is None else boxes
        for index, token in enumerate(tokens):
            yield token, None, box_corners(*boxes[index]) if index < len(boxes) else None
        return
    if tokens is None:
        tokens = [info["word"] for info in infos]
    if len(tokens) != len(infos):
        raise InputError(
            f'{place}: {len(tokens)} "ocr_tokens" but {len(infos)} "ocr_info". They must pair up.'
        )
    for token, info in zip(tokens, infos, strict=True):
        yield token, info.get("confidence"), info.get("quad") or _rosetta_box(info.get("bounding_box"))


def _rosetta_box(box: dict[str, Any] | None) -> tuple[float, ...] | None:
    """Rosetta's rotation, yaw, roll and pitch have no published unit or pivot. MMF leaves them out too."""
    if not box:
        return None
    x, y = (box["topLeftX"], box["topLeftY"]) if "topLeftX" in box else (box["top_left_x"], box["top_left_y"])
    return box_corners(x, y, float(x) + float(box["width"]), float(y) + float(box["height"]))
