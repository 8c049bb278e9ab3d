import json
import os
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from lstmr.cli.main import MODULES
from lstmr.manifests.schema import Manifest
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.stages.base import View
from lstmr.pipeline.work import _shipped_manifest, read_manifest, shipped_names
from tests.support import LSTMR, run, run_json, tiny_work, write_tiny_data


@pytest.fixture
def data(tmp_path, monkeypatch):
    write_tiny_data(tmp_path, {"train": 3})
    monkeypatch.chdir(tmp_path)
    return ["--captions", "train=train.json", "--ocr", "file:ocr.json"]


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tiny_work(tmp_path_factory.mktemp("preparing"))


def test_help_lists_every_command_and_imports_nothing_heavy():
    script = (
        "import sys; from lstmr.cli.main import main; main(['--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'torch', 'pydantic', 'rich', 'dask', 'PIL'} & set(sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert all(f"  {name} " in output for name in MODULES)


def test_init_writes_paths_that_hold_from_any_folder(data, tmp_path):
    assert run_json("init", "work", *data)["splits"] == {"train": 3}
    manifest = read_manifest("work")
    assert manifest.captions.files == {"train": ["../train.json"]}
    assert (str(manifest.ocr["ocr"]), str(manifest.objects)) == ("file:../ocr.json", "labels")


def test_init_can_be_repeated_but_replaces_nothing_unasked(data):
    run("init", "work", *data)
    run("init", "work", *data)
    assert "--overwrite" in run("init", "work", *data, "--objects", "none", status=2).stderr
    assert read_manifest("work").objects.engine == "labels"
    run("init", "work", *data, "--objects", "none", "--overwrite")
    assert read_manifest("work").objects.engine == "none"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give --captions"),
        (["--captions", "train=nope.json"], "nope.json does not exist"),
        (["--captions", "train=train.json"], "rapidocr cannot run without pixels"),
        (["--captions", "train=train.json", "--ocr", "rapidorc"], 'Did you mean "rapidocr"'),
        (["--captions", "train=train.json", "--objects", "lables"], 'Did you mean "labels"'),
        (["--captions", "train=train.json", "--ocr", "file"], "needs a path"),
        (["--captions", "train=train.json", "--ocr", "file:nope"], "nope does not exist"),
        (["--from", "textcap", "--root", "."], 'Did you mean "textcaps"'),
        (["--from", "textcaps", "--root", "."], "TextCaps_0.1_train.json does not exist"),
        (["--from", "textcaps"], "--from and --root go together"),
    ],
)
def test_a_wrong_init_says_why_and_writes_nothing(data, tmp_path, arguments, message):
    assert message in run("init", "work", *arguments, status=2).stderr
    assert not (tmp_path / "work").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("objects:", "objcts:", 'unknown key "objcts". Did you mean "objects"?'),
        ("  files:", "  file:", 'captions: unknown key "file". Did you mean "files"?'),
        ("objects: labels", "objects: {engin: labels}", 'Did you mean "engine"?'),
        ("    - ocr\n", "    - orc\n", 'Did you mean "ocr"?'),
        ("captions:", "captions: [", "not valid YAML"),
        ("fasttext: null", "objects: none", "duplicate key"),
        ("null", "[" * 600 + "]" * 600, "manifest.yaml is nested deeper"),
        ("fasttext: null", "fasttext: &self [*self]", "manifest.yaml is nested deeper"),
        ("null", "2024-13-45", "2024-13-45 does not exist. Correct `fasttext` in manifest.yaml"),
        ("null", "!!int x", "manifest.yaml is not valid YAML"),
        ("format: 1", 'format: "1"', "manifest.yaml: format is '1', but must be a whole number"),
    ],
)
def test_a_wrong_manifest_names_the_key(data, tmp_path, old, new, message):
    run("init", "work", *data)
    manifest = tmp_path / "work/manifest.yaml"
    manifest.write_text(manifest.read_text().replace(old, new))
    assert message in run("prepare", "work", status=2).stderr


@pytest.mark.parametrize("name", ["../outside", "a/b", ""])
def test_a_variant_name_is_no_path(data, name):
    run("init", "work", *data)
    assert (
        "not a usable name" in run("prepare", "work", "--variant", name, "--objects", "none", status=2).stderr
    )


