"""PaddleOCR's label files, and the results of its versions 2 and 3."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.ocr_files.formats import JSON_FORMATS, TEXT_FORMATS, has_keys
from lstmr.pipeline.readers.ocr_files.record import Page, RawWord, is_polygon, polygon_corners
from lstmr.pipeline.readers.text_files import numbered_lines
from lstmr.pipeline.readers.values import parse_json

# What PaddleOCR's own training passes over, and PPOCRLabel's marks for a box that is not read yet.
IGNORED = ("###", "*", "TEMPORARY", "待识别")
_LINE = re.compile(r"([^\t\n]+)\t *(.*)")
_FIRST_LINE = re.compile(r"(?![{<]|\[\W)[^\t\n]+\t *\[")


@TEXT_FORMATS.register("PaddleOCR's Label.txt", lambda head, _: _FIRST_LINE.match(head))
def label_pages(path: Path) -> Iterator[Page]:
    for place, line in numbered_lines(path):
        if not (found := _LINE.fullmatch(line)):
            raise InputError(f"{place}: expected an image's name, a tab and a JSON list, not {line!r:.100}.")
        yield Page(found[1], place, _labels(found[2], place), names_are_ids=True)


def _labels(labels: str, place: str) -> Iterator[RawWord]:
    for label in parse_json(labels, place):
        if label["transcription"] not in IGNORED:
            yield label["transcription"], label.get("score"), polygon_corners(label["points"])


def _is_lines(value: Any) -> bool:
    """[[polygon, [text, score]], …]"""
    match value:
        case [[polygon, [str(), _]], *_]:
            return is_polygon(polygon)
    return False


def _is_version_2(value: Any) -> bool:
    """From 2.6 on, the lines come in a list of pages, where a page without text is None."""
    return (
        value in (None, [None], [[]])
        or _is_lines(value)
        or (isinstance(value, list) and any(map(_is_lines, value[:1])))
    )


@JSON_FORMATS.register("PaddleOCR 2", _is_version_2)
def version_2_pages(result: Any, place: str) -> Iterator[Page]:
    for lines in [result] if result is None or _is_lines(result) else result:
        yield Page(None, place, ((text, score, polygon_corners(box)) for box, (text, score) in lines or []))


@JSON_FORMATS.register("PaddleOCR 3", lambda value: has_keys(value, "rec_texts", "overall_ocr_res"))
def version_3_pages(result: dict[str, Any], place: str) -> Iterator[Page]:
    before = result.get("doc_preprocessor_res") or {}
    is_moved = before.get("angle", -1) > 0 or (before.get("model_settings") or {}).get("use_doc_unwarping")
    warning = (
        "PaddleOCR turned or unwarped the picture, so its boxes do not lie on the image and are left out. "
        "Run it with use_doc_orientation_classify=False and use_doc_unwarping=False"
    )
    words = _version_3_words(result.get("overall_ocr_res", result), with_boxes=not is_moved)
    yield Page(result.get("input_path"), place, words, warning=warning if is_moved else "")


def _version_3_words(result: dict[str, Any], with_boxes: bool) -> Iterator[RawWord]:
    texts = result["rec_texts"]
    # dt_polys also has the lines that scored too low, so it serves only if there were none.
    boxes = result.get("rec_polys") or (result["dt_polys"] if texts else [])
    scores = result.get("rec_scores") or [None] * len(texts)
    if not len(texts) == len(scores) == len(boxes):
        raise ValueError(f"{len(texts)} rec_texts, {len(scores)} rec_scores and {len(boxes)} rec_polys")
    for text, score, box in zip(texts, scores, boxes, strict=True):
        yield text, score, polygon_corners(box) if with_boxes else None
