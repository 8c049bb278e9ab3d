"""Captions for a prepared split."""

import json
from collections.abc import Sequence
from pathlib import Path

from lstmr.model.inputs import open_inputs
from lstmr.model.run import Run
from lstmr.model.sentence import Sentence
from lstmr.pipeline.execution.preparation import Cluster
from lstmr.pipeline.files import writing_output
from lstmr.pipeline.prepared.variant import Variant, mention_failures
from lstmr.pipeline.progress import shown
from lstmr.pipeline.records import VALIDATION, Item


def items_of(run: Run, variant: Variant, split: str) -> list[Item]:
    """The images of a split. Where the data set has no validation split, "val" is what the run set aside."""
    if split.lower() in VALIDATION and not any(split in item.splits for item in variant.items):
        aside = set(run.description["held_out"])
        found = [item for item in variant.items if item.is_in(VALIDATION)]
        found = found or [item for item in variant.items if str(item.id) in aside]
        if found:
            return found
    return variant.split(split)


def predict(
    run: Run, variant: Variant, items: Sequence[Item], *, greedy: bool = False, cluster: Cluster | None = None
) -> dict[str, Sentence]:
    """By str(id), in the order of `items`. Images whose features cannot be computed are left out."""
    inputs = open_inputs(variant, run.stages, cluster or Cluster(run.device.type), run.folder, only=items)
    mention_failures(inputs.failed)
    usable = {item.id for item in inputs.items}
    items = [item for item in items if item.id in usable]
    sentences = run.caption(map(inputs.sample, shown(items, "Captioning", len(items))), greedy=greedy)
    return {str(item.id): sentence for item, sentence in zip(items, sentences, strict=True)}


def write_predictions(path: Path, variant: Variant, sentences: dict[str, Sentence], as_written: bool) -> None:
    """As the list that COCO's tools and EvalAI read."""
    rows = [
        {"image_id": variant.item(image).id, "caption": each.written if as_written else each.plain}
        for image, each in sentences.items()
    ]
    with writing_output(path) as temporary:
        temporary.write_text(json.dumps(rows) + "\n")
