"""Faster forms of plain operations. Each gives the values and gradients of the line in its docstring."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


def on_gpu(tensor: Tensor) -> bool:
    return tensor.is_cuda


def dropout(values: Tensor, rate: float) -> Tensor:
    """`F.dropout(values, rate)`, from 16 random bits a value. torch's CPU draws are far slower."""
    if on_gpu(values) or not rate:
        return F.dropout(values, rate)
    words = torch.empty(values.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
    draws = words.view(torch.int16)[: values.numel()].view(values.shape)
    kept = draws >= int(rate * 2**16) - 2**15
    return values * kept.to(values.dtype).div_(1 - rate)


def gather_gradients(tensors: Sequence[Tensor], gradients: Callable[[], Sequence[Tensor]]) -> Tensor:
    """A token for the steps that use these tensors. After all their backward passes, `gradients` is called.

    Autograd would write and add each tensor's whole gradient at every step.
    """
    return _GatherGradients.apply(gradients, *tensors)


class _GatherGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradients: Callable[[], Sequence[Tensor]], *tensors: Tensor) -> Tensor:
        ctx.gradients = gradients
        return tensors[0].new_empty(())

    @staticmethod
    def backward(ctx: Any, *_: Any) -> tuple[Tensor | None, ...]:
        return None, *ctx.gradients()


def where_true(mask: Tensor) -> tuple[Tensor, ...]:
    """`mask.nonzero(as_tuple=True)`, but every index on a GPU, where counting would make the host wait."""
    if not on_gpu(mask):
        return mask.nonzero(as_tuple=True)
    axes = (torch.arange(size, device=mask.device) for size in mask.shape)
    return tuple(axis.flatten() for axis in torch.meshgrid(*axes, indexing="ij"))
