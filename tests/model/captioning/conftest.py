"""A small run, and photos whose text a real plug-in engine reads from their width."""

import os

import pytest
from distributed import LocalCluster
from PIL import Image

from tests.support import run, tiny_work

PHOTOS = 40
ENGINE = """
import os, signal, time
import lstmr

WORDS = ["STOP", "OPEN", "SALE", "FRESH", "BREAD", "COLD", "BEER", "ROOT", "PARK", "LANE", "SLOW"]

class Widths(lstmr.OcrEngine):
    def recipe(self):
        return {}

    def load(self, device, threads):
        pass

    def read(self, image):
        if image.height == 66:
            os.kill(os.getpid(), signal.SIGKILL)
        if image.height == 13:
            raise RuntimeError("no such glyph")
        time.sleep(float(os.environ.get("PACE", 0)))
        words = [WORDS[image.width // 11**place % 11] for place in range(1 + image.width % 2)]
        boxes = (((x, 20), (x + 15, 20), (x + 15, 25), (x, 25)) for x in (5, 23))
        return [lstmr.Word(word, 0.9, box) for word, box in zip(words, boxes)]
"""


@pytest.fixture(scope="package")
def trained(tmp_path_factory):
    work = tiny_work(tmp_path_factory.mktemp("captioning"), {"train": 60, "val": 4}, objects="none")
    small = ["--preset=paper-small", "--set=hidden_size=64"]
    run("train", work, "--run", "first", *small, "--set=epochs=3")
    run("train", work, "--run", "second", *small, "--set=epochs=1", "--set=min_epoch_steps=1")
    return work / "runs/first"


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "widths_engine.py").write_text(ENGINE)
    (info := folder / "widths-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: widths\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[lstmr.ocr_engines]\nwidths = widths_engine:Widths\n")
    return folder


@pytest.fixture
def call(trained, site, tmp_path, monkeypatch):
    """The start of a command, in a current folder that holds photos/ and few/."""
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")])))
    monkeypatch.chdir(tmp_path)
    for folder, count in (("photos", PHOTOS), ("few", 4)):
        (tmp_path / folder).mkdir()
        for number in range(count):
            Image.new("RGB", (100 + number, 50)).save(f"{folder}/{number:02}.png")
    return ["caption", trained, "--ocr", "widths"]


@pytest.fixture(scope="package")
def scheduler():
    """In this process, which spares each worker the import of torch."""
    quiet = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **quiet) as cluster:
        yield cluster.scheduler_address
