"""`lstmr caption`: caption the photos that the outputs lack, and write each as it comes."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from lstmr.manifests.errors import InputError
from lstmr.model.captioning.batches import BATCH
from lstmr.model.captioning.caption_file import CaptionFile, open_caption_file
from lstmr.model.captioning.order import in_order, plan, split
from lstmr.model.captioning.photo_files import Plots, Sidecars
from lstmr.model.captioning.photos import Photo, list_photos, with_ocr_records
from lstmr.model.captioning.request import Captioning, InProcess, Request
from lstmr.model.captioning.results import Caption, Outcome
from lstmr.pipeline.engines.devices import resolve_device, usable_gpus
from lstmr.pipeline.execution.extract import as_typed
from lstmr.pipeline.progress import progress_bar
from lstmr.pipeline.readers.sources.files import local_file

FEW = 8  # Photos that one process has done before workers would have started.
WAITING_BATCHES = 4  # Per worker. Beyond that, a file's rows do not wait for a batch that is late.


class Outputs(NamedTuple):
    file: Path | None = None
    sidecars: bool = False
    plots: Path | None = None
    keep_order: bool = True  # However long a photo takes.


class Tally(NamedTuple):
    captioned: int
    skipped: int
    failed: int


def caption_all(
    request: Request,
    locations: Sequence[str],
    outputs: Outputs,
    report: Callable[[Outcome], None],
    workers: int | None = None,
    scheduler: str | None = None,
) -> Tally:
    if scheduler and workers:
        raise InputError("--workers sizes a local cluster, and --scheduler uses an existing one. Give one.")
    photos: Sequence[Photo] = list_photos(locations)
    with ExitStack() as stack:
        sidecars = Sidecars(photos) if outputs.sidecars else None
        file = stack.enter_context(open_caption_file(outputs.file)) if outputs.file else None
        stores = [each for each in (file, sidecars) if each]
        done = {each.number for each in photos if stores and all(store.has(each) for store in stores)}
        lacking = [photo for photo in photos if photo.number not in done]
        captioning, workers = _start(stack, request, photos, lacking, workers, scheduler)
        if lacking or (file and file.needs_proof):
            photos = with_ocr_records(photos, captioning.loaded.ocr_files)
        if file:
            _begin(file, request, captioning, photos, workers)
        plots = Plots(outputs.plots, photos) if outputs.plots else None
        batches = [[photos[number] for number in each] for each in plan(len(photos), done, workers)]
        advance = stack.enter_context(progress_bar("Captioning", len(lacking), sum_up=len(lacking) > FEW))

        def results() -> Iterator[tuple[int, tuple[Photo, Outcome]]]:
            for batch in captioning.caption(batches):
                new = [
                    (photo.number, (photo, outcome)) for photo, outcome in batch if photo.number not in done
                ]
                yield from new
                advance(len(new))

        failed, patience = 0, math.inf if outputs.keep_order else WAITING_BATCHES * BATCH * max(workers, 1)
        for photo, outcome in in_order(results(), (each.number for each in lacking), patience):
            if isinstance(outcome, Caption):
                if plots:  # First, since a photo that is in the others is not done again.
                    plots.add(photo, outcome)
                for store in (each for each in stores if not each.has(photo)):
                    store.add(photo, outcome)
            else:
                failed += 1
            report(outcome)
    return Tally(len(lacking) - failed, len(done), failed)


def _start(
    stack: ExitStack,
    request: Request,
    photos: Sequence[Photo],
    lacking: Sequence[Photo],
    workers: int | None,
    scheduler: str | None,
) -> tuple[Captioning, int]:
    """Also gives the number of workers that the batches are cut for, which a restart must not change."""
    if not scheduler and len(photos) <= (1 if workers else FEW):
        return InProcess(request), 0
    from lstmr.model.captioning.workers import OnWorkers
    from lstmr.pipeline.execution import cluster

    if scheduler:
        files = (local_file(photo.name) for photo in lacking)
        image = next((str(Path(each).absolute()) for each in files if each and Path(each).exists()), None)
        pool = stack.enter_context(cluster.remote_pool(scheduler, None, image))
        return OnWorkers(request, pool, is_remote=True), max(1, pool.size())
    request = request._replace(device=resolve_device(request.device))
    if request.device == "cuda":  # A worker without a GPU would get no batch.
        workers = min(workers or len(photos), len(usable_gpus()))
    workers = workers or cluster.default_workers(request.device)
    if not lacking:  # The run is loaded only to be compared with the file's.
        return InProcess(request), workers
    needed = min(workers, len(split(range(len(lacking)), workers)))
    pool = stack.enter_context(cluster.local_pool(needed, request.device))
    return OnWorkers(request, pool, is_remote=False), workers


def _begin(
    file: CaptionFile, request: Request, captioning: Captioning, photos: Sequence[Photo], workers: int
) -> None:
    if file.needs_proof:
        last = max((photo.number for photo in photos if file.has(photo)), default=-1)
        again = [[photos[at] for at in each] for each in split(range(len(photos)), workers) if last in each]
        outcomes = (outcome for batch in captioning.caption(again) for _, outcome in batch)
        file.check_proof([each for each in outcomes if isinstance(each, Caption)])
    engines = [str(as_typed(each)) for each in request.ocr]
    run = {"identity": captioning.loaded.identity, "ocr": engines, "plain": request.as_scored}
    call = [request.run, *(f"--ocr {each}" for each in request.ocr), *["--plain"] * request.as_scored]
    file.begin(run, f"`{' '.join(call)}`")
