"""How good each variant's OCR is, before anything is trained on it."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from lstmr.manifests.errors import InputError
from lstmr.pipeline.prepared.variant import Variant, variant_names
from lstmr.pipeline.readers.ocr_files.icdar import UNREADABLE
from lstmr.pipeline.readers.ocr_files.source import OcrRecord, read_ocr_source
from lstmr.pipeline.readers.text_files import read_lines
from lstmr.pipeline.records import Size, Word
from lstmr.pipeline.text import normalise, split_words
from lstmr.pipeline.work import read_manifest

log = logging.getLogger(__name__)
_UNREADABLE_LINE = re.compile(rf"((?:\s*-?\d+(?:\.\d+)?\s*[,;\t]){{8}})(?:\w+,)?\s*{UNREADABLE}\s*")


def compare_ocr(work: Path, truth: Path | None = None) -> list[dict[str, Any]]:
    """One row per prepared variant. A figure that the data cannot give is None."""
    wanted = read_manifest(work).variants
    variants = [Variant(work, name) for name in wanted if name in variant_names(work)]
    if not variants:
        raise InputError(f"Nothing in {work} is prepared yet. Run: lstmr prepare {work}")
    if unprepared := [name for name in wanted if name not in variant_names(work)]:
        log.warning(f"Left out, as they are not prepared: {', '.join(unprepared)}.")
    ids = dict.fromkeys(str(item.id) for variant in variants for item in variant.items)
    records = read_ocr_source(truth, ids) if truth else {}
    if truth and len(records) < len(ids):
        log.warning(
            f"{truth} covers {len(records)} of {len(ids)} images; precision and recall are over those."
        )
    return [
        {
            "variant": variant.name,
            "ocr": wanted[variant.name].ocr,
            "images": len(variant.items),
            "tokens_per_image": variant.summary["tokens_per_image"],
            "seconds_per_image": variant.ocr_seconds(),
            "copied": variant.summary["copied"] if any(item.captions for item in variant.items) else None,
            **accuracy(
                {
                    str(item.id): (variant.words(item), variant.size(item))
                    for item in variant.items
                    if records
                },
                records,
            ),
        }
        for variant in variants
    ]


def accuracy(
    found: Mapping[str, tuple[list[Word], Size | None]], truth: Mapping[str, OcrRecord]
) -> dict[str, float | None]:
    """Word precision and recall, over the images that both have.

    A token is right if its image has a true word of the same normalised spelling that no other token took.
    Places are not compared, since a caption copies the spelling and some sources have no boxes.
    """
    right = wrong = expected = 0
    for image_id in found.keys() & truth.keys():
        words, size = found[image_id]
        unread = Counter(normalise(word.text) for word in split_words(truth[image_id].words(size)))
        expected += unread.total()
        regions = _unreadable_regions(truth[image_id])
        words = split_words(words)
        # A token on text that the labellers could not read is not wrong, and so is matched last.
        for excused, text in sorted((_lies_on(word, regions), normalise(word.text)) for word in words):
            if unread[text]:
                unread[text] -= 1
                right += 1
            elif not excused:
                wrong += 1
    return {
        "precision": right / (right + wrong) if right + wrong else None,
        "recall": right / expected if expected else None,
    }


def _unreadable_regions(record: OcrRecord) -> list[shapely.Geometry]:
    """The `###` regions of an ICDAR file. They are not words, so the record leaves them out."""
    path = Path(record.place)
    if path.suffix.lower() != ".txt" or not path.is_file():
        return []
    lines = filter(None, map(_UNREADABLE_LINE.fullmatch, read_lines(path)))
    return [_hull(np.array(re.split("[,;\t]", line[1].strip())[:8], float)) for line in lines]


def _lies_on(word: Word, regions: Sequence[shapely.Geometry]) -> bool:
    """As in ICDAR's own scoring: more than half of its box is in one region."""
    if word.quad is None or not regions:
        return False
    box = _hull(np.array(word.quad))
    return bool((shapely.area(shapely.intersection(box, regions)) > box.area / 2).any())


def _hull(corners: np.ndarray) -> shapely.Geometry:
    return shapely.multipoints(corners.reshape(4, 2)).convex_hull
