"""FastText trained on a few thousand captions gives all words nearly one direction. This spreads them out."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

SHRINKAGE = 0.1  # Of the mean variance. Keeps directions that hold only rounding from being blown up.


class Whitening(nn.Module):
    mean: Tensor
    matrix: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("matrix", torch.eye(size))

    def fit(self, parts: Iterable[np.ndarray]) -> None:
        rows = [row.tobytes() for part in parts for row in part.astype(np.float32)]
        distinct = np.frombuffer(b"".join(dict.fromkeys(rows)), np.float32).reshape(-1, len(self.mean))
        if len(distinct) > 1:
            vectors = torch.tensor(distinct, dtype=torch.float64)
            variances, axes = torch.linalg.eigh(vectors.T.cov())
            self.mean.copy_(vectors.mean(0))
            self.matrix.copy_(axes * (variances + SHRINKAGE * variances.mean()).rsqrt() @ axes.T)

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors.to(self.mean.dtype) - self.mean) @ self.matrix
