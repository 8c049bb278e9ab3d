"""Write a WORK's words as a worse OCR would give them: in one split, a share is lost, cut off or misspelt.

python -m benchmarks.damage WORK damaged.jsonl
lstmr prepare WORK --variant damaged --ocr file:damaged.jsonl
"""

import json
from pathlib import Path

import click
import numpy as np

from lstmr.pipeline.features.misreading import misread
from lstmr.pipeline.prepared.ocr_export import export_ocr
from lstmr.pipeline.prepared.variant import Variant


@click.command(help=__doc__)
@click.argument("work", type=click.Path(exists=True, path_type=Path))
@click.argument("output", type=click.Path(path_type=Path))
@click.option("--split", default="val", show_default=True)
@click.option("--share", type=click.FloatRange(0, 1), default=0.3, show_default=True)
def main(work: Path, output: Path, split: str, share: float) -> None:
    export_ocr(variant := Variant(work), output)
    rows, random = list(map(json.loads, output.read_bytes().splitlines())), np.random.default_rng(0)
    ids = {item.id for item in variant.split(split)}
    for row in (row for row in rows if row["image_id"] in ids):
        letters = "".join(word["text"] for word in row["words"])
        for word in row["words"]:
            word["text"] = misread(word["text"], letters, random) if random.random() < share else word["text"]
    output.write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
