"""MMF's imdb."""

from pathlib import Path

from lstmr.pipeline.readers.caption_files.formats import CAPTION_FORMATS, Rows, numbered
from lstmr.pipeline.readers.columns import Fields
from lstmr.pipeline.readers.mmf.pickles import read_imdb


@CAPTION_FORMATS.register("MMF's imdb", lambda kind, _: kind == ".npy")
def imdb_rows(path: str, fields: Fields) -> Rows:
    return numbered(read_imdb(Path(path)), path)
