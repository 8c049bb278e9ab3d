import json

from lstmr.model.metrics import java
from lstmr.model.training import train as training
from lstmr.pipeline.signs import demo_data, quoted_words
from tests.support import run, run_json


def test_the_demo_runs_with_the_real_engines_and_can_be_run_again(tmp_path, monkeypatch):
    train = training.train
    shorter = {"overrides": ["epochs=1"]}
    monkeypatch.setattr(training, "train", lambda *names, **options: train(*names, **options | shorter))
    monkeypatch.setattr(java, "is_available", lambda: False)  # METEOR takes long to start.
    monkeypatch.chdir(tmp_path)
    first = run_json("demo", "--pictures", 7)
    assert first["synthetic"] and first["scores"]["CIDEr-D"] > 0 and len(first["captions"]) == 2
    for row in first["captions"]:
        assert set() < set(quoted_words(row["caption"]).split()) <= set(row["sign"].split())
    assert "Synthetic signs" in (tmp_path / first["report"]).read_text(encoding="utf-8")

    weights = tmp_path / "demo-work" / "runs" / "demo" / "weights.safetensors"
    written = weights.stat().st_mtime_ns
    again = run("demo")
    assert "synthetic" in again.stdout and "of 2 captions have the sign's words" in again.stdout
    assert weights.stat().st_mtime_ns == written


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "demo.json").write_text(json.dumps({"mine": True}))
    assert "holds other files" in run("demo", tmp_path, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["demo.json"]


def test_a_demo_keeps_its_size_and_redraws_what_is_missing(tmp_path):
    demo_data(tmp_path, 6, default=200)
    assert "holds a demo of 6 pictures" in run("demo", tmp_path, "--pictures", 9, status=2).stderr
    picture = tmp_path / "signs" / "images" / "val_0001.jpg"
    content = picture.read_bytes()
    picture.unlink()
    demo_data(tmp_path, None, default=200)
    assert picture.read_bytes() == content


def test_a_caption_is_right_if_it_has_the_signs_words_in_order():
    assert (
        quoted_words('The red sign says "Gate 12".') == quoted_words("a sign that reads GATE 12") == "GATE 12"
    )
    assert quoted_words("A sign that says 12 Gate") != "GATE 12"
