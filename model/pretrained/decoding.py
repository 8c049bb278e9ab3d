"""Greedy decoding of a batch, in which each image's guide picks the next piece."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from lstmr.model.pretrained.guide import Guide
from lstmr.model.pretrained.network import Network
from lstmr.pipeline.engines.precision import to_numpy


def generate(network: Network, prompts: Sequence[list[int]], visual: np.ndarray, guides: list[Guide]) -> None:
    """Run until every guide has its caption. One that has leaves the batch."""
    device, cache = network.head.weight.device, DynamicCache()
    rows = [torch.tensor(prompt, device=device) for prompt in prompts]
    pieces = pad_sequence(rows, batch_first=True, padding_side="left")
    mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True, padding_side="left")
    embedded = network.embed(pieces, torch.from_numpy(visual).to(device))
    while True:
        positions = (mask.cumsum(dim=1) - 1).clamp(min=0)[:, -embedded.shape[1] :]
        logits = network.head(network.states(embedded, mask, positions, cache)[:, -1])
        for guide, scores in zip(guides, to_numpy(logits.float().log_softmax(dim=-1)), strict=True):
            guide.advance(scores)
        active = [row for row, guide in enumerate(guides) if not guide.finished]
        if not active:
            return
        if len(active) < len(guides):
            guides, mask = [guides[row] for row in active], mask[active]
            cache.batch_select_indices(torch.tensor(active, device=device))
        embedded = network.embed(torch.tensor([guide.pieces[-1:] for guide in guides], device=device))
        mask = pad(mask, (0, 1), value=1)
