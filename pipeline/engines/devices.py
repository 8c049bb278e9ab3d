"""Which GPUs can run. PyTorch also lists those that its build has no kernels for."""

import logging
import os
import re
import sys
import warnings
from functools import cache
from pathlib import Path

from lstmr.manifests.errors import InputError, LstmrError, suggest

log = logging.getLogger(__name__)
DEVICES = ("auto", "cpu", "cuda", "mps")  # The last is Apple's GPU.
DRIVER_FILES = ("/dev/nvidiactl", "/proc/driver/nvidia", "/dev/dxg")  # The last is WSL's stand-in.
NO_GPU = "PyTorch finds no CUDA device on this machine"


class GpuLostError(LstmrError):
    pass


def check_gpu_survived() -> None:
    """After some CUDA errors, every later call of the process fails too. That is no image's fault."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        try:
            torch.cuda.synchronize()
        except RuntimeError as error:
            raise GpuLostError(
                f"The GPU has failed: {_first_line(error)}. Start the program again."
            ) from None


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise InputError(f'There is no device "{device}". {suggest(device, DEVICES)}')


def resolve_device(device: str) -> str:
    """Turn "auto" into "cuda" or "cpu" for this process, and check that CUDA can run if it is asked for."""
    check_device(device)
    if device in ("cpu", "mps"):  # The engines have no use for Apple's GPU.
        return "cpu"
    problem = gpu_problem(int(os.environ.get("LOCAL_RANK", 0)))  # torchrun gives each process its own.
    # One process of several must not turn to the CPU, since the others would wait for it on their GPUs.
    if problem and (device == "cuda" or (problem != NO_GPU and int(os.environ.get("WORLD_SIZE", 1)) > 1)):
        raise InputError(f"{problem}. Use --device cpu.")
    if problem and problem != NO_GPU:
        _warn_once(f"{problem}. The CPU is used.")
    return "cpu" if problem else "cuda"


def resolve_torch_device(device: str) -> str:
    """The same for the captioning networks, which may also use Apple's GPU."""
    if device != "mps":
        return resolve_device(device)
    import torch

    if not torch.backends.mps.is_available():
        raise InputError("PyTorch finds no Apple GPU on this machine. Use --device cpu.")
    return device


def usable_gpus() -> list[str]:
    """Each as CUDA_VISIBLE_DEVICES names it."""
    if gpu_problem(0) == NO_GPU:
        return []
    import torch

    visible, usable = os.environ.get("CUDA_VISIBLE_DEVICES"), []
    for index in range(torch.cuda.device_count()):
        if problem := gpu_problem(index):
            _warn_once(f"{problem}. It is left out.")
        else:
            usable.append(visible.split(",")[index].strip() if visible else str(index))
    return usable


@cache
def gpu_problem(index: int) -> str | None:
    """Why this GPU cannot be used; None if it can. It takes no context there, and so no memory."""
    # Importing torch takes seconds, so first look for NVIDIA's driver.
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "" or not any(Path(each).exists() for each in DRIVER_FILES):
        return NO_GPU
    import torch

    with warnings.catch_warnings(record=True) as caught:  # A driver that is too old is only warned of.
        warnings.simplefilter("always")
        if not torch.cuda.is_available():
            return f"CUDA cannot start: {_first_line(caught[0].message)}" if caught else NO_GPU
        if index >= (count := torch.cuda.device_count()):
            return f"This process needs GPU {index}, and the last one here is GPU {count - 1}"
        capability, built_for = torch.cuda.get_device_capability(index), torch.cuda.get_arch_list()
    if torch.version.hip or any(_runs_on(each, capability) for each in built_for):
        return None
    return (
        f"GPU {index} ({torch.cuda.get_device_name(index)}) cannot run PyTorch {torch.__version__}, "
        f"which is built for {' '.join(built_for)}"
    )


def _runs_on(architecture: str, capability: tuple[int, int]) -> bool:
    """Machine code (sm_86) runs on later GPUs of its generation, and PTX (compute_86) on all later ones."""
    major, minor = divmod(int(re.sub(r"\D", "", architecture)), 10)
    return (major, minor) <= capability and (architecture.startswith("compute") or major == capability[0])


def _first_line(error: object) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")


@cache
def _warn_once(message: str) -> None:
    log.warning(message)
