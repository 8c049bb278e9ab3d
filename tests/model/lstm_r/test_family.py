import json
import random

import pytest
import torch

import lstmr
from lstmr.manifests.errors import InputError
from lstmr.model.family import load_settings
from lstmr.model.inputs import open_inputs
from lstmr.model.lstm_r.family import LstmR
from lstmr.model.predicting import predict
from lstmr.model.run import Run, learnt_state
from lstmr.pipeline.execution.preparation import Cluster
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.work import init
from tests.support import rosetta_row, run, write_rows

GERMAN = "Ein großes Schild, auf dem „{}“ steht, hängt an der Straße."
CHINESE = "门口有一块写着“{}”的招牌。"
SMALL = [
    "hidden_size=32",
    "epochs=3",
    "min_epoch_steps=30",
    "batch_size=10",
    "learning_rate=0.02",
    "consensus=16",
]


def inputs_for(run, work):
    return open_inputs(Variant(work), run.stages, Cluster(), run.folder)


def prepared(folder, patterns, label):
    """Signs with a new name each. `patterns` gives the letters of each pattern's names."""
    chance, ocr = random.Random(0), []
    for split, count in (("train", 110), ("val", 10)):
        rows = []
        for index in range(count):
            pattern, alphabet = list(patterns.items())[index % len(patterns)]
            name, image = "".join(chance.choices(alphabet, k=6)), f"{split}{index}"
            ocr.append(rosetta_row(image, [name.upper()]))
            about = {"image_id": image, "image_width": 640, "image_height": 480, "image_classes": [label]}
            rows.append(about | {"caption_str": pattern.format(name.title())})
        write_rows(folder / f"{split}.json", rows)
    write_rows(folder / "ocr.json", ocr)
    captions = {split: [folder / f"{split}.json"] for split in ("train", "val")}
    init(folder / "work", captions=captions, ocr=[f"file:{folder / 'ocr.json'}"], objects="labels")
    lstmr.prepare(folder / "work", workers=1)
    return folder / "work"


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    work = prepared(
        tmp_path_factory.mktemp("two"), {GERMAN: "bdklmraeiou", CHINESE: "春风海山天地明月"}, "Sign"
    )
    run("train", work, "--run", "first", *(f"--set={each}" for each in SMALL))
    return work


@pytest.fixture(scope="module")
def later_work(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("french"), {"Une affiche dit « {} » !": "bdklmraeiou"}, "Poster")


def test_unseen_names_are_written_letter_for_letter_in_two_languages_at_once(work, tmp_path):
    run("predict", work / "runs/first", work, "--split", "val", "--written", "-o", tmp_path / "out.json")
    expected = [row["caption_str"] for row in json.loads((work.parent / "val.json").read_text())["data"]]
    assert [row["caption"] for row in json.loads((tmp_path / "out.json").read_text())] == expected


def test_an_extended_run_gains_words_and_still_writes_what_it_wrote(work, later_work, tmp_path):
    first = Run.load(work / "runs/first", "cpu")
    earlier, inputs = first.family, inputs_for(first, later_work)
    family = earlier.extended(earlier.settings, inputs, inputs.variant.split("train"))
    assert family.lexicon.words == [*earlier.lexicon.words, "affiche", "dit", "une"]
    assert family.lexicon.labels == ["Sign", "Poster"]

    second = Run(first.folder, first.description, family, first.device)
    family.inherit(second.network, earlier, learnt_state(first.network))
    for name, weight in learnt_state(first.network).items():
        assert torch.equal(learnt_state(second.network)[name][: len(weight)], weight)
    old = Variant(work)
    items = old.split("val")
    assert [each.written for each in predict(second, old, items).values()] == [
        item.captions[0] for item in items
    ]

    family.save(tmp_path)
    again = LstmR.load(family.settings, family.layout, tmp_path)
    again = again.extended(family.settings, inputs, inputs.variant.split("train"))
    assert (again.lexicon, again.grammar, again.form) == (family.lexicon, family.grammar, family.form)


def test_weights_of_another_size_are_refused_by_the_settings_name(work):
    first = Run.load(work / "runs/first", "cpu")
    inputs, settings = inputs_for(first, work), load_settings("plus-small", [*SMALL, "hidden_size=8"])
    family = first.family.extended(settings, inputs, inputs.variant.split("train"))
    with pytest.raises(InputError, match="hidden_size=32"):
        family.inherit(family.build_network(), first.family, learnt_state(first.network))
