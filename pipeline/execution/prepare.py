"""`lstmr prepare`: compute what a variant lacks, and record the result."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from lstmr.manifests.errors import InputError
from lstmr.manifests.schema import DEFAULT_VARIANT
from lstmr.pipeline.execution.inventory import Inventory
from lstmr.pipeline.execution.on_demand import demands
from lstmr.pipeline.execution.preparation import Cluster, Preparation
from lstmr.pipeline.execution.summary import conclude, existing_head
from lstmr.pipeline.stages.registry import ordinary_stages
from lstmr.pipeline.work import locked, read_manifest, save_variant, with_variant


def prepare(
    work: Path | str,
    *,
    variant: str = DEFAULT_VARIANT,
    ocr: Sequence[str] = (),
    objects: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    dry_run: bool = False,
) -> dict[str, Any]:
    """Bring a variant's shards up to date. Returns what `lstmr prepare --json` prints.

    Images that fail are listed under "failed" and raise nothing. `ocr` and `objects` define a new variant.
    """
    work = Path(work).resolve()
    if scheduler and workers:
        raise InputError("--workers sizes a local cluster, and --scheduler uses an existing one. Give one.")
    if workers is not None and workers < 1:
        raise InputError("There must be at least one worker.")
    read_manifest(work)  # So that a wrong folder gets no lock file.
    with nullcontext() if dry_run else locked(work):
        manifest = with_variant(
            read_manifest(work), work, variant, [ocr] if isinstance(ocr, str) else ocr, objects
        )
        existing_head(work, variant)  # Refuses a newer format before anything is written.
        inventory = Inventory.of(work, manifest, variant)
        report: dict[str, Any] = {"variant": variant, "images": len(inventory.catalog.items)}
        if dry_run:
            lacking, failed = missing(inventory, variant), inventory.catalog.failures()
            return report | {"computed": dict.fromkeys(lacking, 0), "missing": lacking, "failed": failed}
        cluster = Cluster(device, workers, scheduler)
        preparation = Preparation(inventory, cluster)
        save_variant(manifest, work, variant)
        done = preparation.run()
        head, table = conclude(inventory, manifest, variant)
        computed, failed = {name: done.get(name, 0) for name in _counted()}, list(head.failed)
        for demand in demands(work, variant, table):
            computed[demand.request.label] = demand.compute(cluster)
            failed += [each for each in demand.request.failed if each not in failed]
        return report | {"computed": computed, "failed": failed, "summary": head.summary}


def missing(inventory: Inventory, variant: str) -> dict[str, int]:
    """By stage, how many images lack it. Failed images are not counted."""
    asked = demands(inventory.work, variant, inventory.catalog)
    counts = {name: len(inventory.lacking(name)) for name in _counted()}
    return counts | {demand.request.label: len(demand.inventory.lacking()) for demand in asked}


def _counted() -> list[str]:
    return [name for name, stage in ordinary_stages().items() if stage.counted]
