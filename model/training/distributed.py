"""Data-parallel training under torchrun. Without it there is one process, and nothing here communicates."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from lstmr.manifests.errors import LstmrError
from lstmr.pipeline.engines.registry import resolve_device

T = TypeVar("T")


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def wrap(self, network: nn.Module) -> nn.Module:
        if self.world_size == 1:
            return network
        # A batch may leave parameters unused, such as the objects' when its images have none.
        return nn.parallel.DistributedDataParallel(network, find_unused_parameters=True)

    def sum(self, tensor: Tensor) -> Tensor:
        if self.world_size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def gather(self, value: T) -> list[T]:
        values: list[Any] = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value)
        return values

    def on_main(self, action: Callable[[], T]) -> T:
        """Let the main process act, and give every process its result or its error."""
        outcome: Any = None
        if self.is_main:
            try:
                outcome = action()
            except (LstmrError, OSError) as error:
                outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


@contextmanager
def join_processes(device: str) -> Iterator[ProcessGroup]:
    place = torch.device(resolve_device(device))
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "LOCAL_RANK" not in os.environ:
        yield ProcessGroup(place)
        return
    if place.type == "cuda":
        place = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(place)
    distributed.init_process_group("nccl" if place.type == "cuda" else "gloo")
    try:
        yield ProcessGroup(place, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
