"""`F.linear` through products.py where that suits, with the same values and gradients."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lstmr.model import kernels, products

Product = Callable[[Tensor], Tensor]
Tape = list[tuple[Tensor, Tensor]]  # Each step's inputs, and the gradient of its outputs.


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        if not products.suit(self.weight):
            return super().forward(inputs)
        return _Linear.apply(inputs, self.weight, self.bias)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        outputs = products.product(inputs, weight.T)
        return outputs if bias is None else outputs.add_(bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), (gradient,), wanted = ctx.saved_tensors, gradients, ctx.needs_input_grad
        return (
            products.product(gradient, weight) if wanted[0] else None,
            products.product(gradient.T, inputs) if wanted[1] else None,
            gradient.sum(0) if wanted[2] else None,
        )


def repeated_linear(weight: Tensor) -> Product:
    """`lambda x: x @ weight.T`, for use at every time step. One product over all steps gives the gradient."""
    if kernels.on_gpu(weight):
        return lambda inputs: F.linear(inputs, weight)
    tape: Tape = []
    product = products.product if products.suit(weight) else torch.matmul

    def gradient() -> list[Tensor]:
        inputs, gradients = map(torch.cat, zip(*tape, strict=True))
        tape.clear()
        return [product(gradients.T, inputs)]

    token = kernels.gather_gradients([weight], gradient)
    forward, backward = _times(weight.detach().T), _times(weight.detach())
    return lambda inputs: _TapedLinear.apply(inputs, token, forward, backward, tape)


def _times(right: Tensor) -> Product:
    if not products.suit(right, packed=True):
        return lambda left: left @ right
    packed = cache(partial(products.Packed, right))  # Decoding never needs the backward one.
    return lambda left: packed()(left)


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
