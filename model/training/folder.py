"""Claiming a run's folder, and filling it so that a kill at any moment leaves it usable."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lstmr.manifests.errors import InputError
from lstmr.manifests.schema import check_name
from lstmr.model.family import FAMILIES, find_family
from lstmr.model.run import CARD, CHECKPOINT, DESCRIPTION, LOG, START, WEIGHTS, read_description
from lstmr.pipeline.files import TEMPORARY, write_json
from lstmr.pipeline.store.recipe import LOCAL_MODEL, RECIPE

TENSORBOARD, SCORES = "tensorboard", "scores-{}.json"


def run_folder(work: Path | str, name: str) -> Path:
    try:
        return Path(work) / "runs" / check_name(name)
    except ValueError as error:
        raise InputError(f"--run: {error}") from None


def claim(folder: Path, stack: ExitStack, resume: bool, overwrite: bool) -> dict[str, Any] | None:
    """Lock the run until the stack closes, and return its description if it is to be continued."""
    try:
        stack.enter_context(FileLock(folder.with_name(f".{folder.name}.lock"), timeout=0))
    except Timeout:
        raise InputError(f"Another process is training {folder}. Wait, or choose another --run.") from None
    for leftover in folder.glob(f".*{TEMPORARY}"):
        if leftover.is_file():
            leftover.unlink()
    if overwrite or not (folder / DESCRIPTION).exists():
        if not overwrite and (folder / WEIGHTS).exists():
            raise InputError(f"{folder} holds weights but no {DESCRIPTION}. Replace it with --overwrite.")
        return None
    earlier = read_description(folder)
    if resume:
        return earlier
    way_on = "Choose another --run" if earlier["result"] else "Continue it with --resume"
    raise InputError(f"The run {folder} already exists. {way_on}, or replace it with --overwrite.")


def clear(folder: Path, overwrite: bool) -> None:
    """Remove what lstmr wrote there, and nothing of the user's. The description goes last."""
    if overwrite and folder.exists():
        own = [name for family in FAMILIES for name in find_family(family).run_files]
        patterns = [
            CHECKPOINT,
            LOG,
            WEIGHTS,
            START,
            CARD,
            RECIPE,
            LOCAL_MODEL,
            *own,
            SCORES.format("[0-9a-f]" * 8),
        ]
        for pattern in (*patterns, f"{TENSORBOARD}/events.out.tfevents.*", DESCRIPTION):
            for path in folder.glob(pattern):
                path.unlink()
    folder.mkdir(exist_ok=True)


def describe(folder: Path, description: dict[str, Any]) -> None:
    write_json(folder / DESCRIPTION, description, indent=2)
