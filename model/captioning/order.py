"""Which photos share a batch, and the order in which their captions come out."""

import math
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from lstmr.model.captioning.batches import BATCH

SMALLEST = 2
T = TypeVar("T")


def split(numbers: Sequence[int], workers: int) -> list[Sequence[int]]:
    """Batches shrink towards the end, so that the workers finish together. With none, they stay whole."""
    batches, start = [], 0
    while left := len(numbers[start : start + BATCH * (workers + 2)]):
        size = min(BATCH, max(SMALLEST, math.ceil(left / (max(workers, 2) + 1)))) if workers else BATCH
        batches.append(numbers[start : start + size])
        start += size
    return batches


def plan(count: int, done: Collection[int], workers: int) -> list[Sequence[int]]:
    """The batches that hold what is not done.

    The last bits of a sum, and so now and then a word, depend on what else is in a batch. So these are the
    batches of a call that was never stopped, and the one that was cut off is done again as a whole.
    """
    last, whole, scattered = max(done, default=-1), [], []
    for batch in split(range(count), workers):
        lacking = [number for number in batch if number not in done]
        if len(lacking) == len(batch) or (lacking and last in batch):
            whole.append(batch)
        else:
            scattered += lacking
    return sorted(whole + split(scattered, workers), key=min)


def in_order(results: Iterable[tuple[int, T]], numbers: Iterable[int], patience: float) -> Iterator[T]:
    """In the order of `numbers`, but for one that keeps more than `patience` others waiting."""
    expected, waiting, passed = deque(numbers), {}, set()
    for number, result in results:
        if number in passed:
            yield result
            continue
        waiting[number] = result
        while expected and (expected[0] in waiting or len(waiting) > patience):
            if (first := expected.popleft()) in waiting:
                yield waiting.pop(first)
            else:
                passed.add(first)
