"""Captions for a prepared split."""

from pathlib import Path

from lstmr.model.run import WANTED, Run
from lstmr.model.writing import Emitted, plain, written
from lstmr.pipeline.files import write_json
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
    variant.fit_to(run.folder, WANTED)
    return variant


def predict(
    run_folder: Path | str, work: Path | str, split: str, variant: str | None = None, device: str = "auto"
) -> list[tuple[Item, list[Emitted]]]:
    run = Run.load(run_folder, device)
    data = open_variant(run, work, variant)
    items = items_of(run, data, split)
    return list(
        zip(items, run.caption(map(data.features, shown(items, "Captioning", len(items)))), strict=True)
    )


def write_predictions(
    run: Run, variant: Variant, split: str, output: Path, *, as_written: bool = False, greedy: bool = False
) -> int:
    """Write the COCO and EvalAI list, and return its length."""
    items, rows = items_of(run, variant, split), []
    variant.mention_failures()
    captions = run.caption(
        map(variant.features, shown(items, "Captioning", len(items))), consensus=not greedy
    )
    for item, words in zip(items, captions, strict=True):
        caption = written(words, [word.text for word in variant.words(item)]) if as_written else plain(words)
        rows.append({"image_id": item.id, "caption": caption})
    write_json(output, rows)
    return len(rows)
