"""From a transformers model's folder to an OpenVINO file in the cache, once per machine."""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lstmr.manifests.errors import InputError, counted
from lstmr.pipeline.files import publish

log = logging.getLogger(__name__)


def load_whole(architecture: Any, folder: Path, noun: str, **options: Any) -> Any:
    """`from_pretrained`, which by itself would fill missing weights with random ones."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, report = architecture.from_pretrained(folder, output_loading_info=True, **options)
    except Exception as error:
        raise InputError(f"{folder} does not hold a {noun} that can be loaded: {error}") from None
    if absent := sorted(report["missing_keys"]):
        raise InputError(
            f"{folder} is not a whole {noun}: it lacks {counted(len(absent), 'weight')}, such as {absent[0]}."
        )
    return model


def convert_once(target: Path, title: str, convert: Callable[[Path], Any]) -> None:
    """Write OpenVINO's two files. `target`, the .xml, appears last, so its presence means both are whole.

    `convert` gives the model, and gets a folder for files that must last until that is saved.
    """
    if target.exists():
        return
    import openvino
    from filelock import FileLock

    with FileLock(target.with_suffix(".lock")):
        if target.exists():
            return
        log.info("Converting %s for the CPU, once, into %s", title, target.parent)
        with tempfile.TemporaryDirectory(dir=target.parent) as name:
            written = Path(name) / target.name
            openvino.save_model(convert(Path(name)), written, compress_to_fp16=False)
            publish(written.with_suffix(".bin"), target.with_suffix(".bin"))
            publish(written, target)
