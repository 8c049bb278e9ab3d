"""Starting, resuming and finishing a run. The loop itself is in loop.py."""

import ast
import importlib.util
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from dask.system import CPU_COUNT

from lstmr.manifests.errors import InputError
from lstmr.manifests.schema import DEFAULT_VARIANT
from lstmr.model import run as runs
from lstmr.model.family import find_family
from lstmr.model.inputs import open_inputs
from lstmr.model.training import degenerate
from lstmr.model.training.card import write_card
from lstmr.model.training.checkpoint import Entry
from lstmr.model.training.choices import START_AGAIN, Parent, Request
from lstmr.model.training.data import TrainingSet
from lstmr.model.training.distributed import ProcessGroup, join_processes
from lstmr.model.training.folder import TENSORBOARD, claim, clear, describe, run_folder
from lstmr.model.training.loop import Trainer
from lstmr.pipeline.execution.preparation import Cluster
from lstmr.pipeline.files import hash_value
from lstmr.pipeline.prepared.run_inputs import RunInputs
from lstmr.pipeline.prepared.splits import divide
from lstmr.pipeline.prepared.variant import Variant, mention_failures
from lstmr.pipeline.records import Layout
from lstmr.pipeline.store.recipe import Recipe
from lstmr.version import __version__, source_files

log = logging.getLogger(__name__)


