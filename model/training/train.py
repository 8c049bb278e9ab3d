"""Starting, resuming and finishing a run. The loop itself is in loop.py."""

import importlib.util
import logging
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from lstmr.manifests.errors import InputError
from lstmr.manifests.schema import DEFAULT_VARIANT, check_name
from lstmr.manifests.settings import Settings, default_preset, load_settings, parse_overrides
from lstmr.model import run as runs
from lstmr.model.lstm_r.loading import Loader, build_lexicon
from lstmr.model.training.distributed import join_ranks
from lstmr.model.training.loop import Entry, Trainer
from lstmr.model.training.splits import divide
from lstmr.model.training.tuning import tuned_cpu
from lstmr.pipeline.files import TEMPORARY
from lstmr.pipeline.prepared.variant import Variant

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
    device: str = "auto",
) -> dict[str, Any]:
    """Train WORK/runs/RUN, and return the JSON of `lstmr train`. On resuming, None keeps a choice."""
    folder = run_folder(work, run)
    if resume and overwrite:
        raise InputError("--resume continues a run and --overwrite replaces it. Give only one.")
    if tensorboard and not importlib.util.find_spec("tensorboard"):
        raise InputError("--tensorboard needs TensorBoard: pip install tensorboard")
    with ExitStack() as stack:
        ranks = stack.enter_context(join_ranks(device))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(tuned_cpu())
        if not ranks.first:
            logging.disable(logging.INFO)
        earlier = ranks.on_first(lambda: _claim(folder, stack, resume, overwrite))
        data = Variant(Path(work), variant or (earlier["variant"] if earlier else DEFAULT_VARIANT))
        description = _describe(data, earlier, preset, overrides, seed)
        if earlier and earlier["result"]:
            log.info("%s is already finished.", folder)
            ranks.on_first(lambda: (folder / runs.CHECKPOINT).unlink(missing_ok=True))
            return _summary(folder, earlier)

        data.mention_failures()
        settings = Settings(**description["settings"])
        training, validation, set_aside = divide(data.items, settings.held_out)
        description["held_out"] = [str(item.id) for item in validation] if set_aside else []
        lexicon = build_lexicon(data, training, settings)
        torch.default_generator.manual_seed(description["seed"])
        model = runs.Run(folder, description, lexicon, ranks.device)
        trainer = Trainer(model, Loader(model, data, training), validation, ranks)
        _announce(model, len(training), len(validation), set_aside)
        if earlier:
            trainer.restore()
        else:
            ranks.on_first(lambda: _create(model, data, overwrite))

        board = None
        if tensorboard and ranks.first:
            from torch.utils.tensorboard import SummaryWriter

            board = stack.enter_context(SummaryWriter(str(folder / "tensorboard")))
        kept = trainer.fit(lambda entry: _report(entry, settings, board))
        seconds = round(sum(entry["seconds"] for entry in trainer.progress.log), 2)
        description["result"] = {"epoch": kept["epoch"], "CIDEr-D": kept["CIDEr-D"], "seconds": seconds}
        ranks.on_first(lambda: _finish(model))
        return _summary(folder, description)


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


def _describe(
    data: Variant,
    earlier: dict[str, Any] | None,
    preset: str | None,
    overrides: Sequence[str],
    seed: int | None,
) -> dict[str, Any]:
    if earlier and preset in (None, earlier["preset"]):
        preset = earlier["preset"]
        settings = Settings.parse(earlier["settings"] | parse_overrides(overrides), "--set")
    else:
        preset = preset or default_preset(len(divide(data.items, 0)[0]))
        settings = load_settings(preset, overrides)
    chosen = {"variant": data.name, "preset": preset, "seed": (earlier["seed"] if earlier else 0)}
    if seed is not None:
        chosen["seed"] = seed
    if earlier:
        before = earlier | Settings.parse(earlier["settings"], runs.DESCRIPTION).model_dump()
        for key, value in (chosen | settings.model_dump()).items():
            if before[key] != value:
                raise InputError(
                    f"This run was started with {key}={before[key]}, not {value}. Resume it as it was, "
                    "choose another --run, or start again with --overwrite."
                )
        if not earlier["result"] and earlier["digest"] != data.digest:
            raise InputError(
                f'The data of variant "{data.name}" has changed since this run started, so it cannot be '
                "resumed. Choose another --run, or start again with --overwrite."
            )
    rest = {"settings": settings.model_dump(), "layout": asdict(data.layout), "digest": data.digest}
    return {"format": runs.FORMAT, **chosen, **rest, "result": None}


def _announce(model: runs.Run, training: int, validation: int, set_aside: bool) -> None:
    weights = sum(weight.numel() for weight in model.network.parameters())
    log.info(
        f"Preset {model.description['preset']} on {model.device}: {training:,} training images, "
        f"{len(model.lexicon.words):,} words, {weights:,} weights."
    )
    if set_aside:
        log.info(f'There is no validation split, so {validation:,} of the images are set aside as "val".')


def _create(model: runs.Run, data: Variant, overwrite: bool) -> None:
    """An old run goes only now, when the new one is known to be usable. The description comes last."""
    if overwrite and model.folder.exists():
        for name in (runs.CHECKPOINT, runs.WEIGHTS, runs.DESCRIPTION):
            (model.folder / name).unlink(missing_ok=True)
        shutil.rmtree(model.folder)
    model.folder.mkdir(exist_ok=True)
    data.save_recipe(model.folder, runs.WANTED)
    model.save_description()


def _finish(model: runs.Run) -> None:
    model.save_description()
    (model.folder / runs.CHECKPOINT).unlink()


def _report(entry: Entry, settings: Settings, board: Any) -> None:
    figures = {"loss": entry["loss"]}
    if entry["CIDEr-D"] is not None:
        figures["CIDEr-D"] = entry["CIDEr-D"]
    shown = ", ".join(f"{name} {value:.2f}" for name, value in figures.items())
    log.info(f"Epoch {entry['epoch']}/{settings.epochs}: {shown}, {entry['seconds']:.0f} s")
    if board:
        for name, value in figures.items():
            board.add_scalar(name, value, entry["epoch"])


def _summary(folder: Path, description: dict[str, Any]) -> dict[str, Any]:
    return {
        "run": str(folder),
        **{key: description[key] for key in ("variant", "preset", "seed")},
        **description["result"],
    }
