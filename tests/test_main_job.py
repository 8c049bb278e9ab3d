"""From JPEG files to captions, with the real engines and a real cluster."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

import lstmr
from lstmr.pipeline.engines.detr import Detr
from lstmr.pipeline.execution.extract import Extractor
from lstmr.pipeline.execution.inventory import Inventory
from lstmr.pipeline.execution.tasks import Task, run_task
from lstmr.pipeline.features.codec import FEATURE_STAGES, unpack_features
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.signs import write_signs
from lstmr.pipeline.work import read_manifest
from tests.pipeline.readers.sources.packing import pack
from tests.support import rosetta_row, run, run_json, tiny_work, write_rows, write_tiny_data

QUICK = ["--preset", "paper-small", "--set", "epochs=2"]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    files = write_signs(folder, {"train": 4, "val": 2})
    train = json.loads(files["train"].read_text())
    images = folder / "images"
    Image.new("RGB", (320, 240), "skyblue").save(images / "blank.jpg")
    shutil.copy(images / "train_0000.jpg", images / "twin.jpg")
    (images / "cut.jpg").write_bytes((images / "train_0001.jpg").read_bytes()[:2000])
    for number, name in enumerate(("blank", "twin", "cut"), 100):
        train["images"].append({"id": number, "file_name": f"{name}.jpg"})
        train["annotations"].append({"image_id": number, "caption": "A picture."})
    files["train"].write_text(json.dumps(train))
    captions = [part for split, file in files.items() for part in ("--captions", f"{split}={file}")]
    run("init", folder / "work", *captions, "--images", images)
    report = run_json("prepare", folder / "work", status=1)
    run("train", folder / "work", "--run", "first", *QUICK)
    return folder, report


@pytest.fixture(scope="module")
def captioner(job):
    return lstmr.Captioner.load(job[0] / "work/runs/first")


def test_prepare_computes_each_picture_once_and_lists_the_broken_one(job):
    folder, report = job
    assert report["images"] == 9
    assert report["computed"] == dict.fromkeys(report["computed"], 7) | {"captions": 8}
    assert [(each["image_id"], "cut.jpg" in each["reason"]) for each in report["failed"]] == [(102, True)]
    assert report["summary"]["images_without_text"] == 1
    variant = Variant(folder / "work")
    features = variant.features(variant.item(101))
    assert features.objects.features.shape == (100, 2048)
    assert features.appearance.shape == (len(features.texts), 2048) and features.appearance.any(axis=1).all()
    assert variant.features(variant.item(100)).appearance.shape == (0, 2048)


def test_objects_and_ocr_boxes_share_one_pass(job, tmp_path, monkeypatch):
    work = job[0] / "work"
    inventory = Inventory.of(work, read_manifest(work), "default")
    phase, passes, detect = inventory.phases[-1], [], Detr.detect
    inventory.plan.found |= {stage.name: [None] * 9 for stage in phase}
    monkeypatch.setattr(Detr, "detect", lambda self, *inputs: passes.append(1) or detect(self, *inputs))
    folders = {stage.name: tmp_path / stage.name for stage in phase}
    assert run_task(Task(phase, folders, "cpu", inventory.rows(phase)[:1]), threads=1) == {}
    assert (len(passes), len(list(tmp_path.glob("*/*.h5")))) == (1, 2)


def test_predictions_keep_the_ids_type_and_can_be_scored(job):
    folder, _ = job
    result = run(
        "predict", folder / "work/runs/first", folder / "work", "--split", "val", "-o", folder / "out.json"
    )
    assert "could not be computed: 1 image. The first is 102" in result.stderr
    assert [row["image_id"] for row in json.loads((folder / "out.json").read_text())] == [5, 6]
    assert run_json("evaluate", folder / "out.json", "--references", folder / "val.json")["CIDEr-D"] >= 0


def test_a_new_image_gets_the_features_that_the_shards_hold(job):
    variant = Variant(job[0] / "work")
    extractor = Extractor(job[0] / "work/runs/first", {name: {} for name in FEATURE_STAGES}, "cpu")
    item = variant.item(1)
    extractor.compute([sample := extractor.sample(variant.picture(item), "new", (), {})])
    fresh, stored = unpack_features(sample.records, sample.size, variant.layout), variant.features(item)
    assert fresh.texts == stored.texts != []
    for name in ("quads", "phoc", "relations", "fasttext", "appearance"):
        np.testing.assert_allclose(getattr(fresh, name), getattr(stored, name), rtol=0.02, atol=0.02)
    np.testing.assert_allclose(fresh.objects.features, stored.objects.features, rtol=0.02, atol=0.02)


def test_caption_needs_only_the_runs_folder_and_goes_on_after_a_bad_file(job, tmp_path):
    folder, _ = job
    alone = shutil.copytree(folder / "work/runs/first", tmp_path / "run")
    recipe = json.loads((alone / "recipe.json").read_text())
    (alone / "recipe.json").write_text(json.dumps(recipe | {"work": str(tmp_path / "gone")}))
    (photos := tmp_path / "photos").mkdir()
    for name in ("blank.jpg", "cut.jpg", "val_0000.jpg"):
        shutil.copy(folder / "images" / name, photos)
    result = run("caption", alone, photos, "--json", "--plot", tmp_path / "plots", status=1)
    assert "cut.jpg" in result.stderr
    blank, sign = json.loads(result.stdout)
    assert (blank["image"], sign["image"]) == (str(photos / "blank.jpg"), str(photos / "val_0000.jpg"))
    assert {word["source"] for word in blank["words"]} == {"vocabulary"}
    assert all((word["quad"] is None) == (word["source"] == "vocabulary") for word in sign["words"])
    assert sign["caption"].endswith(".")
    assert sorted(path.name for path in (tmp_path / "plots").iterdir()) == [
        "blank.plot.png",
        "val_0000.plot.png",
    ]


def test_paths_and_pillow_images_give_the_same_caption(job, captioner):
    path = job[0] / "images/val_0000.jpg"
    single, (from_pillow,) = captioner(path), captioner([Image.open(path)])
    assert (single.image, from_pillow.image) == (str(path), None)
    assert (single.caption, single.tokens) == (from_pillow.caption, from_pillow.tokens)
    with pytest.raises(lstmr.InputError, match=r"cut\.jpg"):
        captioner(job[0] / "images/cut.jpg")


def test_an_archive_is_captioned_like_its_images(job, captioner, tmp_path):
    loose = captioner(path := job[0] / "images/val_0000.jpg")
    (packed,) = captioner([pack(tmp_path / "0.tar", {"x/a.jpg": path.read_bytes()})])
    assert (packed.image, packed.caption, packed.tokens) == (
        f"{tmp_path}/0.tar/x/a.jpg",
        loose.caption,
        loose.tokens,
    )
    assert packed.plot().tobytes() == loose.plot().tobytes()


def test_an_engine_that_has_changed_since_training_is_refused(job, tmp_path):
    changed = shutil.copytree(job[0] / "work/runs/first", tmp_path / "run")
    recipe = json.loads((changed / "recipe.json").read_text())
    recipe["settings"]["objects"]["weights"] = "others"
    (changed / "recipe.json").write_text(json.dumps(recipe))
    assert "weights was others" in run("caption", changed, job[0] / "images/blank.jpg", status=2).stderr


def test_the_data_set_and_collate_pad_and_mask(job):
    dataset = lstmr.ShardDataset(job[0] / "work", "train")
    (batch,) = DataLoader(dataset, batch_size=6, collate_fn=lstmr.collate, num_workers=1)
    counts = [len(tokens) for tokens in batch["tokens"]]
    assert batch["token_mask"].sum(1).tolist() == counts and 0 in counts
    assert batch["relations"].shape == (6, max(counts), max(counts), 11)
    assert batch["objects"].shape == (6, 100, 2048) and batch["object_mask"].all()
    assert torch.equal(batch["fasttext"][0, : counts[0]], dataset[0]["fasttext"])
    assert not batch["phoc"][~batch["token_mask"]].any()
    assert np.array_equal(batch["phoc"][0, 0], lstmr.phoc(batch["tokens"][0][0]))


def test_a_run_on_file_tokens_takes_them_from_a_file_and_copies_with_boxes(tmp_path):
    work = tiny_work(tmp_path, {"train": 60, "val": 10})
    run("train", work, "--run", "files", "--preset", "paper-small", "--set", "epochs=4")
    Image.new("RGB", (640, 480)).save(photo := tmp_path / "new.png")
    assert "--ocr file:PATH" in run("caption", work / "runs/files", photo, status=2).stderr
    write_rows(tmp_path / "new.json", [rosetta_row("new", ["Bread"])])
    (result,) = run_json(
        "caption", work / "runs/files", photo, "--ocr", f"file:{tmp_path}/new.json", "--label", "Sign"
    )
    assert result["caption"].startswith("A sign that says Bread")
    assert result["words"][4] == {
        "text": "Bread",
        "source": "ocr",
        "quad": [[32, 192], [128, 192], [128, 240], [32, 240]],
    }


def test_one_file_given_for_training_and_validation_serves_as_both(tmp_path):
    write_tiny_data(tmp_path, {"train": 5})
    captions, work, output = tmp_path / "train.json", tmp_path / "work", tmp_path / "out.json"
    both = ["--captions", f"train={captions}", "--captions", f"val={captions}"]
    assert "flatter" in run("init", work, *both, "--ocr", f"file:{tmp_path}/ocr.json").stderr
    run("prepare", work)
    assert "5 training images" in run("train", work, "--run", "both", *QUICK).stderr
    assert run_json("predict", work / "runs/both", work, "--split", "val", "-o", output)["images"] == 5
