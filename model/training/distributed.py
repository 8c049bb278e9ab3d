"""Data-parallel training under torchrun. Without it there is one process, and nothing here communicates."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.futures import Future

from lstmr.manifests.errors import LstmrError
from lstmr.pipeline.engines.devices import resolve_torch_device

log = logging.getLogger(__name__)
QUIET_SECONDS = 30  # Of waiting for the other processes, before that is mentioned.
PATIENCE = timedelta(minutes=10)  # NCCL's default. Gloo's is half an hour.
T = TypeVar("T")


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    world_size: int = 1
    exchanges: list[float] = field(default_factory=list)  # When each began that is under way, or has failed.

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def wrap(self, network: nn.Module) -> nn.Module:
        if self.world_size == 1:
            return network
        # A batch may leave parameters unused, such as the objects' when its images have none.
        wrapped = nn.parallel.DistributedDataParallel(network, find_unused_parameters=True)
        wrapped.register_comm_hook(self.exchanges, _average_gradients)
        return wrapped

    def sum(self, tensor: Tensor) -> Tensor:
        self._exchange(distributed.all_reduce, tensor)
        return tensor

    def gather(self, value: T) -> list[T]:
        values: list[Any] = [value] * self.world_size
        self._exchange(distributed.all_gather_object, values, value)
        return values

    def _exchange(self, collective: Callable[..., Any], *arguments: Any) -> None:
        if self.world_size > 1:
            self.exchanges.append(time.monotonic())
            collective(*arguments)
            self.exchanges.pop(0)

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


def _average_gradients(exchanges: list[float], bucket: distributed.GradBucket) -> Future[Tensor]:
    """What DistributedDataParallel does anyway, noted as an exchange."""

    def end(future: Future[Tensor]) -> Tensor:
        average = future.value()
        exchanges.pop(0)
        return average

    exchanges.append(time.monotonic())
    return allreduce_hook(distributed.group.WORLD, bucket).then(end)  # type: ignore[arg-type]


def _mention_waits(group: ProcessGroup, ended: threading.Event) -> None:
    mentioned = None
    while not ended.wait(QUIET_SECONDS / 4):
        for began in group.exchanges[:1]:
            if began != mentioned and (waited := time.monotonic() - began) > QUIET_SECONDS:
                mentioned = began
                log.warning(
                    f"Rank {group.rank} has waited {waited:.0f} s for the other ranks. One is slow or has "
                    f"stopped, or a link is down. It gives up after {PATIENCE.seconds // 60} minutes."
                )


@contextmanager
def join_processes(device: str) -> Iterator[ProcessGroup]:
    place = torch.device(resolve_torch_device(device))
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "LOCAL_RANK" not in os.environ:
        yield ProcessGroup(place)
        return
    if place.type == "cuda":
        place = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(place)
        # Otherwise a wait returns at once, and on a time-out NCCL's watchdog ends the process.
        os.environ.setdefault("TORCH_NCCL_BLOCKING_WAIT", "1")
    distributed.init_process_group("nccl" if place.type == "cuda" else "gloo", timeout=PATIENCE)
    group, ended = (
        ProcessGroup(place, distributed.get_rank(), distributed.get_world_size()),
        threading.Event(),
    )
    threading.Thread(target=_mention_waits, args=(group, ended), daemon=True).start()
    try:
        yield group
    except RuntimeError as error:  # Gloo's errors have no class of their own.
        if not group.exchanges or isinstance(error, torch.OutOfMemoryError):
            raise
        cause = str(error).strip().partition("\n")[0]
        raise LstmrError(
            f"Rank {group.rank} has lost the other ranks: {cause}\nStart them all again with --resume."
        ) from None
    finally:
        ended.set()
        distributed.destroy_process_group()
