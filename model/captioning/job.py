"""`lstmr caption`: caption the photos that the outputs lack, and write each as it comes."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from lstmr.manifests.errors import InputError
from lstmr.model.captioning.caption_file import CaptionFile, open_caption_file
from lstmr.model.captioning.loaded_run import BATCH, LoadedRun, Request
from lstmr.model.captioning.photo_files import Plots, Sidecars
from lstmr.model.captioning.photos import Photo, list_photos, with_ocr_records
from lstmr.model.captioning.results import Caption, Outcome
from lstmr.model.captioning.workers import OnWorkers, start_workers
from lstmr.pipeline.execution.preparation import Cluster
from lstmr.pipeline.progress import progress_bar

FEW = 8  # Photos that one process has done before workers would have started.
MOST_WAITING = 20 * BATCH  # Beyond that, a file's rows do not wait for a photo that is late.
PROOF = 5  # Photos.
Result = tuple[Photo, Outcome]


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
    cluster: Cluster,
) -> Tally:
    photos: Sequence[Photo] = list_photos(locations)
    with ExitStack() as stack:
        sidecars = Sidecars(photos) if outputs.sidecars else None
        plots = Plots(outputs.plots) if outputs.plots else None
        file = stack.enter_context(open_caption_file(outputs.file)) if outputs.file else None
        store = file or sidecars
        replaced = {each.number for each in photos if file and file.has_another_picture(each)}
        done = {each.number for each in photos if store and store.has(each)} - replaced
        wanted = [
            each.number
            for each in photos
            if each.number not in replaced and (each.number not in done or (plots and not plots.has(each)))
        ]
        captioner: LoadedRun | OnWorkers
        if cluster.checked().scheduler or len(wanted) > (1 if cluster.workers else FEW):
            captioner = start_workers(stack, request, [photos[number] for number in wanted], cluster)
        else:
            captioner = LoadedRun(request)
        if wanted or (file and file.needs_proof):
            photos = with_ocr_records(photos, captioner.facts.ocr_files)
        if file:
            _begin(file, request, captioner, photos)
            for number in sorted(replaced):
                report(_replaced(photos[number], file))
        for number in sorted(done) if file and sidecars else ():
            assert file and sidecars
            sidecars.add(photos[number], file.caption_of(photos[number]), file.draft_of(photos[number]))

        advance = stack.enter_context(progress_bar("Captioning", len(wanted), sum_up=len(wanted) > FEW))
        results, failed = captioner.caption([photos[number] for number in wanted]), 0
        ordered = in_order(results, wanted, math.inf if outputs.keep_order else MOST_WAITING)
        for count, (photo, outcome) in enumerate(ordered, 1):
            is_new = photo.number not in done
            if isinstance(outcome, Caption):
                if plots:
                    plots.add(photo, outcome, file.caption_of(photo) if file and not is_new else None)
                if sidecars and is_new:
                    sidecars.add(photo, outcome.caption)
                if file and not file.has(photo):
                    file.add(photo, outcome)
            else:
                failed += 1
            if is_new or not isinstance(outcome, Caption):
                report(outcome)
            if count % BATCH == 0 or count == len(wanted):  # A batch's first photo says nothing of the pace.
                advance(count % BATCH or BATCH)
        if file:
            file.restore_lost_rows()
    return Tally(max(len(set(wanted) - done) - failed, 0), len(done), failed + len(replaced))


def _begin(
    file: CaptionFile, request: Request, captioner: LoadedRun | OnWorkers, photos: Sequence[Photo]
) -> None:
    if file.needs_proof:
        results = captioner.caption([photo for photo in photos if file.has(photo)][-PROOF:])
        file.check_proof([(photo, each) for photo, each in results if isinstance(each, Caption)])
    engines = [
        f"{engine}:{Path(argument).name}"
        for engine, _, argument in (each.partition(":") for each in request.ocr)
    ]
    run = {"identity": captioner.facts.identity, "ocr": engines, "plain": request.as_scored}
    flags = [*(f"--ocr {each}" for each in request.ocr), *(f"--set {each}" for each in request.overrides)]
    file.begin(run, f"`{' '.join([request.run, *flags, *['--plain'] * request.as_scored])}`", photos)


def _replaced(photo: Photo, file: CaptionFile) -> InputError:
    return InputError(
        f"{photo.name} is another picture than the one that its row in {file.path} was written for. "
        "Delete that row to have it captioned, or give -o another file."
    )


def in_order(results: Iterable[Result], numbers: Iterable[int], patience: float) -> Iterator[Result]:
    """In the order of `numbers`, but for a photo that keeps more than `patience` others waiting."""
    expected, waiting, passed = deque(numbers), {}, set()
    for result in results:
        if result[0].number in passed:
            yield result
            continue
        waiting[result[0].number] = result
        while expected and (expected[0] in waiting or len(waiting) > patience):
            if (first := expected.popleft()) in waiting:
                yield waiting.pop(first)
            else:
                passed.add(first)
