"""Examples joined into tensors. Objects, tokens and steps are packed, so padding costs no matrix products."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lstmr.model.lstm_r.examples import Answers, Example
from lstmr.pipeline.features.vocabulary import START

PACKED = [
    name for name in Example._fields if name not in ("copyable", "spellings", "words", "captions", "names")
]


class FeatureBatch(NamedTuple):
    """B images with T tokens and M objects in all; at most N tokens and R regions in one image."""

    objects: Tensor  # (M, object_dim), and so on as in Example
    labels: Tensor
    label_scores: Tensor
    appearance: Tensor  # (T, appearance_dim), and so on
    fasttext: Tensor
    phoc: Tensor
    boxes: Tensor
    token_features: Tensor
    word_ids: Tensor
    relations: Tensor  # (sum of n * n, relations)
    first_relation: Tensor  # (B,) where each image's begin
    token_counts: Tensor  # (B,)
    grid_index: Tensor  # (T + M,) where each token, then each object, lies in the flattened (B, R) grid
    region_mask: Tensor  # (B, R)
    slots: Tensor  # (B, 1 + N): 0 for <OCRUNK> and padding, else 1 + the token's row
    copyable: Tensor  # (B, N)
    spellings: Tensor  # (B, N)
    first_alike: Tensor  # (B, N) the first token that is spelt alike


class TargetBatch(NamedTuple):
    """Captions, longest first, packed step by step into P positions."""

    active: list[int]  # How many captions each step has.
    width: int  # K, the most captions of one image
    inputs: Tensor  # (P,) the class of the word before
    grid_index: Tensor  # (P,) the caption's place in the flattened (B, K) grid
    anchor: Tensor  # (P,) the token that eq. 7 starts from, or -1
    copied: Tensor  # (P, N) the tokens that the caption has copied so far
    answers: Tensor  # (A, 2) every right answer, as position and class


class Batch(NamedTuple):
    features: FeatureBatch
    targets: TargetBatch


def collate_features(examples: Sequence[Example]) -> FeatureBatch:
    def joined(name: str) -> Tensor:
        # Into torch's memory, which is always aligned alike: the rounding of a product can depend on that.
        parts = [getattr(example, name) for example in examples]
        dtype = getattr(torch, np.result_type(*{part.dtype for part in parts}).name)
        tensor = torch.empty(sum(map(len, parts)), *parts[0].shape[1:], dtype=dtype)
        np.concatenate(parts, out=tensor.numpy())
        return tensor

    tokens = np.array([len(example.phoc) for example in examples])
    regions = tokens + [len(example.objects) for example in examples]
    columns = np.arange(max(regions.max(), 1))
    is_token, is_region = columns < tokens[:, None], columns < regions[:, None]
    token_mask = is_token[:, : max(tokens.max(), 1)]
    slots, spellings, copyable = np.zeros((3, *token_mask.shape), np.int64)
    slots[token_mask] = 1 + np.arange(tokens.sum())
    spellings[token_mask] = joined("spellings").numpy()
    copyable[token_mask] = joined("copyable").numpy()
    return FeatureBatch(
        **{name: joined(name) for name in PACKED},
        first_relation=torch.from_numpy(np.cumsum(tokens**2) - tokens**2),
        token_counts=torch.from_numpy(tokens),
        grid_index=torch.from_numpy(np.r_[np.flatnonzero(is_token), np.flatnonzero(is_region & ~is_token)]),
        region_mask=torch.from_numpy(is_region),
        slots=torch.from_numpy(np.pad(slots, ((0, 0), (1, 0)))),
        spellings=torch.from_numpy(spellings),
        copyable=torch.from_numpy(copyable > 0),
        first_alike=torch.from_numpy((spellings[:, :, None] == spellings[:, None]).argmax(2)),
    )


def collate_targets(
    captions: Sequence[Sequence[Answers]], features: FeatureBatch, words: int, remember: bool
) -> TargetBatch:
    """`captions` has a list for each image. With `remember`, common words do not reset the anchor."""
    width = max(map(len, captions))
    rows = [
        (image * width + rank, caption)
        for image, own in enumerate(captions)
        for rank, caption in enumerate(sorted(own, key=len, reverse=True))
    ]
    rows.sort(key=lambda row: -len(row[1]))
    grid_index, lengths = np.array([(place, len(caption)) for place, caption in rows]).T
    unfinished = np.arange(lengths[0])[:, None] < lengths  # (steps, C)

    inputs = np.full(unfinished.shape, START)
    position = unfinished.cumsum().reshape(unfinished.shape) - 1
    answers = []
    for row, (_, caption) in enumerate(rows):
        inputs[1 : len(caption), row] = [right[0] for right in caption[:-1]]
        answers += [(at, each) for at, right in zip(position[:, row].tolist(), caption) for each in right]  # noqa: B905

    anchor = np.maximum(inputs - words - 1, -1)
    copied = np.logical_or.accumulate(anchor[..., None] == np.arange(features.spellings.shape[1]))
    if remember:
        for step in range(1, len(anchor)):
            anchor[step] = np.where(anchor[step] < 0, anchor[step - 1], anchor[step])
    by_position = (inputs, np.broadcast_to(grid_index, unfinished.shape), anchor, copied)
    arrays = (*(each[unfinished] for each in by_position), np.array(answers))
    return TargetBatch(unfinished.sum(axis=1).tolist(), width, *map(torch.from_numpy, arrays))
