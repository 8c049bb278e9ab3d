"""A moving average of the weights that are trained. Frozen ones are not copied."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel


class MovingAverage:
    def __init__(self, weights: Sequence[Tensor], decay: float) -> None:
        def update(averages: Sequence[Tensor], current: Sequence[Tensor], count: Tensor | int) -> None:
            # Early on it forgets faster, so that a short run is not held back by its random start.
            pull = max(9 / (10 + int(count)), 1 - decay)
            for average, weight in zip(averages, current, strict=True):
                average.lerp_(weight, pull)

        self._weights = nn.ParameterList(weights)
        self.model = AveragedModel(self._weights, multi_avg_fn=update)
        self.averages = list(self.model.module.parameters())

    def update(self) -> None:
        self.model.update_parameters(self._weights)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Meanwhile the network has the averages in place of its weights."""
        self._exchange()
        try:
            yield
        finally:
            self._exchange()

    @torch.no_grad()
    def _exchange(self) -> None:
        for weight, average in zip(self._weights, self.averages, strict=True):
            own = weight.clone()
            weight.copy_(average)
            average.copy_(own)
