"""From a program, with the real OCR engine."""

import io
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np
import pytest
import torch
from PIL import Image

import lstmr
from lstmr.model.run import Run
from lstmr.pipeline.signs import write_signs


@pytest.fixture(scope="module")
def signs(tmp_path_factory):
    write_signs(folder := tmp_path_factory.mktemp("signs"), {"train": 4})
    return sorted(folder.glob("images/*.jpg"))


@pytest.fixture(scope="module")
def captioner(trained):
    return lstmr.Captioner.load(trained, ocr=["rapidocr:0.5x"])


def said(result):
    return result.caption, result.words, result.tokens, pytest.approx(result.confidence, abs=2e-4)


def test_four_threads_get_the_results_of_one(captioner, signs):
    alone = list(map(captioner, signs))
    assert len({each.caption for each in alone}) > 1
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(captioner, signs * 3)) == alone * 3


def test_every_kind_of_image_gives_the_same_caption(captioner, signs):
    expected, content, pixels = captioner(signs[0]), signs[0].read_bytes(), np.asarray(Image.open(signs[0]))
    assert expected.tokens
    (written := io.BytesIO()).write(content)
    with signs[0].open("rb") as file:
        kinds = [
            content,
            bytearray(content),
            file,
            written,
            Image.open(signs[0]),
            pixels,
            torch.tensor(pixels),
        ]
        results = [*map(captioner, kinds), *captioner(iter(kinds[:3]))]
    assert list(map(said, results)) == [said(expected)] * len(results)
    assert {each.image for each in results} == {None}
    assert results[2].plot().tobytes() == expected.plot().tobytes()
    assert list(map(said, captioner(np.stack([pixels, pixels])))) == [said(expected)] * 2
    assert captioner(np.array([str(signs[0])])) == [expected]


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (b"text", "image 0: not an image"),
        (np.zeros((3, 40, 40), np.uint8), r"not \(3, 40, 40\)"),
        (np.full((40, 40), 255.0), "float64 must be numbers from 0 to 1"),
        (io.StringIO("x"), 'Open it with "rb"'),
        (None, "is a NoneType"),
    ],
)
def test_what_is_no_image_is_named(captioner, image, message):
    with pytest.raises(lstmr.InputError, match=message):
        captioner(image)


def test_a_list_is_decoded_in_batches_and_a_bad_image_fails_alone(call, monkeypatch):
    captioner, sizes, errors, caption = lstmr.Captioner.load(call[1], ocr="widths"), [], [], Run.caption
    singly = [captioner(path) for path in sorted(Path("photos").iterdir())]
    monkeypatch.setattr(Run, "caption", lambda *both: sizes.append(len(made := caption(*both))) or made)
    together = captioner([b"text", Image.new("RGB", (99, 13)), "photos"], on_error=errors.append)
    assert list(map(said, together)) == list(map(said, singly))
    assert sizes == [10, 12, 12, 6]
    assert [str(each)[:21] for each in errors] == ["image 0: not an image", "image 1: RuntimeError"]


def test_the_manuals_server_answers(trained, captioner, signs, tmp_path):
    (code,) = re.findall(
        r"^```py\n(.*?)^```", (Path(__file__).parents[3] / "docs/python.md").read_text(), re.S | re.M
    )
    code = code.replace('"work/runs/first"', f'{str(trained)!r}, ocr="rapidocr:0.5x"').replace("8000", "0")
    with subprocess.Popen([sys.executable, "-uc", code], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            with pytest.raises(HTTPError, match="400"):
                urlopen(url, b"text")
            with ThreadPoolExecutor(4) as threads:
                answers = list(threads.map(lambda sign: json.load(urlopen(url, sign.read_bytes())), signs))
        finally:
            server.kill()
    assert [each["caption"] for each in answers] == [each.caption for each in captioner(signs)]
