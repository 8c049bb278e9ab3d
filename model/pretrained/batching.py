"""An image's prompts and captions as one row, in which whatever they start with in common occurs once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

VISUAL = -1  # In the place of a piece.

Turn = tuple[list[int], list[int]]  # The pieces of a prompt, and those of its answer.


class Batch(NamedTuple):
    pieces: Tensor  # (images, length)
    visual: Tensor  # (count of VISUAL, width)
    positions: Tensor  # (images, length)
    mask: Tensor  # (images, 1, length, length): what each place attends to
    sources: Tensor  # (targets, 2): the row and the place that predict each target
    targets: Tensor


class Row:
    """A prefix tree. Each node attends to its ancestors, so every turn is computed as if it stood alone."""

    def __init__(self, start: list[int], visual: np.ndarray, kept: np.ndarray, turns: Sequence[Turn]) -> None:
        """`kept` lists the visual tokens that are shown. They keep their positions."""
        self.visual = visual[kept]
        self.pieces = start + [VISUAL] * len(kept)
        self.positions = [*range(len(start)), *(len(start) + kept).tolist()]
        self.parents = list(range(-1, len(self.pieces) - 1))
        self.sources: list[int] = []
        self.targets: list[int] = []
        root, nodes = len(self.pieces) - 1, {}
        for prompt, answer in turns:
            path = [root]
            for position, piece in enumerate(prompt + answer[:-1], len(start) + len(visual)):
                if (path[-1], piece) not in nodes:
                    nodes[path[-1], piece] = len(self.pieces)
                    self.pieces.append(piece)
                    self.positions.append(position)
                    self.parents.append(path[-1])
                path.append(nodes[path[-1], piece])
            self.sources += path[len(prompt) :]
            self.targets += answer

    def mask(self, length: int) -> np.ndarray:
        mask = np.eye(length, dtype=bool)
        for node, parent in enumerate(self.parents[1:], 1):
            mask[node] |= mask[parent]
        return mask


def collate(rows: Sequence[Row]) -> Batch:
    pieces = pad_sequence([torch.tensor(row.pieces) for row in rows], batch_first=True)
    return Batch(
        pieces,
        torch.from_numpy(np.concatenate([row.visual for row in rows])),
        pad_sequence([torch.tensor(row.positions) for row in rows], batch_first=True),
        torch.from_numpy(np.stack([row.mask(pieces.shape[1]) for row in rows]))[:, None],
        torch.tensor([(number, place) for number, row in enumerate(rows) for place in row.sources]),
        torch.tensor([target for row in rows for target in row.targets]),
    )
