"""Reading the file or folder of a `file:` source, and matching its records to images."""

from collections.abc import Collection
from pathlib import Path

from lstmr.manifests.errors import InputError
from lstmr.pipeline.ocr_files.record import OcrRecord
from lstmr.pipeline.ocr_files.rows import read_row
from lstmr.pipeline.readers.names import match_names
from lstmr.pipeline.readers.text_files import as_id, read_json

__all__ = ["OcrRecord", "read_ocr_source"]


def read_ocr_source(path: Path | str, image_ids: Collection[str]) -> dict[str, OcrRecord]:
    """The records of those images that the source has."""
    rows = {str(as_id(row["image_id"], path)): row for row in read_json(Path(path))["data"]}
    pairs = match_names(image_ids, rows, path)
    if not pairs:
        raise InputError(f"{path} matches no image.")
    return {image: read_row(rows[name], f"{path}, image {name}") for image, name in pairs.items()}
