"""All that a run needs to go on, as tensors named KIND/PARAMETER."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.optim import Adam

from lstmr.model.run import Run, read_tensors, write_tensors
from lstmr.model.training.averaging import MovingAverage

ADAM_STATE = {"means": "exp_avg", "squares": "exp_avg_sq", "steps": "step"}

Entry = dict[str, Any]  # One line of the log.


@dataclass
class Progress:
    log: list[Entry] = field(default_factory=list)  # The finished epochs.
    step: int = 0  # Within the current epoch, as are the following.
    loss: float = 0.0
    seconds: float = 0.0


def trainable(network: nn.Module) -> dict[str, Tensor]:
    return {name: weight for name, weight in network.named_parameters() if weight.requires_grad}


def save(
    path: Path, network: nn.Module, adam: Adam, average: MovingAverage | None, progress: Progress
) -> None:
    tensors = _weights(network, average)
    for name, weight in trainable(network).items():
        if state := adam.state.get(weight):  # A parameter has none before its first gradient.
            tensors |= {f"{kind}/{name}": state[key] for kind, key in ADAM_STATE.items()}
    write_tensors(path, tensors, asdict(progress))


def restore(path: Path, run: Run, adam: Adam, average: MovingAverage | None) -> Progress:
    network, (stored, progress) = run.network, read_tensors(path)
    tensors: dict[str, Tensor] = {}
    for kind in ("weights", "averages", *ADAM_STATE):
        own = {
            name.removeprefix(f"{kind}/"): each
            for name, each in stored.items()
            if name.startswith(f"{kind}/")
        }
        own = run.migrated(own) if own and kind != "steps" else own
        tensors |= {f"{kind}/{name}": each for name, each in own.items()}
    for name, weight in _weights(network, average).items():
        weight.copy_(tensors[name])
    state = {
        number: {key: tensors[f"{kind}/{name}"].clone() for kind, key in ADAM_STATE.items()}
        for number, name in enumerate(trainable(network))
        if f"steps/{name}" in tensors
    }
    adam.load_state_dict(adam.state_dict() | {"state": state})
    if average:
        average.model.n_averaged.fill_(max((int(each["step"]) for each in state.values()), default=0))
    return Progress(**progress)


def _weights(network: nn.Module, average: MovingAverage | None) -> dict[str, Tensor]:
    weights = trainable(network)
    kinds = {"weights": list(weights.values())} | ({"averages": average.averages} if average else {})
    return {
        f"{kind}/{name}": each.detach()
        for kind, own in kinds.items()
        for name, each in zip(weights, own, strict=True)
    }
