"""What every engine promises. A new one in the registry is tested here without being named."""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from lstmr.manifests.errors import InputError
from lstmr.pipeline.engines.registry import OBJECTS, OCR, engine_names
from lstmr.pipeline.features.geometry import relations
from tests.pipeline.engines.models import sign, spec

READERS = engine_names(OCR)
DETECTORS = [
    *(name for name in engine_names(OBJECTS) if name != "detectron2"),
    *(pytest.param(kind, marks=pytest.mark.detectron2) for kind in ("C4", "FPN")),
]
LINES = ["Fresh coffee today", "Coca-Cola $3.99"]
ODD_SIZES = [(1, 1), (3, 5), (40_000, 1), (20, 40_000)]
NO_BOXES = np.zeros((0, 4), np.float32)

PLAN = """
import json, pickle, sys
engine = pickle.load(sys.stdin.buffer)
answers = engine.missing(), engine.recipe()
heavy = {"torch", "cv2", "openvino", "transformers", "paddleocr", "detectron2", "onnxruntime"}
print(json.dumps([*answers, sorted(heavy & set(sys.modules))]))
"""


@pytest.mark.parametrize("name", READERS + DETECTORS)
def test_planning_is_light_and_the_same_after_a_move(name, build, weights, tmp_path):
    recipe = build(name).recipe()
    moved = shutil.copytree(weights, tmp_path / "moved", symlinks=True)
    engine = pickle.dumps(build(name, moved))
    done = subprocess.run([sys.executable, "-c", PLAN], input=engine, capture_output=True, check=True)
    assert json.loads(done.stdout) == [None, recipe, []]
    assert recipe["weights"]
    assert "/" not in json.dumps(recipe)


@pytest.mark.parametrize("name", READERS + DETECTORS)
def test_an_unknown_option_is_refused(name, build, tmp_path):
    with pytest.raises(InputError, match='unknown key "colour"'):
        type(build(name))(spec("any", colour=1), tmp_path)


def assert_reads(engine, picture, truth, overlap=0.4):
    lines = sorted(engine.read(picture), key=lambda line: np.mean(line[0].quad, axis=0)[1])
    words = [word for line in lines for word in line]
    assert [word.text for word in words] == [text for text, _ in truth]
    assert all(0.5 <= word.confidence <= 1 for word in words)
    found, expected = np.array([word.quad for word in words]), np.array([quad for _, quad in truth])
    iou = relations([*found, *expected], 1, 1)[..., 7]
    assert iou.diagonal(len(found)).min() > overlap
    # Each corner is nearest to its own: the order is clockwise from the text's top left.
    assert (np.linalg.norm(found[:, :, None] - expected[:, None], axis=3).argmin(2) == range(4)).all()


@pytest.mark.parametrize("name", READERS)
def test_whole_words_lie_where_they_were_drawn(name, loaded, capfd):
    assert_reads(loaded(name), *sign(LINES))
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("name", ["rapidocr", "paddleocr"])
@pytest.mark.parametrize("angle", [20, -90])
def test_boxes_follow_turned_text(name, angle, loaded):
    assert_reads(loaded(name), *sign(LINES[:1], angle))


def test_rapidocr_reads_upside_down(loaded):
    assert_reads(loaded("rapidocr"), *sign(LINES[:1], 180))


@pytest.mark.parametrize("name", READERS)
def test_boxes_on_a_very_long_picture_are_in_its_own_pixels(name, loaded):
    length = 17_000 if name == "tesseract" else 6_000  # Past the engine's limit for a side.
    assert_reads(loaded(name), *sign(LINES[:1], size=(length, 120)))


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("size", ODD_SIZES)
def test_a_blank_picture_of_any_size_has_no_words(name, size, loaded):
    assert loaded(name).read(Image.new("RGB", size, "white")) == []


def assert_sound(result, size, boxes):
    regions, appearance = result
    assert regions.features.shape == (100, appearance.shape[1])
    assert len(appearance) == len(boxes)
    assert np.isfinite(np.vstack([regions.features, appearance]).astype(np.float16)).all()
    assert len(regions.labels) == 100
    assert (np.diff([1, *regions.scores, 0]) <= 0).all()
    assert (regions.boxes >= 0).all() and (regions.boxes <= size * 2).all()
    assert (regions.boxes[:, :2] <= regions.boxes[:, 2:]).all()


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize("size", ODD_SIZES)
def test_a_picture_of_any_size_has_100_regions(name, size, loaded, capfd):
    boxes = np.array([(0, 0, *size), (0, 0, 0, 0)], np.float32)
    assert_sound(loaded(name).detect([Image.new("RGB", size, "grey")], [boxes])[0], size, boxes)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("name", DETECTORS)
def test_an_ocr_box_on_a_region_gets_its_features_whatever_shares_the_batch(name, loaded):
    picture, other = sign(LINES)[0], sign(["Exit"], size=(200, 500))[0]
    (alone,) = loaded(name).detect([picture], [NO_BOXES])
    assert_sound(alone, picture.size, NO_BOXES)
    _, (regions, appearance) = loaded(name).detect([other, picture], [NO_BOXES, alone[0].boxes[:5]])
    np.testing.assert_allclose(regions.features, alone[0].features, atol=1e-4)
    np.testing.assert_allclose(appearance, regions.features[:5], atol=1e-3 * regions.features.max())
    assert not np.allclose(regions.features[0], regions.features[1:])
