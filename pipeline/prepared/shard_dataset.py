"""A prepared variant as a PyTorch data set, for people with their own model."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from lstmr.pipeline.prepared.variant import Variant


class ShardDataset(Dataset[dict[str, Any]]):
    """One dict per image, read from the shards on demand. What the variant lacks has no key."""

    def __init__(self, work: str | PathLike[str], split: str = "train", *, variant: str = "default") -> None:
        self._variant = Variant(Path(work), variant)
        self._items = self._variant.split(split)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> dict[str, Any]:
        item = self._items[index]
        features, boxes = self._variant.features(item), self._variant.layout.boxes
        arrays = {
            "confidence": features.confidences,
            "quads": features.quads if boxes else None,
            "relations": features.relations if boxes else None,
            "phoc": features.phoc,
            "fasttext": features.fasttext,
            "ocr_appearance": features.appearance,
            "objects": features.objects.features if features.objects else None,
            "object_boxes": features.objects.boxes if features.objects else None,
        }
        return {
            "image_id": item.id,
            "size": features.size,
            "tokens": features.texts,
            "references": list(item.captions),
            "captions": [[word._asdict() for word in caption] for caption in self._variant.captions(item)],
            **{
                name: torch.from_numpy(each.astype(np.float32))
                for name, each in arrays.items()
                if each is not None
            },
        }


def collate(samples: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Pad the tensors with zeros, and add `token_mask` and `object_mask`. The other values become lists."""
    batch: dict[str, Any] = {}
    for name in dict.fromkeys(name for sample in samples for name in sample):
        values = [sample.get(name) for sample in samples]
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        if not tensors:
            batch[name] = values
            continue
        batch[name] = torch.zeros(len(values), *map(max, zip(*(each.shape for each in tensors), strict=True)))
        for padded, value in zip(batch[name], values, strict=True):
            if value is not None:
                padded[tuple(map(slice, value.shape))] = value
    for mask, name in (("token_mask", "phoc"), ("object_mask", "objects")):
        if name in batch:
            counts = torch.tensor([len(sample[name]) for sample in samples])
            batch[mask] = torch.arange(batch[name].shape[1]) < counts[:, None]
    return batch
