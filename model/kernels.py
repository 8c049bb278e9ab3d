"""Faster forms of plain operations. Each gives the values and gradients of the line in its docstring."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

CACHE_FLOATS = 1 << 20


def repeated_linear(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """`lambda x: x @ weight.T`, for use at every time step.

    Autograd would write and add a whole weight gradient at each step. This takes one product over all steps.
    """
    if not (torch.is_grad_enabled() and weight.requires_grad) or weight.is_cuda:
        return lambda inputs: F.linear(inputs, weight)
    tape: list[tuple[Tensor, Tensor]] = []
    gathered = _GatherGradient.apply(weight, tape)
    return lambda inputs: _TapedLinear.apply(inputs, gathered, tape)


class _GatherGradient(torch.autograd.Function):
    """Comes before every step in the graph, so its backward pass runs after all of theirs."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, tape: list[tuple[Tensor, Tensor]]) -> Tensor:
        ctx.tape = tape
        ctx.set_materialize_grads(False)
        return weight.view_as(weight)

    @staticmethod
    def backward(ctx: Any, *_: Any) -> tuple[Tensor, None]:
        inputs, gradients = map(torch.cat, zip(*ctx.tape, strict=True))
        ctx.tape.clear()
        return gradients.T @ inputs, None


class _TapedLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, tape: list[tuple[Tensor, Tensor]]) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.tape = tape
        return F.linear(inputs, weight)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        inputs, weight = ctx.saved_tensors
        ctx.tape.append((inputs, gradients[0]))
        return gradients[0] @ weight, None, None


def additive_scores(queries: Tensor, keys: Tensor, weight: Tensor, regions: list[int]) -> Tensor:
    """`tanh(queries[:, :, None] + keys[:, None]) @ weight`, right for each image's first `regions` keys."""
    return torch.tanh(queries[:, :, None] + keys[:, None]) @ weight


def where_true(mask: Tensor) -> tuple[Tensor, ...]:
    """`mask.nonzero(as_tuple=True)`, but every index on a GPU, where counting would make the host wait."""
    if not mask.is_cuda:
        return mask.nonzero(as_tuple=True)
    axes = (torch.arange(size, device=mask.device) for size in mask.shape)
    return tuple(axis.flatten() for axis in torch.meshgrid(*axes, indexing="ij"))
