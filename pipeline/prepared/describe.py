"""All that is stored for one image, as the plain values that `show --json` prints."""

from typing import Any

from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.records import Item, Regions


def describe(variant: Variant, item: Item) -> dict[str, Any]:
    features = variant.features(item)
    width, height = features.size or (None, None)
    return {
        "image_id": item.id,
        "split": item.split,
        "width": width,
        "height": height,
        "ocr": [
            {**word._asdict(), "phoc": bits.nonzero()[0].tolist()}
            for word, bits in zip(variant.words(item), features.phoc, strict=True)
        ],
        "relations": features.relations.tolist(),
        "objects": _objects(features.objects) if features.objects else [],
        "captions": [
            [{**word._asdict(), "ocr_matches": list(word.ocr_matches)} for word in caption]
            for caption in variant.captions(item)
        ],
    }


def _objects(regions: Regions) -> list[dict[str, Any]]:
    unknown = [None] * len(regions.features)
    scores, boxes = (unknown if each is None else each.tolist() for each in (regions.scores, regions.boxes))
    return [
        {"label": label, "score": score, "box": box}
        for label, score, box in zip(regions.labels or unknown, scores, boxes, strict=True)
    ]
