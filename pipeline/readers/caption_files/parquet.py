"""Parquet, with or without embedded images."""

from lstmr.pipeline.readers.caption_files.formats import CAPTION_FORMATS, Rows, numbered
from lstmr.pipeline.readers.columns import Fields
from lstmr.pipeline.readers.sources.archive import damage_explained
from lstmr.pipeline.readers.sources.parquet import Parquet


@CAPTION_FORMATS.register("Parquet", lambda kind, _: kind in (".parquet", ".pq"))
def parquet_rows(path: str, fields: Fields) -> Rows:
    with damage_explained(path):
        return numbered(Parquet(path).rows(fields), path)