def test_a_dry_run_remembers_nothing(data, tmp_path):
    run("init", "work", *data)
    report = run_json("prepare", "work", "--variant", "blind", "--objects", "none", "--dry-run")
    assert (report["missing"]["ocr"], report["missing"]["objects"]) == (3, 0)
    assert list(read_manifest("work").variants) == ["default"]
    assert not (tmp_path / "work/store").exists()


@pytest.mark.parametrize("name", shipped_names())
def test_shipped_manifests_are_valid_and_start_at_the_root(name, tmp_path):
    manifest = Manifest.parse(_shipped_manifest(name, tmp_path / "a: b", tmp_path / "work"), name)
    paths = [*manifest.captions.files["val"], *manifest.images.folders["val"]]
    assert all(path.startswith("../a: b/") for path in paths)


def test_the_shipped_coco_manifest_reads_real_coco(shared, tmp_path):
    (tmp_path / "annotations").mkdir()
    for split in ("train2017", "val2017"):
        shutil.copy(shared / "coco_mini" / f"captions_{split}.json", tmp_path / "annotations")
        (tmp_path / split).symlink_to(shared / "coco_mini" / split)
    assert run_json("init", tmp_path / "w", "--from", "coco", "--root", tmp_path)["splits"] == {
        "train": 80,
        "val": 20,
    }
    report = run_json("prepare", tmp_path / "w", "--dry-run")
    assert (report["missing"]["objects"], report["failed"]) == (100, [])


def test_the_summary_counts_what_the_files_hold(work):
    rows = json.loads((work.parent / "ocr.json").read_text())["data"]
    tokens = sum(len(row["ocr_tokens"]) for row in rows)
    summary = run_json("prepare", work)["summary"]
    assert summary["tokens_per_image"] == pytest.approx(tokens / 48)
    assert summary["copied"] == pytest.approx(tokens / (tokens + 4 * 48))
    assert (summary["images_without_text"], summary["unk"], summary["ocrunk"]) == (0, 0, 0)
    assert "tokens per image" in run("prepare", work).stdout


def test_show_gives_the_contracts_keys(work, tmp_path):
    row = next(
        r
        for r in json.loads((work.parent / "ocr.json").read_text())["data"]
        if r["ocr_tokens"][1:2] == ["BEER"]
    )
    shown = run_json("show", work, row["image_id"], "--plot", tmp_path / "plot.png")
    assert shown["ocr"][1] == {
        "text": "BEER",
        "confidence": None,
        "reliable": True,
        "quad": [
            pytest.approx(corner) for corner in ([147.2, 192], [243.2, 192], [243.2, 240], [147.2, 240])
        ],
        "phoc": [1, 4, 40, 53, 73, 112, 161, 181, 220, 256, 305, 325, 364, 436, 485, 557],
    }
    assert shown["relations"][0][1] == pytest.approx([0.15, 0.1, 0.15, 0.1, 0, 0, 0.03, 0, 0, 0, 8], abs=1e-6)
    assert shown["objects"] == [{"label": "Sign", "score": None, "box": None}]
    assert Image.open(tmp_path / "plot.png").width >= 640
    assert "beer[1]" in run("show", work, row["image_id"]).stdout


def test_users_text_neither_steers_the_terminal_nor_needs_all_its_letters(work, monkeypatch):
    view = View({}, ["line \x1b[2J", [["label"], ["cell \x1b]0;\x07\x9b"]]])
    monkeypatch.setattr(Variant, "view", lambda *_: view)
    shown = run("show", work, "train0").stdout
    assert "line \\x1b[2J" in shown and "cell \\x1b]0;\\x07\\x9b" in shown
    assert '"\\x1b[2J"' in run("show", work, "\x1b[2J", status=2).stderr
    for encoding in ("ascii", "koi8-r"):  # Neither has the × of the image's size, nor a table's dash.
        environment = os.environ | {"PYTHONIOENCODING": encoding}
        result = subprocess.run([*LSTMR, "show", work, "train0"], env=environment, capture_output=True)
        assert (result.returncode, result.stderr) == (0, b"")


def test_a_dry_gc_writes_nothing(work, tmp_path):
    (copy := shutil.copytree(work.parent, tmp_path / "copy") / "work").joinpath(".lock").unlink(
        missing_ok=True
    )
    (copy / ".lock").mkdir()  # It cannot be opened, as in a read-only WORK, and not by root either.
    assert run_json("gc", copy, "--dry-run")["removed"] == []
