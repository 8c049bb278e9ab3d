"""Eq. 6, for the K captions of each of B images. Shapes as in network.py; A is the attention size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lstmr.model import attention_loops, kernels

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
        self.arrays = tuple(each.detach().numpy() for each in (regions, (2 * keys.detach()).exp_(), weight))
        self.counts = mask.sum(1).numpy()
        self.sums: tuple[np.ndarray, ...] = ()  # The gradients of the three arrays, over the steps so far.

    def forward(self, powers: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        regions, key_powers, weight = self.arrays
        scores = powers.new_full((len(powers), regions.shape[1]), IMPOSSIBLE)
        attention_loops.score(powers.numpy(), image.numpy(), self.counts, key_powers, weight, scores.numpy())
        alpha, attended = scores.softmax(1), powers.new_zeros(len(powers), regions.shape[2])
        attention_loops.mix(alpha.numpy(), image.numpy(), self.counts, regions, attended.numpy())
        return alpha, attended

    def backward(self, by_attended: Tensor, powers: Tensor, image: Tensor, alpha: Tensor) -> Tensor:
        self.sums = self.sums or tuple(map(np.zeros_like, self.arrays))
        (regions, key_powers, weight), (by_regions, by_keys, by_weight) = self.arrays, self.sums
        rows = image.numpy(), self.counts
        by_alpha, by_queries = torch.zeros_like(alpha), torch.zeros_like(powers)
        attention_loops.mix_backward(
            by_attended.numpy(), alpha.numpy(), *rows, regions, by_alpha.numpy(), by_regions
        )
        by_scores = alpha * (by_alpha - (alpha * by_alpha).sum(1, keepdim=True))
        attention_loops.score_backward(
            by_scores.numpy(), powers.numpy(), *rows, key_powers, by_queries.numpy(), by_keys, by_weight
        )
        return by_queries.mul_(torch.from_numpy(4 * weight))

    def take_gradients(self) -> Sequence[Tensor]:
        (by_regions, by_keys, by_weight), self.sums = map(torch.from_numpy, self.sums), ()
        return by_regions, by_keys.mul_(torch.from_numpy(4 * self.arrays[2])), -2 * by_weight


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
