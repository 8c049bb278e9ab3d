import json

import pytest

import lstmr
from lstmr.pipeline.prepared.variant import Variant
from tests.pipeline.conftest import SIGNS, TOKEN_STAGES
from tests.support import run, run_json


@pytest.fixture
def exported(work, tmp_path):
    path = tmp_path / "tokens.jsonl"
    assert run_json("export", work, "--format", "ocr", "-o", path) == {"images": 4, "file": str(path)}
    return path


def tokens(work, name):
    variant = Variant(work, name)
    return {item.id: variant.words(item) for item in variant.items}


def test_tokens_come_back_as_they_were(work, exported, scheduler):
    rows = list(map(json.loads, exported.read_text().splitlines()))
    assert {row["image_id"]: [word["text"] for word in row["words"]] for row in rows} == SIGNS
    assert rows[1]["words"] == [{"text": "SLOW", "quad": [[10, 40], [40, 40], [40, 50], [10, 50]], "line": 0}]
    lstmr.prepare(work, variant="corrected", ocr=[f"file:{exported}"], scheduler=scheduler)
    assert tokens(work, "corrected") == tokens(work, "default")


def test_only_corrected_images_are_computed_and_the_rest_outlives_its_variant(work, exported, computed):
    exported.write_text(exported.read_text().replace("SLOW", "LOW"))
    counts = computed(variant="corrected", ocr=[f"file:{exported}"])
    assert counts == dict.fromkeys(TOKEN_STAGES, 1) | {"ocr": 4}  # That stage only reads the file.
    source = work / "data/ocr.json"
    source.write_text(
        source.read_text().replace('"OPEN"', '"X"').replace('"ROOT"', '"Y"').replace("SLOW", "Z")
    )
    computed()
    run("gc", work)
    assert run_json("verify", work, "--variant", "corrected")["ok"]
    assert computed(variant="corrected") == {}


def test_a_later_correction_computes_its_image_alone(work, exported, computed):
    computed(variant="corrected", ocr=[f"file:{exported}"])
    exported.write_text(exported.read_text().replace("SLOW", "Löw"), encoding="utf-8")
    assert computed(variant="corrected") == dict.fromkeys(TOKEN_STAGES, 1)
    assert [word.text for word in tokens(work, "corrected")["b"]] == ["Löw"]


def test_corrections_are_not_overwritten(work, exported):
    run("export", work, "--format", "ocr", "-o", exported)
    exported.write_text(corrected := exported.read_text().replace("SLOW", "LOW"))
    assert "may hold corrections" in run("export", work, "--format", "ocr", "-o", exported, status=2).stderr
    assert "is a file" in run("export", work, "-o", exported, status=2).stderr
    assert "is a folder" in run("export", work, "--format", "ocr", "-o", work, status=2).stderr
    assert exported.read_text() == corrected
