"""Another package adds an engine. It is really built and installed, into a folder of its own."""

import json
import subprocess
import sys

import pytest
from PIL import Image

from lstmr.manifests.errors import InputError
from lstmr.pipeline.engines.registry import object_engine, ocr_engine
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.records import Word
from tests.pipeline.engines.models import spec
from tests.support import run, run_json, start

PROJECT = """
[project]
name = "lstmr-widths"
version = "1"

[project.entry-points."lstmr.ocr_engines"]
widths = "widths:Widths"
broken = "no_such_module:Engine"
wrong = "widths:Word"
rapidocr = "widths:Widths"
"""
ENGINE = '''
from lstmr.pipeline.engines.base import OcrEngine
from lstmr.pipeline.records import Word

class Widths(OcrEngine):
    """Reads a picture's width."""

    def recipe(self):
        return {"version": 1, "unit": self.argument}

    def load(self, device, threads):
        pass

    def read(self, image):
        return [Word(f"{image.width}{self.argument}")]
'''


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    (source / "pyproject.toml").write_text(PROJECT)
    (source / "widths.py").write_text(ENGINE)
    offline = ["--no-build-isolation", "--no-index", "--no-deps"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", site, source], check=True)
    return site


def test_prepare_runs_a_plug_in(site, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(site)
    (tmp_path / "images").mkdir()
    Image.new("RGB", (37, 20)).save(tmp_path / "images" / "a.png")
    run("init", tmp_path / "work", "--images", tmp_path / "images", "--ocr", "widths:px", "--objects", "none")
    output, errors = start(
        "prepare", tmp_path / "work", "--json", env={"PYTHONPATH": str(site)}
    ).communicate()
    assert json.loads(output)["failed"] == [], errors
    variant = Variant(tmp_path / "work")
    assert variant.words(variant.item("a")) == [Word("37px")]


def test_doctor_lists_plug_ins_and_outlives_broken_ones(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    engines = {each["name"]: each for each in run_json("doctor")["engines"]}
    assert (engines["widths"]["ok"], engines["widths"]["about"]) == (True, "Reads a picture's width.")
    assert "No module named 'no_such_module'" in engines["broken"]["missing"]
    assert "not a subclass of OcrEngine" in engines["wrong"]["missing"]
    assert "PP-OCR" in engines["rapidocr"]["about"]


def test_doctor_says_how_to_get_what_is_absent(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "detectron2", None)
    output = run("doctor").stdout
    for command in (
        "apt install tesseract-ocr",
        "conda env create -f environment.yml",
        "default-jre-headless",
    ):
        assert command in output


@pytest.mark.parametrize(
    ("find", "typed", "meant"),
    [
        (ocr_engine, "PaddleOCR", "paddleocr"),
        (ocr_engine, "files", "file"),
        (object_engine, "label", "labels"),
    ],
)
def test_a_misspelt_engine_gets_a_suggestion(find, typed, meant, tmp_path):
    with pytest.raises(InputError, match=f'Did you mean "{meant}"'):
        find(spec(typed), tmp_path)
