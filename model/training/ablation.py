"""Ablation tables: each row trained over several seeds, as ordinary runs under WORK/runs."""

import json
import logging
import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from lstmr.manifests.errors import InputError, suggest
from lstmr.manifests.schema import DEFAULT_VARIANT
from lstmr.manifests.settings import PRESETS, SMALL_DATA_SET, TrainingSettings
from lstmr.manifests.validation import Strict, read_yaml
from lstmr.model import comparison
from lstmr.model.family import family_of, find_family, load_settings
from lstmr.model.inputs import open_inputs
from lstmr.model.metrics.treebank import tokenise
from lstmr.model.predicting import items_of
from lstmr.model.run import CHECKPOINT, DESCRIPTION, FORMAT, Run, read_description
from lstmr.model.training.folder import SCORES, run_folder
from lstmr.model.training.train import provenance, train
from lstmr.pipeline.execution.preparation import Cluster
from lstmr.pipeline.files import hash_value, write_json
from lstmr.pipeline.prepared.splits import divide
from lstmr.pipeline.prepared.variant import Variant, variant_names
from lstmr.pipeline.work import read_manifest

log = logging.getLogger(__name__)

TABLES = PRESETS.with_name("ablations")
METRICS = (*comparison.METRICS, "exact")


class Row(Strict):
    name: str
    set: dict[str, Any] = {}
    variant: str | None = None
    ocr: Literal["first", "second", "fused"] | None = None
    paper: float | None = None


class Table(Strict):
    presets: tuple[str, str] = ("paper-small", "paper")  # For small and for large data sets.
    cumulative: bool = False
    rows: list[Row] = Field(min_length=1)


def ablate(
    work: Path,
    *,
    table: str = "paper",
    rows: Sequence[str] = (),
    seeds: int = 3,
    preset: str | None = None,
    overrides: Sequence[str] = (),
    split: str = "val",
    device: str = "auto",
) -> dict[str, Any]:
    """The JSON of `lstmr ablate`. A row's own settings win over `overrides`."""
    plan = _read_table(table, rows)
    kinds = _variants_by_kind(work)
    names = {row.name: row.variant or kinds[row.ocr] for row in plan.rows}
    variants = {name: Variant(work, name) for name in {kinds[None], *names.values()} if name}
    images = len(divide(variants[kinds[None] or DEFAULT_VARIANT].items, 0)[0])
    preset = preset or plan.presets[images >= SMALL_DATA_SET]
    settings = {  # Mistakes show before anything is trained.
        row.name: load_settings(preset, [*overrides, *_as_overrides(row.set)], f"{table}, row {row.name}")
        for row in plan.rows
    }
    family = find_family(family_of(preset))
    go_on = partial(train, work, preset=preset, resume=True, device=device)

    results, first_with, first = [], dict[str, str](), dict[str, float]()
    for row in plan.rows:
        notes, scores, runs = [], [], []
        if (name := names[row.name]) is None:
            notes.append("not run: it needs a variant with another OCR engine (`lstmr prepare --variant`).")
        else:
            variant = variants[name]
            if row.ocr == "fused" and len(read_manifest(work).variants[name].ocr) == 1:
                notes.append("on one OCR engine, as no variant has several.")
            own = _for_data(settings[row.name], variant)
            key = hash_value([preset, own, name])[:10]
            if first_with.setdefault(key, row.name) != row.name:
                notes.append(f'With this data it is the same as "{first_with[key]}".')
            origin = provenance(open_inputs(variant, family.stages(settings[row.name]), Cluster(device)))
            for seed in range(seeds):
                log.info(f"Row {row.name}, seed {seed}:")
                runs.append(run := _run_name(work, key, origin, seed))
                go_on(run, variant=name, overrides=_as_overrides(own), seed=seed)
                scores.append(_score(run_folder(work, run), variant, split, device))
        summary = {metric: _summarise([each[metric] for each in scores]) for metric in METRICS}
        cider = {
            image: statistics.fmean(each["images"][image] for each in scores)
            for image in (scores[0]["images"] if scores else ())
        }
        shared = {image: first[image] for image in first.keys() & cider.keys()}
        copied = [each["copied"] for each in scores if each["copied"] is not None]
        results.append(
            {"name": row.name, "variant": name, "settings": row.set, "runs": runs, "paper": row.paper}
            | summary
            | {
                "copied": statistics.fmean(copied) if copied else None,
                "difference": comparison.difference(shared, cider) if shared else None,
                "note": " ".join(notes) or None,
            }
        )
        first = first or cider
    return {"preset": preset, "split": split, "seeds": seeds, "rows": results}


