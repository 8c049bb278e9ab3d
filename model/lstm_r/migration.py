"""Runs of release 0.1, which had a switch for each addition of `plus`. One that was off gets zero weights."""

from typing import Any

import torch
from torch import Tensor

from lstmr.pipeline.features.vocabulary import UNK

_OF_THE_NETWORK = ("copy_once", "rich_geometry", "token_order", "lexicon", "readout")
_OTHERS = ("loss", "vocabulary_fallback", "near_misses", "swap", "written_form", "tidy", "fluent")
_ADDED = ("cue_embedding.", "relation_embedding.", "relation_key.", "readout.", "repeat_score.")


def settings(stored: dict[str, Any]) -> dict[str, Any]:
    if "plus" in stored:
        return stored
    plus = stored["loss"] == "softmax" or any(map(stored.get, _OF_THE_NETWORK))
    return {key: value for key, value in stored.items() if key not in _OF_THE_NETWORK + _OTHERS} | {
        "plus": plus
    }


def weights(
    stored: dict[str, Tensor],
    switches: dict[str, Any],
    shapes: dict[str, Tensor],
    columns: dict[str, dict[str, int]],
) -> dict[str, Tensor]:
    """`columns` has, for each weight whose input is in groups, the width of each group."""
    if "plus" in switches or all(
        name in stored and stored[name].shape == each.shape for name, each in shapes.items()
    ):
        return stored
    had = {
        "relations": not switches["rich_geometry"],
        "offsets": switches["rich_geometry"],
        "order": switches["token_order"],
        "spelling": switches["lexicon"],
        "counts": switches["lexicon"],
    }
    added = {
        name: torch.zeros_like(each, device="cpu") for name, each in shapes.items() if name.startswith(_ADDED)
    }
    migrated = added | stored
    for name in columns.keys() & stored.keys():
        kept = torch.tensor(
            [had.get(group, False) for group, width in columns[name].items() for _ in range(width)]
        )
        migrated[name] = added[name].index_copy(1, kept.nonzero()[:, 0], stored[name])
    if not switches["lexicon"]:  # Every token is now given the embedding of <UNK>.
        migrated["word_embedding.weight"] = stored["word_embedding.weight"].index_fill(
            0, torch.tensor(UNK), 0
        )
    return migrated
