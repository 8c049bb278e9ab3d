"""Training batches, streamed from the shards in an order that depends only on the seed and the epoch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import Dataset

from lstmr.manifests.errors import InputError
from lstmr.model.family import Family
from lstmr.pipeline.prepared.run_inputs import RunInputs
from lstmr.pipeline.records import Item

CACHE_BYTES = 256 << 20  # In each process that reads.

Group = tuple[int, range]  # An image, and which of its captions.


class Step(NamedTuple):
    """One process's part of one update."""

    groups: list[Group]
    seed: int
    idle: bool = False  # The batch has fewer images than there are processes, so this one's does not count.


class TrainingSet(Dataset[Any]):
    """Indexed by Step, it gives whole batches."""

    def __init__(self, family: Family, inputs: RunInputs, items: Sequence[Item]) -> None:
        self.family, self.settings, self.inputs, self.items = family, family.settings, inputs, items
        size = 1 if self.settings.independent_captions else self.settings.batch_size
        counts = (family.count_captions(inputs, item) for item in items)
        self.groups = [
            (image, range(first, min(first + size, count)))
            for image, count in enumerate(counts)
            for first in range(0, count, size)
        ]
        if not self.groups:
            raise InputError("No training caption has a word left after cleaning. Check the caption files.")
        self._cache: dict[int, Any] = {}
        self._cached_bytes = 0

    def plan(self, seed: int, epoch: int, rank: int = 0, world_size: int = 1) -> list[Step]:
        """One pass over the captions, or as many as make `min_epoch_steps` batches."""
        random = np.random.default_rng([seed, epoch])
        batches: list[list[Group]] = []
        while len(batches) < self.settings.min_epoch_steps:
            room = 0
            for index in random.permutation(len(self.groups)):
                group = self.groups[index]
                if len(group[1]) > room:
                    batches.append([])
                    room = self.settings.batch_size
                batches[-1].append(group)
                room -= len(group[1])
        seeds = np.random.default_rng([seed, epoch, rank, 1]).integers(2**62, size=len(batches)).tolist()
        return [
            Step(groups[rank::world_size] or groups[:1], own, idle=rank >= len(groups))
            for groups, own in zip(batches, seeds, strict=True)
        ]

    def __getitem__(self, step: Step) -> Any:
        return self.family.collate([(self._example(image), own) for image, own in step.groups], step.seed)

    def _example(self, image: int) -> Any:
        if image in self._cache:
            return self._cache[image]
        example = self.family.example(self.inputs, self.items[image])
        # Every image is read once per epoch, so keeping the first ones serves as well as any eviction.
        if self._cached_bytes < CACHE_BYTES:
            self._cache[image] = example
            self._cached_bytes += example.nbytes
        return example
