"""Four blank pictures with tokens from a file, and fixtures that prepare them."""

import logging
import shutil

import pytest
from distributed import LocalCluster
from PIL import Image

import lstmr
from lstmr.model.inputs import open_inputs
from lstmr.pipeline.execution.preparation import Cluster
from lstmr.pipeline.features.codec import FEATURE_STAGES
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.work import init
from tests.support import rosetta_row, write_rows

SIGNS = {"a": ["ROOT", "BEER"], "b": ["SLOW"], "c": [], "d": ["OPEN", "ROAD"]}
WANTED = {name: {} for name in (*FEATURE_STAGES, "captions")}
TOKEN_STAGES = ("ocr", "fasttext", "phoc", "relations", "captions")


def inputs_of(work, wanted=WANTED, run=None, variant="default", only=None, scheduler=None):
    return open_inputs(Variant(work, variant), wanted, Cluster(scheduler=scheduler), run, only)


def write_data(folder, signs=SIGNS, says="A sign that says"):
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for name in signs:
        if not (path := folder / "images" / f"{name}.png").exists():
            Image.new("RGB", (200, 100), (ord(name), 0, 0)).save(path)
    rows = [
        {"image_id": name, "image_classes": ["Sign"], "caption_str": f"{says} {' '.join(words)}"}
        for name, words in signs.items()
    ]
    write_rows(folder / "train.json", rows)
    write_rows(folder / "ocr.json", [rosetta_row(name, words) for name, words in signs.items()])


@pytest.fixture
def said(monkeypatch):
    """lstmr's log. caplog will not do: once a command has run, the log no longer reaches the root."""
    lines, log = [], logging.getLogger("lstmr")
    handler, level = logging.Handler(), log.level
    handler.emit = lambda record: lines.append(record.getMessage())
    monkeypatch.setattr(log, "handlers", [handler])
    log.setLevel(logging.INFO)
    yield lines
    log.setLevel(level)


@pytest.fixture(scope="module")
def scheduler():
    """One cluster for all of these tests, which spares each its start."""
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="module")
def original(tmp_path_factory, scheduler):
    work = tmp_path_factory.mktemp("changes") / "work"
    write_data(data := work / "data")
    captions, images = {"train": [data / "train.json"]}, {"all": [data / "images"]}
    init(work, captions=captions, images=images, ocr=[f"file:{data / 'ocr.json'}"], objects="labels")
    assert lstmr.prepare(work, scheduler=scheduler)["computed"] == {
        **dict.fromkeys([*TOKEN_STAGES, "objects"], 4),
        "ocr_appearance": 0,
    }
    return work


@pytest.fixture
def work(original, tmp_path):
    return shutil.copytree(original, tmp_path / "moved wörk")


@pytest.fixture
def computed(work, scheduler):
    def prepare(**choices):
        report = lstmr.prepare(work, scheduler=scheduler, **choices)
        return {stage: count for stage, count in report["computed"].items() if count}

    return prepare
