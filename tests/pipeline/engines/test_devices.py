"""Which GPU and which precision are chosen. PyTorch's answers about the GPUs are played by the tests."""

import warnings

import pytest
import torch

from lstmr.manifests.errors import InputError
from lstmr.pipeline.engines import devices
from lstmr.pipeline.engines.devices import resolve_device, usable_gpus
from lstmr.pipeline.engines.precision import default_precision, runnable, to_numpy
from lstmr.pipeline.execution.isolation import failing_alone


@pytest.fixture
def gpus(monkeypatch):
    """The names of this machine's GPUs. A K80 has no kernels, and only an A100 has bfloat16."""
    names, capabilities = [], {"K80": (3, 7), "V100": (7, 0), "T4": (7, 5), "A100": (8, 0)}
    monkeypatch.setattr(devices, "DRIVER_FILES", [__file__])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for name, answer in {
        "is_available": lambda: bool(names),
        "device_count": lambda: len(names),
        "get_device_name": names.__getitem__,
        "get_device_capability": lambda index: capabilities[names[index]],
        "get_arch_list": lambda: ["sm_75", "sm_80"],
        "is_bf16_supported": lambda including_emulation=True: including_emulation or names[0] == "A100",
    }.items():
        monkeypatch.setattr(torch.cuda, name, answer)
    remembering = devices.gpu_problem, devices._warn_once, runnable
    for each in remembering:
        each.cache_clear()
    yield names
    for each in remembering:
        each.cache_clear()


def test_cuda_is_never_swapped_for_the_cpu(gpus, said):
    assert (resolve_device("auto"), usable_gpus(), said) == ("cpu", [], [])
    with pytest.raises(InputError, match="finds no CUDA device"):
        resolve_device("cuda")


@pytest.mark.parametrize("name", ["K80", "V100"])
def test_a_gpu_without_kernels_is_passed_over_with_the_reason(gpus, said, name):
    gpus.append(name)
    assert resolve_device("auto") == resolve_device("auto") == "cpu"
    (warning,) = said
    assert all(part in warning for part in (name, "sm_75 sm_80", "The CPU is used"))
    with pytest.raises(InputError, match="cannot run PyTorch"):
        resolve_device("cuda")


def test_a_driver_that_is_too_old_is_named(gpus, said, monkeypatch):
    monkeypatch.setattr(
        torch.cuda, "is_available", lambda: bool(warnings.warn("driver too old", stacklevel=1))
    )
    assert resolve_device("auto") == "cpu"
    assert "driver too old" in said[0]


def test_gpus_keep_the_names_that_a_job_scheduler_gave(gpus, monkeypatch):
    gpus += ["A100", "K80", "T4"]
    assert usable_gpus() == ["0", "2"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3,GPU-ab")
    assert usable_gpus() == ["5", "GPU-ab"]


def test_a_torchrun_process_without_a_gpu_is_refused_and_not_moved_to_the_cpu(gpus, monkeypatch):
    gpus.append("A100")
    assert resolve_device("auto") == "cuda"
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    with pytest.raises(InputError, match="needs GPU 1"):
        resolve_device("auto")


@pytest.mark.parametrize(("name", "precision"), [("A100", "bfloat16"), ("T4", "float32")])
def test_bfloat16_is_used_only_where_a_gpu_has_it(gpus, said, name, precision):
    gpus.append(name)
    assert default_precision("cuda") == runnable("bfloat16", "cuda") == precision
    assert len(said) == (name == "T4")
    assert default_precision("cpu") == "float32"


def test_bfloat16_reaches_numpy_as_float32():
    assert to_numpy(torch.tensor([1.5], dtype=torch.bfloat16)).tolist() == [1.5]


def test_after_a_sticky_cuda_error_no_image_is_blamed(monkeypatch):
    def fail(*_):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "synchronize", fail)
    with pytest.raises(devices.GpuLostError):
        failing_alone(fail, ["a.jpg", "b.jpg"], str)
