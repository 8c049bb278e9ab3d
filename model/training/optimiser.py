"""Adam with gradient clipping and weight averaging, whose whole state is named tensors."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from lstmr.manifests.settings import Settings


class Optimiser:
    """Uses the functional form: it clips inside the fused update, and spares importing torch's compiler."""

    def __init__(self, network: nn.Module, settings: Settings) -> None:
        self.settings = settings
        self.names, self.weights = map(list, zip(*network.named_parameters(), strict=True))
        self.means = [torch.zeros_like(weight) for weight in self.weights]
        self.squares = [torch.zeros_like(weight) for weight in self.weights]
        self.steps = [weight.new_zeros(()) for weight in self.weights]
        self.averages = [weight.detach().clone() for weight in self.weights] if settings.average else []

    def state(self) -> dict[str, Tensor]:
        """The live tensors: copy into them to restore a checkpoint."""
        kinds = ("weights", "means", "squares", "steps", "averages")
        return {
            f"{kind}/{name}": tensor.detach()
            for kind in kinds
            for name, tensor in zip(self.names, getattr(self, kind), strict=False)
        }

    def take_gradients(self) -> list[Tensor]:
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in self.weights]
        for weight in self.weights:
            weight.grad = None
        return gradients

    @torch.no_grad()
    def step(self, gradients: list[Tensor], rate: float) -> None:
        norm = torch.stack([each.flatten() @ each.flatten() for each in gradients]).sum().sqrt()
        adam(
            self.weights,
            gradients,
            self.means,
            self.squares,
            [],
            self.steps,
            fused=True,
            grad_scale=(norm / self.settings.clip_norm).clamp(min=1),
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
        # Early on the average forgets faster, so that a short run is not held back by its random start.
        pull = (9 / (9 + self.steps[0])).clamp(min=1 - self.settings.average)
        for average, weight in zip(self.averages, self.weights, strict=False):
            average.lerp_(weight, pull)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within the block the network has the averaged weights, if there are any."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for average, weight in zip(self.averages, self.weights, strict=False):
            average.data, weight.data = weight.data, average.data