def train(
    work: Path | str,
    run: str,
    *,
    variant: str | None = None,
    preset: str | None = None,
    overrides: Sequence[str] = (),
    seed: int | None = None,
    source: Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    tensorboard: bool = False,
    loader_workers: int | None = None,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Train WORK/runs/RUN, and return the JSON of `lstmr train`. On resuming, None keeps a choice."""
    folder = run_folder(work, run)
    if resume and overwrite:
        raise InputError("--resume continues a run and --overwrite replaces it. Give only one.")
    if tensorboard and not importlib.util.find_spec("tensorboard"):
        raise InputError("--tensorboard needs TensorBoard: pip install tensorboard")
    with ExitStack() as stack:
        group = stack.enter_context(join_processes(device))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(flushing_denormals())
        if not group.is_main:
            logging.disable(logging.INFO)
        earlier = group.on_main(lambda: claim(folder, stack, resume, overwrite))
        data = Variant(Path(work), variant or (earlier["variant"] if earlier else DEFAULT_VARIANT))
        request, parent = Request(preset, overrides, seed, source), None
        if earlier:
            description, settings = request.resumed(data, folder, earlier)
            if description["result"]:
                log.info(f"{folder} is already finished. --set epochs=N trains it longer.")
                return _summary(folder, description)
            parent = _own_start(folder, description, settings) if "from" in description else None
        elif source:
            description, settings, parent = request.derived(data, folder)
        else:
            description, settings = request.new(data)

        kind, settings = find_family(description["family"]), settings.for_device(group.device.type)
        cluster = Cluster(group.device.type, workers, scheduler)
        inputs = open_inputs(data, kind.stages(settings), cluster, parent.folder if parent else None)
        inputs.layout = parent.layout if parent else inputs.layout
        mention_failures(inputs.failed)
        training, validation, set_aside = divide(inputs.items, settings.held_out)
        origin = provenance(inputs)
        if earlier:
            _check_same_data(folder, earlier, inputs, origin)
        else:
            description = {
                "format": runs.FORMAT,
                **description,
                "settings": settings.model_dump(),
                "layout": asdict(inputs.layout),
                **origin,
                "held_out": [str(item.id) for item in validation] if set_aside else [],
                "result": None,
            }
        family = (parent.family.extended if parent else kind.create)(settings, inputs, training)
        torch.default_generator.manual_seed(description["seed"])
        model = runs.Run(folder, description, family, group.device)
        if parent:
            family.inherit(model.network, parent.family, parent.weights)
        else:
            family.initialise(model.network, inputs, training)
        readers = _default_workers(group) if loader_workers is None else loader_workers
        trainer = Trainer(model, TrainingSet(family, inputs, training), validation, group, readers)
        _announce(trainer, set_aside)
        if group.is_main:
            degenerate.check_references(validation)
        if earlier:
            trainer.restore()
            group.on_main(lambda: describe(folder, description))
        else:
            group.on_main(lambda: _create(trainer, overwrite))

        board = None
        if tensorboard and group.is_main:
            from torch.utils.tensorboard import SummaryWriter

            board = stack.enter_context(SummaryWriter(str(folder / TENSORBOARD)))
        kept = trainer.fit(lambda entry: _report(entry, settings.epochs, board))
        degenerate.check_captions(kind, trainer.kept_captions, validation)
        seconds = round(sum(entry["seconds"] for entry in trainer.progress.log), 2)
        description["result"] = {"epoch": kept["epoch"], "CIDEr-D": kept["CIDEr-D"], "seconds": seconds}
        group.on_main(lambda: write_card(folder, description, training, validation))
        group.on_main(lambda: _finish(folder, description))
        return _summary(folder, description)


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Adam's moments of rare words decay into denormal floats, which a CPU is slow to multiply."""
    np.finfo(np.float32), np.finfo(np.float64)  # numpy warns if it first works these out while flushing.
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def provenance(inputs: RunInputs) -> dict[str, str]:
    """What a run is made from."""
    return {"digest": inputs.variant.digest, "fingerprint": inputs.fingerprint(), "lstmr": _code_version()}


@cache
def _code_version() -> str:
    """A checkout changes between version numbers, so the code is hashed too, without its comments."""
    return (
        f"{__version__}+{hash_value([ast.dump(ast.parse(path.read_bytes())) for path in source_files()])[:8]}"
    )


def _default_workers(group: ProcessGroup) -> int:
    """On a CPU, readers would only take cores from the network."""
    return min(max(CPU_COUNT // group.world_size - 1, 1), 8) if group.device.type == "cuda" else 0


def _check_same_data(
    folder: Path, earlier: dict[str, Any], inputs: RunInputs, origin: dict[str, str]
) -> None:
    changed = any(earlier.get(key, origin[key]) != origin[key] for key in ("digest", "fingerprint"))
    reason = Recipe.load(folder).changes(inputs.recipe())
    if changed or reason:
        raise InputError(
            f'The data of variant "{inputs.variant.name}" has changed since this run started'
            f"{f' ({reason})' if reason else ''}, so it cannot be resumed. Start another run from its "
            f"weights with --from, {START_AGAIN}."
        )


def _announce(trainer: Trainer, set_aside: bool) -> None:
    run, weights = trainer.run, sum(weight.numel() for weight in trainer.weights)
    log.info(
        f"Preset {run.description['preset']} on {run.device}: "
        f"{len(trainer.data.items):,} training images, {weights:,} weights."
    )
    if set_aside:
        count = len(trainer.validation)
        log.info(f'There is no validation split, so {count:,} of the images are set aside as "val".')


def _create(trainer: Trainer, overwrite: bool) -> None:
    """An old run goes only now, when the new one is known to be usable. The description makes it a run."""
    run, folder = trainer.run, trainer.folder
    clear(folder, overwrite)
    trainer.data.inputs.save_recipe(folder)
    run.family.save(folder)
    if "from" in run.description:  # It must be able to resume without its parent.
        runs.write_tensors(folder / runs.START, runs.learnt_state(run.network))
    describe(folder, run.description)


def _own_start(folder: Path, description: dict[str, Any], settings: Any) -> Parent:
    layout = Layout(**description["layout"])
    with runs.intact(folder):
        family = find_family(description["family"]).load(settings, layout, folder)
    start = folder / runs.START if (folder / runs.START).exists() else folder / runs.WEIGHTS
    own = runs.Run(folder, description, family, torch.device("cpu"))
    return Parent(folder, family, layout, own.migrated(runs.read_tensors(start)[0]))


def _finish(folder: Path, description: dict[str, Any]) -> None:
    describe(folder, description)
    (folder / runs.START).unlink(missing_ok=True)


def _report(entry: Entry, epochs: int, board: Any) -> None:
    figures = {"loss": entry["loss"]}
    if entry["CIDEr-D"] is not None:
        figures["CIDEr-D"] = entry["CIDEr-D"]
    shown = ", ".join(f"{name} {value:.2f}" for name, value in figures.items())
    log.info(f"Epoch {entry['epoch']}/{epochs}: {shown}, {entry['seconds']:.0f} s")
    if board:
        for name, value in figures.items():
            board.add_scalar(name, value, entry["epoch"])


def _summary(folder: Path, description: dict[str, Any]) -> dict[str, Any]:
    return {
        "run": str(folder),
        **{key: description[key] for key in ("variant", "preset", "seed")},
        **description["result"],
    }
