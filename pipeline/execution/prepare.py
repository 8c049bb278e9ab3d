"""`lstmr prepare`: compute what is missing, phase by phase, and record the result."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lstmr.manifests.errors import InputError, LstmrError, counted
from lstmr.manifests.schema import DEFAULT_VARIANT
from lstmr.pipeline.engines.registry import resolve_device
from lstmr.pipeline.execution.inventory import COUNTED, Inventory
from lstmr.pipeline.execution.summary import conclude, existing_head
from lstmr.pipeline.execution.tasks import Task
from lstmr.pipeline.features.word_vectors import train_local_model
from lstmr.pipeline.files import TEMPORARY, hash_value
from lstmr.pipeline.progress import progress_bar
from lstmr.pipeline.stages.graph import Phase, kind, uses_word_vectors
from lstmr.pipeline.store.folders import MODEL_FOLDER
from lstmr.pipeline.work import locked, read_manifest, save_variant, with_variant

if TYPE_CHECKING:
    from lstmr.pipeline.execution.runner import Runner

log = logging.getLogger(__name__)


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
    with ExitStack() as stack:
        if not dry_run:
            stack.enter_context(locked(work))
        manifest = with_variant(
            read_manifest(work), work, variant, [ocr] if isinstance(ocr, str) else ocr, objects
        )
        existing_head(work, variant)  # Refuses a newer format before anything is written.
        inventory = Inventory(work, manifest, variant)
        report: dict[str, Any] = {"variant": variant, "images": len(inventory.catalog.items)}
        if dry_run:
            nothing = dict.fromkeys(COUNTED, 0)
            return report | {
                "computed": nothing,
                "missing": inventory.missing(),
                "failed": inventory.catalog.failures(),
            }
        with ExitStack() as cluster:
            preparation = _Preparation(inventory, cluster, workers, scheduler, device)
            save_variant(manifest, work, variant)
            computed = preparation.run()
        head = conclude(inventory, manifest, variant)
        return report | {"computed": computed, "failed": head.failed, "summary": head.summary}


class _Preparation:
    def __init__(
        self, inventory: Inventory, stack: ExitStack, workers: int | None, scheduler: str | None, device: str
    ) -> None:
        self.inventory, self.store = inventory, inventory.store
        self.stack, self.workers, self.scheduler = stack, workers, scheduler
        # An existing cluster's workers choose their devices and fetch their weights themselves.
        self.device = device if scheduler else resolve_device(device)
        for phase in inventory.phases:
            if phase[0].slow and not scheduler and any(inventory.lacking(stage.name) for stage in phase):
                phase[0].model.fetch(self.device)

    @cached_property
    def runner(self) -> "Runner":
        """Started on first use: an unchanged data set needs no cluster, nor Dask's import."""
        from lstmr.pipeline.execution import cluster
        from lstmr.pipeline.execution.runner import Runner

        catalog = self.inventory.catalog
        if self.scheduler:
            readable = (item.path for row, item in enumerate(catalog.items) if row not in catalog.failed)
            image = next(readable, None) if any(phase[0].slow for phase in self.inventory.phases) else None
            pool = cluster.remote_pool(self.scheduler, self.inventory.work, image)
        else:
            pool = cluster.local_pool(
                self.workers or min(cluster.default_workers(self.device), len(catalog.items))
            )
        return Runner(self.stack.enter_context(pool))

    def run(self) -> dict[str, int]:
        """Returns, by stage, the number of images that were computed."""
        self._recover()
        computed: dict[str, set[int]] = {}
        for phase in list(self.inventory.phases):
            if uses_word_vectors(phase) and self.inventory.needs_word_vectors():
                self._train_word_vectors()
            if phase in self.inventory.phases:
                for name, rows in self._run_phase(phase).items():
                    computed.setdefault(kind(name), set()).update(rows)
        return {stage: len(computed.get(stage, ())) for stage in COUNTED}

    def _recover(self) -> None:
        """Clear up after a run that was killed, and after damage."""
        for path in sorted(self.store.damaged):
            log.warning(f"{path} is damaged; what it held is computed again.")
        self.store.remove_damaged()
        for leftover in self.store.root.glob(f"*/.*{TEMPORARY}"):
            leftover.unlink(missing_ok=True)
        if sealed := [name for name, node in self.inventory.nodes.items() if self.store.seal(node.folder)]:
            self.inventory.refresh(*sealed)

    def _train_word_vectors(self) -> None:
        from distributed import KilledWorker

        corpus = self.inventory.corpus()
        log.info(f"Training FastText on {counted(len(corpus), 'line')} of captions and OCR text.")
        try:
            self.runner.call(train_local_model, corpus, self.store.root / MODEL_FOLDER)
        except KilledWorker:
            raise LstmrError(
                "The worker that trains FastText keeps dying, perhaps for want of memory."
            ) from None
        self.inventory.refresh()

    def _run_phase(self, phase: Phase) -> dict[str, list[int]]:
        inventory = self.inventory
        rows = inventory.rows(phase)
        if not rows:
            return {}
        nodes = [inventory.nodes[stage.name] for stage in phase]
        for node in nodes:
            self.store.describe(node.folder, node.recipe)
        folders = {node.name: self.store.root / node.folder for node in nodes}
        model_key = hash_value([phase[0].settings, uses_word_vectors(phase) and inventory.word_vectors])
        task = Task(phase, folders, model_key, self.device, rows)
        too_large_to_copy = uses_word_vectors(phase) and inventory.engines.fasttext is not None
        runner = self.runner
        with progress_bar(", ".join(folders), len(rows)) as advance:
            failed = runner.run(task, advance, one_process=too_large_to_copy)
        for node in nodes:
            self.store.seal(node.folder)
        inventory.refresh(*folders)
        self._record_failures(task, failed)
        return {
            name: [row.number for row in rows if name in row.keys and row.number not in failed]
            for name in folders
        }

    def _record_failures(self, task: Task, failed: dict[int, str]) -> None:
        """A failure also holds for the other ids of the same picture, which were not tried."""
        plan = self.inventory.plan
        for name in task.folders:
            reasons = {
                row.keys[name]: failed[row.number]
                for row in task.rows
                if row.number in failed and name in row.keys
            }
            for number in plan.missing(name):
                if key := plan.keys[name][number]:
                    self.inventory.catalog.fail(
                        number, reasons.get(key, f"its {name} record was lost on the way to disk")
                    )
        if self.inventory.catalog.failed:
            self.inventory.refresh()
