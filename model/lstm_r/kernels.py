"""Faster forms of plain operations. Each gives the values and gradients of the line in its docstring."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from lstmr.model.lstm_r import packed

Product = Callable[[Tensor], Tensor]
Tape = list[tuple[Tensor, Tensor]]  # Each step's inputs, and the gradient of its outputs.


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


def repeated_linear(weight: Tensor) -> Product:
    """`lambda x: x @ weight.T`, for use at every time step. One product over all steps gives the gradient."""
    if on_gpu(weight):
        return lambda inputs: F.linear(inputs, weight)
    tape: Tape = []

    def gradient() -> list[Tensor]:
        inputs, gradients = map(torch.cat, zip(*tape, strict=True))
        tape.clear()
        return [gradients.T @ inputs]

    token = gather_gradients([weight], gradient)
    forward, backward = _times(weight.detach().T), _times(weight.detach())
    return lambda inputs: _TapedLinear.apply(inputs, token, forward, backward, tape)


def _times(matrix: Tensor) -> Product:
    if not packed.suits(matrix):
        return lambda rows: rows @ matrix
    product = cache(partial(packed.Packed, matrix))  # On first use, since decoding has no backward pass.
    return lambda rows: product()(rows)


class _TapedLinear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, _token: Tensor, forward: Product, backward: Product, tape: Tape
    ) -> Tensor:
        ctx.save_for_backward(inputs)
        ctx.product, ctx.tape = backward, tape
        return forward(inputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        ctx.tape.append((*ctx.saved_tensors, *gradients))
        return ctx.product(*gradients), None, None, None, None


def where_true(mask: Tensor) -> tuple[Tensor, ...]:
    """`mask.nonzero(as_tuple=True)`, but every index on a GPU, where counting would make the host wait."""
    if not on_gpu(mask):
        return mask.nonzero(as_tuple=True)
    axes = (torch.arange(size, device=mask.device) for size in mask.shape)
    return tuple(axis.flatten() for axis in torch.meshgrid(*axes, indexing="ij"))
