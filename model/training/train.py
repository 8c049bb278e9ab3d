"""Starting, resuming and finishing a run. The loop itself is in loop.py."""

import importlib.util
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from dask.system import CPU_COUNT
from filelock import FileLock, Timeout

from lstmr.manifests.errors import InputError
from lstmr.manifests.schema import DEFAULT_VARIANT, check_name
from lstmr.manifests.settings import TrainingSettings, default_preset, parse_overrides
from lstmr.model import run as runs
from lstmr.model.family import family_of, find_family, load_settings
from lstmr.model.training import advice
from lstmr.model.training.checkpoint import Entry
from lstmr.model.training.data import TrainingSet
from lstmr.model.training.distributed import ProcessGroup, join_processes
from lstmr.model.training.loop import Trainer
from lstmr.model.training.splits import divide
from lstmr.pipeline.files import TEMPORARY, hash_file, hash_value, write_json
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.stages.base import Wanted
from lstmr.version import __version__

log = logging.getLogger(__name__)


def train(
    work: Path | str,
    run: str,
    *,
    variant: str | None = None,
    preset: str | None = None,
    overrides: Sequence[str] = (),
    seed: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    tensorboard: bool = False,
    loader_workers: int | None = None,
    device: str = "auto",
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
        earlier = group.on_main(lambda: _claim(folder, stack, resume, overwrite))
        data = Variant(Path(work), variant or (earlier["variant"] if earlier else DEFAULT_VARIANT))
        choices, settings = _choose(data, earlier, preset, overrides, seed)
        if earlier and earlier["result"]:
            log.info("%s is already finished.", folder)
            group.on_main(lambda: (folder / runs.CHECKPOINT).unlink(missing_ok=True))
            return _summary(folder, earlier)

        kind = find_family(choices["family"])
        data.require(kind.stages(settings), group.device.type)
        data.mention_failures()
        training, validation, set_aside = divide(data.items, settings.held_out)
        origin = provenance(data, kind.stages(settings))
        if earlier and any(earlier.get(key, origin[key]) != origin[key] for key in ("digest", "fingerprint")):
            raise InputError(
                f'The data of variant "{data.name}" has changed since this run started, so it cannot be '
                "resumed. Choose another --run, or start again with --overwrite."
            )
        description = earlier or {
            "format": runs.FORMAT,
            **choices,
            "settings": settings.model_dump(),
            "layout": asdict(data.layout),
            **origin,
            "held_out": [str(item.id) for item in validation] if set_aside else [],
            "result": None,
        }
        family = kind.create(settings, data, training)
        torch.default_generator.manual_seed(description["seed"])
        model = runs.Run(folder, description, family, group.device)
        family.initialise(model.network, data, training)
        workers = _default_workers(group) if loader_workers is None else loader_workers
        trainer = Trainer(model, TrainingSet(family, data, training), validation, group, workers)
        _announce(trainer, set_aside)
        if group.is_main:
            advice.check_data(kind, training, validation)
        if earlier:
            trainer.restore()
        else:
            group.on_main(lambda: _create(folder, model, data, overwrite))

        board = None
        if tensorboard and group.is_main:
            from torch.utils.tensorboard import SummaryWriter

            board = stack.enter_context(SummaryWriter(str(folder / "tensorboard")))
        kept = trainer.fit(lambda entry: _report(entry, settings.epochs, board))
        advice.check_captions(kind, trainer.kept_captions, validation)
        seconds = round(sum(entry["seconds"] for entry in trainer.progress.log), 2)
        description["result"] = {"epoch": kept["epoch"], "CIDEr-D": kept["CIDEr-D"], "seconds": seconds}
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


def provenance(data: Variant, stages: Wanted) -> dict[str, str]:
    """What a run is made from. A checkout changes between version numbers, so the code is hashed too."""
    package = Path(runs.__file__).parents[1]
    sources = sorted(path for part in ("model", "pipeline") for path in (package / part).rglob("*.py"))
    version = f"{__version__}+{hash_value(list(map(hash_file, sources)))[:8]}"
    return {"digest": data.digest, "fingerprint": data.fingerprint(stages), "lstmr": version}


def _default_workers(group: ProcessGroup) -> int:
    """On a CPU, readers would only take cores from the network."""
    return min(max(CPU_COUNT // group.world_size - 1, 1), 8) if group.device.type == "cuda" else 0


def run_folder(work: Path | str, name: str) -> Path:
    try:
        return Path(work) / "runs" / check_name(name)
    except ValueError as error:
        raise InputError(f"--run: {error}") from None


def _claim(folder: Path, stack: ExitStack, resume: bool, overwrite: bool) -> dict[str, Any] | None:
    """Lock the run until the stack closes, and return its description if it is to be continued."""
    try:
        stack.enter_context(FileLock(folder.with_name(f".{folder.name}.lock"), timeout=0))
    except Timeout:
        raise InputError(f"Another process is training {folder}. Wait, or choose another --run.") from None
    for leftover in folder.glob(f".*{TEMPORARY}"):
        if leftover.is_file():
            leftover.unlink()
    if overwrite or not (folder / runs.DESCRIPTION).exists():
        if not overwrite and (folder / runs.WEIGHTS).exists():
            raise InputError(
                f"{folder} holds weights but no {runs.DESCRIPTION}. Replace it with --overwrite."
            )
        return None
    earlier = runs.read_description(folder)
    if resume:
        return earlier
    way_on = "Choose another --run" if earlier["result"] else "Continue it with --resume"
    raise InputError(f"The run {folder} already exists. {way_on}, or replace it with --overwrite.")


def _choose(
    data: Variant,
    earlier: dict[str, Any] | None,
    preset: str | None,
    overrides: Sequence[str],
    seed: int | None,
) -> tuple[dict[str, Any], TrainingSettings]:
    """The run's choices and settings. Those of a run that is resumed cannot change."""
    if not earlier:
        preset = preset or default_preset(len(divide(data.items, 0)[0]))
        choices = {"family": family_of(preset), "variant": data.name, "preset": preset, "seed": seed or 0}
        return choices, load_settings(preset, overrides)
    parse = find_family(earlier["family"]).Settings.parse
    settings = parse(earlier["settings"], runs.DESCRIPTION)
    before, asked = earlier | settings.model_dump(), {"variant": data.name, "preset": preset, "seed": seed}
    if preset in (None, earlier["preset"]):
        asked |= parse(earlier["settings"] | parse_overrides(overrides), "--set").model_dump()
    for key, value in asked.items():
        if value not in (None, before[key]):
            raise InputError(
                f"This run was started with {key}={before[key]}, not {value}. Resume it as it was, "
                "choose another --run, or start again with --overwrite."
            )
    return earlier, settings


def _announce(trainer: Trainer, set_aside: bool) -> None:
    run, weights = trainer.run, sum(weight.numel() for weight in trainer.weights)
    log.info(
        f"Preset {run.description['preset']} on {run.device}: "
        f"{len(trainer.data.items):,} training images, {weights:,} weights."
    )
    if set_aside:
        count = len(trainer.validation)
        log.info(f'There is no validation split, so {count:,} of the images are set aside as "val".')


def _create(folder: Path, model: runs.Run, data: Variant, overwrite: bool) -> None:
    """An old run goes only now, when the new one is known to be usable. The description comes last."""
    if overwrite and folder.exists():
        for name in (runs.CHECKPOINT, runs.WEIGHTS, runs.DESCRIPTION):
            (folder / name).unlink(missing_ok=True)
        shutil.rmtree(folder)
    folder.mkdir(exist_ok=True)
    data.save_recipe(folder, model.stages)
    model.family.save(folder)
    write_json(folder / runs.DESCRIPTION, model.description, indent=2)


def _finish(folder: Path, description: dict[str, Any]) -> None:
    write_json(folder / runs.DESCRIPTION, description, indent=2)
    (folder / runs.CHECKPOINT).unlink()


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
