from functools import cache

import pytest

from lstmr.pipeline.engines.registry import OCR, engine_names, object_engine, ocr_engine
from tests.pipeline.engines.models import paddle_folder, rcnn_config, spec


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """The folder in which `build` makes weights."""
    return tmp_path_factory.mktemp("weights")


@pytest.fixture(scope="session")
def build(weights):
    """Gives a new engine by name. "C4" and "FPN" are detectron2's."""

    def build(name, base=weights):
        if name in ("C4", "FPN"):
            if not (weights / f"{name}.yaml").exists():
                rcnn_config(weights, name)
            return object_engine(spec(f"detectron2:{name}.yaml", proposals=150), base)
        if name == "paddleocr":
            if not (weights / "paddle").exists():
                paddle_folder(weights / "paddle")
            return ocr_engine(spec("paddleocr:paddle"), base)
        if name == "detr":
            return object_engine(spec(name, size=256), base)
        return (ocr_engine if name in engine_names(OCR) else object_engine)(spec(name), base)

    return build


@pytest.fixture(scope="session")
def loaded(build):
    """Gives an engine that is ready to run, loading each once."""

    @cache
    def loaded(name):
        engine = build(name)
        engine.fetch("cpu")
        engine.load("cpu", 1)
        return engine

    return loaded
