"""Data-parallel training under torchrun. Without it there is one rank, and nothing here communicates."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from lstmr.manifests.errors import LstmrError
from lstmr.pipeline.engines.registry import resolve_device

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def first(self) -> bool:
        return self.rank == 0

    def share(self, things: list[T]) -> list[T]:
        return things[self.rank :: self.count]

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over all ranks."""
        if self.count > 1:
            for request in [distributed.all_reduce(tensor, async_op=True) for tensor in tensors]:
                request.wait()

    def gather(self, value: T) -> list[T]:
        values: list[Any] = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def on_first(self, action: Callable[[], T]) -> T:
        """Let the first rank act, and give every rank its result or its error."""
        outcome: Any = None
        if self.first:
            try:
                outcome = action()
            except (LstmrError, OSError) as error:
                outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


@contextmanager
def join_ranks(device: str) -> Iterator[Ranks]:
    place = torch.device(resolve_device(device))
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "LOCAL_RANK" not in os.environ:
        yield Ranks(place)
        return
    if place.type == "cuda":
        place = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(place)
    distributed.init_process_group("nccl" if place.type == "cuda" else "gloo")
    try:
        yield Ranks(place, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