def _as_overrides(values: dict[str, Any]) -> list[str]:
    return [f"{key}={value}" for key, value in values.items()]


def _read_table(name: str, wanted: Sequence[str]) -> Table:
    shipped = {path.stem: path for path in TABLES.glob("*.yaml")}
    path = shipped.get(name, Path(name))
    if not path.is_file():
        raise InputError(f'--table "{name}" is neither a file nor a shipped table. {suggest(name, shipped)}')
    table = Table.parse(read_yaml(path), path)
    known = [row.name for row in table.rows]
    if len(set(known)) < len(known):
        raise InputError(f"{path}: two rows have the same name. Give each its own.")
    for row_name in set(wanted) - set(known):
        raise InputError(f'{path} has no row "{row_name}". {suggest(row_name, known)}')
    above: dict[str, Any] = {}
    for row in table.rows:
        row.set = above | row.set
        above = row.set if table.cumulative else {}
    table.rows = [row for row in table.rows if not wanted or row.name in wanted]
    return table


def _variants_by_kind(work: Path) -> dict[str | None, str | None]:
    prepared = variant_names(work) or [DEFAULT_VARIANT]
    engines = {name: spec.ocr for name, spec in read_manifest(work).variants.items() if name in prepared}
    default = DEFAULT_VARIANT if DEFAULT_VARIANT in prepared else prepared[0]
    single = [name for name, ocr in engines.items() if len(ocr) == 1]
    first = single[0] if single else default
    second = next((name for name in single if engines[name] != engines[first]), None)
    fused = next((name for name, ocr in engines.items() if len(ocr) > 1), first)
    return {None: default, "first": first, "second": second, "fused": fused}


def _for_data(settings: TrainingSettings, variant: Variant) -> dict[str, Any]:
    """Without boxes geometry changes nothing, so rows that differ only in it share their runs."""
    values = settings.model_dump()
    return values | {"geometry": False} if "geometry" in values and not variant.layout.boxes else values


def _run_name(work: Path, key: str, origin: dict[str, str], seed: int) -> str:
    """Other data or other code give another name, so a stale run is neither reused nor lost."""
    name = f"ablate-{key}-{hash_value(origin)[:6]}-{seed}"
    if not run_folder(work, name).exists():
        for path in work.glob(f"runs/ablate-{key}-*-{seed}/{DESCRIPTION}"):
            before = read_description(path.parent)
            cause = "the shards have" if before["fingerprint"] != origin["fingerprint"] else "lstmr has"
            log.info(f"{path.parent.name} is not reused, since {cause} changed since it was trained.")
    return name


def _score(folder: Path, variant: Variant, split: str, device: str) -> dict[str, Any]:
    """Kept in the run's folder. `exact` is the percentage of captions that equal a reference."""
    path = folder / SCORES.format(hash_value(split)[:8])
    if not path.exists():
        run = Run.load(folder, device)
        items = [item for item in items_of(run, variant, split) if item.captions]
        if not items:
            raise InputError(f'The split "{split}" has no captions to score against. Choose another --split.')
        (scored,) = comparison.score_runs({"": (run, variant)}, items).values()
        right = [
            tokenise(each.plain) in map(tokenise, variant.item(image).captions)
            for image, each in scored.captions.items()
        ]
        (folder / CHECKPOINT).unlink(missing_ok=True)  # Most of its size, and nobody trains it longer.
        figures = scored.scores | {"exact": 100 * statistics.fmean(right), "images": scored.cider}
        write_json(path, {"format": FORMAT, "split": split, **figures})
    return json.loads(path.read_bytes())


def _summarise(values: list[float]) -> dict[str, Any] | None:
    if not values:
        return None
    spread = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.mean(values), "spread": spread, "values": values}
