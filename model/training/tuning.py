"""Two process settings that keep a training step on a CPU from stalling."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

# glibc's names and defaults, from mallopt(3).
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
DEFAULT_TRIM_THRESHOLD, DEFAULT_MMAP_MAX = 128 * 1024, 65536


@contextmanager
def tuned_cpu() -> Iterator[None]:
    """Flush denormal floats, and keep freed memory for the next step.

    Adam's moments of rare words decay into denormals, which are slow. And glibc hands every large freed
    tensor back to the kernel, so each step would fault its pages in anew.
    """
    np.finfo(np.float32), np.finfo(np.float64)  # numpy warns if it first works these out while flushing.
    torch.set_flush_denormal(True)
    _set_malloc(trim_threshold=2**31 - 1, mmap_max=0)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        _set_malloc(DEFAULT_TRIM_THRESHOLD, DEFAULT_MMAP_MAX)


def _set_malloc(trim_threshold: int, mmap_max: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, trim_threshold)
        mallopt(M_MMAP_MAX, mmap_max)
