"""What the report says of trained runs. All are scored on the same images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lstmr.manifests.errors import InputError, suggest
from lstmr.model.metrics.cider import CiderD
from lstmr.model.metrics.scoring import score
from lstmr.model.report.figures import MOST_COUNTED, sample
from lstmr.model.sentence import Sentence
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.records import Item

if TYPE_CHECKING:
    from lstmr.model.run import Run


@dataclass
class RunFigures:
    name: str
    number: int
    variant: str
    preset: str
    log: list[dict[str, Any]]
    unfinished: str | None
    captions: dict[str, Sentence]  # By str(id), as is `cider`.
    cider: dict[str, float]
    scores: dict[str, Any]  # Empty if the images have no references.
    in_split: set[str]  # The ids of the whole split, of which `captions` may be a part.


def run_figures(work: Path, names: Sequence[str], split: str, device: str) -> list[RunFigures]:
    folders = [_find(work, name) for name in names]
    if not folders:
        return []
    # These load torch, which a report on the data alone does without.
    from lstmr.model.predicting import items_of, made_ready, open_variant
    from lstmr.model.run import Run

    runs = [Run.load(folder, device) for folder in folders]
    variants = [open_variant(run, work) for run in runs]
    # An untrained model has set no images aside, so it takes those of a trained run.
    trained = next((run for run in runs if run.folder), runs[0])
    splits = [
        items_of(run if run.folder else trained, variant, split)
        for run, variant in zip(runs, variants, strict=True)
    ]
    shared = set.intersection(*({item.id for item in items} for items in splits))
    if not shared:
        raise InputError(f'These runs share no images in "{split}". Choose another --split, or fewer runs.')
    items = sample([item for item in splits[0] if item.id in shared], MOST_COUNTED)
    for run, variant in zip(runs, variants, strict=True):
        items = made_ready(run, variant, items)
    in_split = {str(item.id) for items in splits for item in items}
    return [
        _figures(name, number, run, variant, items, in_split)
        for number, (name, run, variant) in enumerate(zip(names, runs, variants, strict=True))
    ]


def _find(work: Path, name: str) -> Path:
    from lstmr.model.run import is_pretrained

    for folder in (work / "runs" / name, Path(name)):
        if (folder / "run.json").is_file() or is_pretrained(folder):
            return folder
    known = [path.parent.name for path in work.glob("runs/*/run.json")]
    way_out = suggest(name, known) if known else "`lstmr train` makes one."
    raise InputError(f'{work} has no run "{name}". {way_out}')


def _figures(
    name: str, number: int, run: "Run", variant: Variant, items: list[Item], in_split: set[str]
) -> RunFigures:
    from lstmr.model.predicting import predict
    from lstmr.model.run import read_log

    captions = dict(zip((str(item.id) for item in items), predict(run, variant, items), strict=True))
    references = {str(item.id): item.captions for item in items if item.captions}
    predictions = {image: captions[image].plain for image in references}
    cider = CiderD(references)
    return RunFigures(
        name=name,
        number=number,
        variant=variant.name,
        preset=run.description["preset"],
        log=read_log(run.folder) if run.folder else [],
        unfinished=run.unfinished,
        captions=captions,
        cider={image: cider.score(image, caption) for image, caption in predictions.items()},
        scores=score(predictions, references, official=False) if references else {},
        in_split=in_split,
    )
