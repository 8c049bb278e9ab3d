"""A folder or an archive whose images have their captions with them."""

from lstmr.pipeline.readers.caption_files.formats import CAPTION_FORMATS, Rows
from lstmr.pipeline.readers.columns import Fields
from lstmr.pipeline.readers.folders import Folders


@CAPTION_FORMATS.register(
    "a folder", lambda kind, _: kind in ("folder", ".zip", ".tar", ".tgz", ".xz", ".bz2")
)
def sidecar_rows(path: str, fields: Fields) -> Rows:
    for item in Folders(fields=fields).items([path]):
        row = {fields.image or "file_name": item.file, fields.caption or "caption": item.captions}
        yield path, row | {"split": item.split}
