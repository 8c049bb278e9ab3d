"""Compiled loops on torch's own threads.

Those spin for a while after each operation, so the threads of a second pool would fight them for the cores.
"""

import ctypes
from collections.abc import Callable

import torch

# What `#pragma omp parallel` compiles to. Torch's builds for Linux have it.
_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def can_share() -> bool:
    return _parallel is not None


def share_out(task: Callable[[int], object], count: int) -> None:
    """`for number in range(count): task(number)`, where each thread takes the next number when it is free."""
    numbers, errors = iter(range(count)), []

    def work(_: object = None) -> None:
        try:
            for number in numbers:
                task(number)
        except BaseException as error:  # ctypes would swallow it, and Ctrl-C too.
            errors.append(error)

    if _parallel and min(count, torch.get_num_threads()) > 1:
        _parallel(_Callback(work), None, torch.get_num_threads(), 0)
    work()  # Whatever is left.
    if errors:
        raise errors[0]
