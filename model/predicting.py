"""Captions for a prepared split."""

import json
from collections.abc import Sequence
from pathlib import Path

from lstmr.model.run import Run
from lstmr.model.writing import Sentence
from lstmr.pipeline.files import writing_output
from lstmr.pipeline.prepared.variant import Variant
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


def open_variant(run: Run, work: Path | str, name: str | None = None) -> Variant:
    """The variant to caption with a run, by default the one of the name that it was trained on."""
    variant = Variant(Path(work), name or run.variant)
    if run.folder:
        variant.fit_to(run.folder, run.stages)
    return variant


def made_ready(run: Run, variant: Variant, items: Sequence[Item]) -> list[Item]:
    """These images, with the run's on-demand stages computed for them alone, and without those that fail."""
    variant.require(run.stages, run.device.type, only=items)
    left = {item.id for item in variant.items}
    return [item for item in items if item.id in left]


def predict(run: Run, variant: Variant, items: Sequence[Item], *, greedy: bool = False) -> list[Sentence]:
    samples = (variant.sample(item, run.stages) for item in shown(items, "Captioning", len(items)))
    return run.caption(samples, greedy=greedy)


def write_predictions(
    run: Run, variant: Variant, split: str, output: Path, *, as_written: bool = False, greedy: bool = False
) -> int:
    """Write the COCO and EvalAI list, and return its length."""
    items = made_ready(run, variant, items_of(run, variant, split))
    variant.mention_failures()
    rows = [
        {"image_id": item.id, "caption": sentence.written if as_written else sentence.plain}
        for item, sentence in zip(items, predict(run, variant, items, greedy=greedy), strict=True)
    ]
    with writing_output(output) as temporary:
        temporary.write_text(json.dumps(rows) + "\n")
    return len(rows)
