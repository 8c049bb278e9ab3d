"""The two promises, against what each release wrote with record.py. A new release adds an archive."""

import json
import tarfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.compatibility import surface
from tests.compatibility.surface import run_json

RELEASES = ["b6e7e3c"]


@pytest.fixture(params=RELEASES)
def stored(request, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def expected(stored):
    return json.loads((stored / "expected.json").read_text())


@pytest.mark.parametrize("name", ["tokens", "photos"])
def test_a_store_opens_whole_with_the_same_digest(stored, expected, name):
    found, wanted = surface.contents(stored / name), expected["contents"][name]
    assert found["digest"] == wanted["digest"]
    for image, recorded in zip(found["images"], wanted["images"], strict=True):
        assert {key: image[key] for key in recorded} == pytest.approx(recorded)


@pytest.mark.parametrize("name", ["tokens", "photos"])
def test_a_store_recomputes_no_ocr_objects_or_appearance(stored, name):
    shards = set(stored.glob(f"{name}/store/*/*.h5"))
    report = run_json("prepare", stored / name)
    assert [report["computed"][stage] for stage in ("ocr", "objects", "ocr_appearance")] == [0, 0, 0]
    assert report["failed"] == []
    assert shards <= set(stored.glob(f"{name}/store/*/*.h5"))


@pytest.mark.parametrize("way", ["--greedy", "--written"])
@pytest.mark.parametrize("run", ["paper", "plus"])
def test_a_run_gives_the_same_captions(stored, expected, run, way):
    wanted = expected["captions"][run][way]
    assert len({row["caption"] for row in wanted}) > 4  # Or a network that ignores its input would pass.
    assert surface.captions(stored / "tokens", run, way) == wanted


def test_an_unfinished_run_resumes_to_the_weights_of_the_finished_one(stored):
    runs = stored / "tokens/runs"
    assert run_json("train", stored / "tokens", "--run", "unfinished", "--resume")["epoch"] == 3
    resumed, finished = (load_file(runs / name / "weights.safetensors") for name in ("unfinished", "plus"))
    torch.testing.assert_close(resumed, finished, rtol=0, atol=5e-3)


def test_the_flags_still_exist(expected):
    assert set(expected["flags"]) - set(surface.flags()) == set()


def test_the_public_names_still_exist(expected):
    assert set(expected["names"]) - set(surface.names()) == set()


def test_the_json_keys_still_exist(stored, expected):
    assert set(expected["json_keys"]) - set(surface.json_keys(stored)) == set()
