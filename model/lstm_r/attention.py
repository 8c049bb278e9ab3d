"""Eq. 6, for the K captions of each of B images. Shapes as in network.py; A is the attention size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lstmr.model.lstm_r import attention_loops, kernels
from lstmr.model.lstm_r.threads import share_out

IMPOSSIBLE = -1e4  # A score whose probability is 0 in float32, and which still adds and multiplies safely.
EXPONENT_LIMIT = 20  # Up to here, e^2q e^2k stays within float32.


class Attention:
    """Holds what all steps share: X as (B, R, D), W^v X as (B, R, A), w, and which regions exist."""

    def __init__(self, regions: Tensor, keys: Tensor, weight: Tensor, mask: Tensor) -> None:
        self.regions, self.keys, self.weight, self.mask = regions, keys, weight, mask
        self._loops = _Loops(regions, keys, weight, mask) if _suits_loops(keys) else None
        if self._loops:
            self._shared = kernels.gather_gradients((regions, keys, weight), self._loops.take_gradients)

    def __call__(self, queries: Tensor, cells: Tensor, width: int) -> Tensor:
        """v-hat for rows of W^h h, which `cells` places in the (B, K) grid. No regions give zero."""
        if self._loops and _suits_loops(queries):
            return _Attend.apply(queries, self._shared, cells // width, self._loops)
        grid = queries.new_zeros(len(self.keys) * width, queries.shape[1]).index_copy_(0, cells, queries)
        scores = torch.tanh(grid.unflatten(0, (-1, width))[:, :, None] + self.keys[:, None]) @ self.weight
        alpha = torch.where(self.mask[:, None], scores, IMPOSSIBLE).softmax(2)
        return (alpha @ self.regions).flatten(0, 1).index_select(0, cells)


def _suits_loops(values: Tensor) -> bool:
    return not kernels.on_gpu(values) and bool(values.detach().abs().max() <= EXPONENT_LIMIT)


class _Loops:
    """The same on a CPU, where tanh and the (B, K, R, A) tensor would cost more than the LSTM.

    tanh(q + k) = 1 - 2 / (1 + e^2q e^2k), so one exponential for each query and each key is enough,
    and the rest stays in the cache. The softmax drops the constant.
    """

    def __init__(self, regions: Tensor, keys: Tensor, weight: Tensor, mask: Tensor) -> None:
        self.regions, self.keys = regions.detach(), (2 * keys.detach()).exp_()
        self.weight = weight.detach()
        padded = zip(self.regions.numpy(), self.keys.numpy(), mask.sum(1).tolist(), strict=True)
        self.unpadded = [(own[:count], own_keys[:count]) for own, own_keys, count in padded]
        self.sums: list[Tensor] = []  # Each image's gradients of X, W^v X and w, over the steps so far.

    def forward(self, powers: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        alpha, attended = (powers.new_zeros(len(powers), size) for size in self.regions.shape[1:])
        rows, rest = _arrays(image, powers), _arrays(self.weight, alpha, attended)
        share_out(
            lambda each: attention_loops.forward(each, *rows, *self.unpadded[each], *rest), len(self.unpadded)
        )
        return alpha, attended

    def backward(self, by_attended: Tensor, powers: Tensor, image: Tensor, alpha: Tensor) -> Tensor:
        self.sums = self.sums or [
            torch.zeros_like(each) for each in (self.regions, self.keys, self.keys[:, 0])
        ]
        by_queries, sums = torch.zeros_like(powers), list(zip(*_arrays(*self.sums), strict=True))
        rows, rest = _arrays(image, powers), _arrays(alpha, by_attended, by_queries)
        share_out(
            lambda each: attention_loops.backward(each, *rows, *self.unpadded[each], *rest, *sums[each]),
            len(sums),
        )
        return by_queries.mul_(4 * self.weight)

    def take_gradients(self) -> Sequence[Tensor]:
        (by_regions, by_keys, by_weight), self.sums = self.sums, []
        return by_regions, by_keys.mul_(4 * self.weight), -2 * by_weight.sum(0)


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.numpy() for tensor in tensors]


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, _shared: Tensor, image: Tensor, loops: _Loops) -> Tensor:
        powers = (2 * queries).exp_()
        alpha, attended = loops.forward(powers, image)
        ctx.save_for_backward(powers, image, alpha)
        ctx.loops = loops
        return attended

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        return ctx.loops.backward(gradients[0].contiguous(), *ctx.saved_tensors), None, None, None
