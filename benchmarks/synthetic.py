"""Synthetic data sets of TextCaps's shape, for measuring speed. Nothing can be learnt from them."""

import io
import json
import math
import random
import string
from itertools import accumulate
from pathlib import Path

import numpy as np
from PIL import Image

import lstmr
from lstmr.pipeline.work import init

WIDTH, HEIGHT = 1024, 768
OBJECTS, APPEARANCE = 100, 2048


def slanted_words(rng: random.Random, count: int) -> list[list[list[float]]]:
    """The corners of words on slanted lines of four, which now and then cross."""
    quads = []
    for index in range(count):
        if index % 4 == 0:
            x, y = rng.uniform(20, WIDTH - 480), rng.uniform(150, HEIGHT - 190)
            angle, height = rng.uniform(-0.3, 0.3), rng.uniform(12, 32)
            cos, sin = math.cos(angle), math.sin(angle)
        width = height * rng.uniform(1.5, 3)
        corners = (0, 0), (width, 0), (width, height), (0, height)
        quads.append([[round(x + u * cos - v * sin, 1), round(y + u * sin + v * cos, 1)] for u, v in corners])
        x, y = x + (width + height / 2) * cos, y + (width + height / 2) * sin
    return quads


def write_data(
    folder: Path,
    images: int,
    *,
    tokens: int | None = None,
    visual: bool = True,
    pixels: bool = False,
    words: int = 6733,
) -> Path:
    """Write the files and the manifest of folder/work.

    An image has five captions of 9-17 words, a fifth of them copied, and `tokens` tokens, or else a number
    drawn exponentially with mean 20 and cap 80. `visual` adds random features for 100 objects and for each
    token. `pixels` adds a blank picture an image.
    """
    rng, noise = random.Random(0), np.random.default_rng(0)
    common = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 9))) for _ in range(words)]
    scene_text = ["".join(rng.choices(string.ascii_uppercase, k=rng.randint(3, 9))) for _ in range(50_000)]
    zipf = list(accumulate(1 / rank for rank in range(1, len(scene_text) + 1)))
    for name in ("features/objects", "features/ocr", "images"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    Image.new("1", (WIDTH, HEIGHT)).save(blank := io.BytesIO(), "PNG")
    rows, ocr = [], []
    for number in range(images):
        image_id = f"image{number}"
        count = min(80, round(rng.expovariate(1 / 20))) if tokens is None else tokens
        texts = rng.choices(scene_text, cum_weights=zipf, k=count)
        quads = slanted_words(rng, count)
        found = [
            {"text": t, "confidence": round(rng.random(), 2), "quad": q}
            for t, q in zip(texts, quads, strict=True)
        ]
        ocr.append(json.dumps({"image_id": image_id, "words": found}))
        for _ in range(5):
            caption = [
                rng.choice(texts if texts and rng.random() < 0.2 else common)
                for _ in range(rng.randint(9, 17))
            ]
            size = {"image_width": WIDTH, "image_height": HEIGHT}
            rows.append(
                {"image_id": image_id, **size, "image_classes": ["Sign"], "caption_str": " ".join(caption)}
            )
        if visual:
            for name, regions in (("objects", OBJECTS), ("ocr", count)):
                np.save(
                    folder / "features" / name / image_id, noise.random((regions, APPEARANCE), np.float32)
                )
        if pixels:
            (folder / "images" / f"{image_id}.png").write_bytes(blank.getvalue() + image_id.encode())
    (folder / "train.json").write_text(json.dumps({"data": rows}))
    (folder / "ocr.jsonl").write_text("\n".join(ocr))
    init(
        folder / "work",
        captions={"train": [folder / "train.json"]},
        images={"all": [folder / "images"]} if pixels else None,
        ocr=[f"file:{folder / 'ocr.jsonl'}"],
        objects=f"mmf:{folder / 'features'}" if visual else "labels",
    )
    return folder / "work"


def make_work(folder: Path, images: int, *, tokens: int | None = None) -> Path:
    """A prepared WORK with all of the paper's features."""
    work = write_data(folder, images, tokens=tokens)
    if failed := lstmr.prepare(work)["failed"]:
        raise RuntimeError(failed[0])
    return work
