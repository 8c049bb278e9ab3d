"""Faster forms of plain operations. Each gives the values and gradients of the line in its docstring."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

LARGE_MATRIX = 1 << 22
EXPONENT_LIMIT = 20  # Up to here, e^2q e^2k stays within float32.
WORTH_A_CALL = (
    1 << 16
)  # Values of one image. With fewer, calling torch once an image costs more than padding.

Block = tuple[slice, int, int]  # Images, and how many of their queries and keys.


def on_gpu(tensor: Tensor) -> bool:
    return tensor.is_cuda


def repeated_linear(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """`lambda x: x @ weight.T`, for use at every time step.

    Autograd would write and add a whole weight gradient at each step. This takes one product over all steps.
    """
    if on_gpu(weight):
        return lambda inputs: F.linear(inputs, weight)
    multiply = _multiplier(weight.detach())
    if not torch.is_grad_enabled():
        return multiply
    tape: list[tuple[Tensor, Tensor]] = []
    gathered = _GatherGradient.apply(weight, tape)
    return lambda inputs: _TapedLinear.apply(inputs, gathered, multiply, tape)


def _multiplier(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """For a few rows and a matrix that is larger than the cache, oneDNN takes a third less time than BLAS."""
    if (
        weight.numel() < LARGE_MATRIX
        or weight.dtype != torch.float32
        or not torch.backends.mkldnn.is_available()
    ):
        return lambda inputs: F.linear(inputs, weight)
    converted = weight.to_mkldnn()
    return lambda inputs: F.linear(inputs.to_mkldnn(), converted).to_dense()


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
    def forward(
        ctx: Any,
        inputs: Tensor,
        weight: Tensor,
        multiply: Callable[[Tensor], Tensor],
        tape: list[tuple[Tensor, Tensor]],
    ) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.tape = tape
        return multiply(inputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        inputs, weight = ctx.saved_tensors
        ctx.tape.append((inputs, gradients[0]))
        return gradients[0] @ weight, None, None, None


def additive_scores(keys: Tensor, weight: Tensor, regions: list[int]) -> Callable[[Tensor, Tensor], Tensor]:
    """`lambda queries, cells: tanh(queries[:, :, None] + keys[:, None]) @ weight`, of shape (B, K, R).

    Only the `cells` of the (B, K) grid and each image's first `regions` keys are sure to be computed.
    On a CPU, tanh would cost more than the rest of the attention. But tanh(q + k) = 1 - 2 / (1 + e^2q e^2k),
    so one exponential for each query and each key is enough.
    """
    powers = None if on_gpu(keys) or keys.abs().max() > EXPONENT_LIMIT else (2 * keys.detach()).exp()

    def scores(queries: Tensor, cells: Tensor) -> Tensor:
        if powers is None or queries.detach().abs().max() > EXPONENT_LIMIT:
            return torch.tanh(queries[:, :, None] + keys[:, None]) @ weight
        blocks: list[Block] = [(slice(None), queries.shape[1], keys.shape[1])]
        if queries.shape[1] * keys[0].numel() > WORTH_A_CALL:  # Image by image: no padding, and in the cache.
            rows = {cell // queries.shape[1]: cell % queries.shape[1] + 1 for cell in sorted(cells.tolist())}
            blocks = [(slice(image, image + 1), count, regions[image]) for image, count in rows.items()]
        return _AdditiveScores.apply(queries, keys, weight, powers, blocks)

    return scores


class _AdditiveScores(torch.autograd.Function):
    """Computes each block again in the backward pass, which is quicker than fetching it from memory."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, weight: Tensor, key_powers: Tensor, blocks: list[Block]
    ) -> Tensor:
        query_powers = (2 * queries).exp()
        ctx.save_for_backward(query_powers, key_powers, weight)
        ctx.blocks = blocks
        sums = queries.new_zeros(*queries.shape[:2], keys.shape[1])
        for (images, rows, regions), shares in _shares(query_powers, key_powers, blocks):
            sums[images, :rows, :regions] = shares @ weight
        return weight.sum() - 2 * sums

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        query_powers, key_powers, weight = ctx.saved_tensors
        by_query, by_key, by_weight = map(torch.zeros_like, ctx.saved_tensors)
        for (images, rows, regions), shares in _shares(query_powers, key_powers, ctx.blocks):
            gradient = gradients[0][images, :rows, :regions]
            by_weight.addmv_(shares.flatten(0, 2).T, gradient.flatten())
            slopes = torch.ops.aten.sigmoid_backward.grad_input(
                gradient[..., None], shares, grad_input=shares
            )
            by_query[images, :rows] = slopes.sum(2)
            by_key[images, :regions] = slopes.sum(1)
        return (
            by_query.mul_(4 * weight),
            by_key.mul_(4 * weight),
            gradients[0].sum() - 2 * by_weight,
            None,
            None,
        )


def _shares(query_powers: Tensor, key_powers: Tensor, blocks: list[Block]) -> Iterator[tuple[Block, Tensor]]:
    """1 / (1 + e^2q e^2k) for each block."""
    one = query_powers.new_ones(query_powers.shape[2])
    for images, rows, regions in blocks:
        sums = torch.addcmul(one, query_powers[images, :rows, None], key_powers[images, None, :regions])
        yield (images, rows, regions), sums.reciprocal_()


def where_true(mask: Tensor) -> tuple[Tensor, ...]:
    """`mask.nonzero(as_tuple=True)`, but every index on a GPU, where counting would make the host wait."""
    if not on_gpu(mask):
        return mask.nonzero(as_tuple=True)
    axes = (torch.arange(size, device=mask.device) for size in mask.shape)
    return tuple(axis.flatten() for axis in torch.meshgrid(*axes, indexing="ij"))
