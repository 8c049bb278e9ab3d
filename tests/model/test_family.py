"""A second kind of captioner is a class, a line in FAMILIES and a preset. Nothing else knows of it."""

import json
import shutil

import pytest
import torch
from PIL import Image
from torch import nn

import lstmr
from lstmr.manifests import settings as presets
from lstmr.model import family
from lstmr.model.run import WEIGHTS, Run, read_tensors
from lstmr.model.sentence import Emitted, Sentence
from tests.support import run, run_json, tiny_work


class PointerSettings(presets.TrainingSettings):
    DECODING = ("ending",)
    model: str = "0"
    ending: str = "!"


class Pointer(family.Family):
    """Says the token at one place. Untuned, `model` is that place; tuned, it is the one that it learnt."""

    Settings, pretrained, objective = PointerSettings, True, "place"

    def __init__(self, settings):
        self.settings = settings

    @classmethod
    def stages(cls, settings):
        return {"tokens": {}}

    @classmethod
    def create(cls, settings, inputs, items):
        return cls(settings)

    @classmethod
    def load(cls, settings, layout, folder):
        return cls(settings)

    def save(self, folder):
        pass

    def build_network(self):
        network = nn.Linear(1, 4)
        network.weight.requires_grad_(False).copy_(torch.eye(4)[:, [int(self.settings.model)]])
        nn.init.zeros_(network.bias)
        return network

    def count_captions(self, inputs, item):
        return 1

    def example(self, inputs, item):
        return torch.tensor(min(len(inputs.sample(item).texts) - 1, 1))  # The second, if there is one.

    def collate(self, examples, seed):
        return {"place": torch.stack([example for example, _ in examples])}

    def losses(self, network, batch):
        scores = network(torch.ones(len(batch["place"]), 1))
        return nn.functional.cross_entropy(scores, batch["place"], reduction="none")

    def decode(self, network, samples, greedy):
        place, sentences = network(torch.ones(1)).argmax().item(), []
        for sample in samples:
            text = sample.texts[token := min(place, len(sample.texts) - 1)]
            sentences.append(Sentence([Emitted(text.lower(), token)], [text], text + self.settings.ending, 1))
        return sentences


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tiny_work(tmp_path_factory.mktemp("family"))


@pytest.fixture(autouse=True)
def registered(tmp_path, monkeypatch):
    folder = shutil.copytree(presets.PRESETS, tmp_path / "presets")
    (folder / "pointer.yaml").write_text(
        "{family: pointer, epochs: 2, learning_rate: 0.1, min_epoch_steps: 9}"
    )
    monkeypatch.setattr(presets, "PRESETS", folder)
    monkeypatch.setitem(family.FAMILIES, "pointer", f"{__name__}:Pointer")
    monkeypatch.chdir(tmp_path)


def tokens_at(work, place):
    return [each["tokens"][: place + 1][-1] for each in lstmr.ShardDataset(work, "val")]


def predicted(source, work):
    run("predict", source, work, "--split", "val", "--written", "-o", "out.json")
    with open("out.json") as file:  # noqa: PTH123
        return [row["caption"].removesuffix("!") for row in json.load(file)]


def test_a_pretrained_family_needs_no_run(work):
    assert predicted("pointer", work) == tokens_at(work, 0)
    assert predicted("pointer:2", work) == tokens_at(work, 2) != tokens_at(work, 0)
    Image.new("RGB", (640, 480)).save("val0.png")
    (caption,) = run_json("caption", "pointer", "val0.png", "--ocr", f"file:{work.parent / 'ocr.json'}")
    (word,) = caption["words"]
    assert (word["text"], word["source"]) == (tokens_at(work, 0)[0], "ocr")
    assert word["quad"][0] == pytest.approx([32, 192])


def test_a_second_family_trains_predicts_and_is_reported(work, tmp_path):
    run("train", work, "--run", "tuned", "--preset", "pointer")
    assert set(read_tensors(work / "runs/tuned" / WEIGHTS)[0]) == {"bias"}  # Frozen weights are not stored.
    assert predicted(work / "runs/tuned", work) == tokens_at(work, 1) != tokens_at(work, 0)
    run("report", work, "--run", "tuned", "--run", "pointer:2", "-o", "report.html")
    assert all(name in (tmp_path / "report.html").read_text() for name in ("tuned", "pointer:2"))
    shutil.copytree(work / "runs/tuned", "pointer")
    assert predicted("pointer", work) == tokens_at(work, 1)  # A run's folder of that name wins.


def test_only_settings_of_decoding_can_be_changed_in_a_run(work):
    run("train", work, "--run", "changed", "--preset", "pointer")
    for source in ("pointer", work / "runs/changed"):
        plain, changed = Run.load(source), Run.load(source, overrides=["ending=?"])
        assert changed.family.settings.ending == "?" and changed.identity != plain.identity
        with pytest.raises(lstmr.InputError, match='"epochs" is not a setting of decoding'):
            Run.load(source, overrides=["epochs=1"])


def test_only_a_pretrained_preset_stands_for_a_run(work):
    assert "is not a run" in run("predict", "paper", work, "--split", "val", "-o", "x", status=2).stderr
    refusal = run("train", work, "--run", "x", "--preset", "pointer", "--set", "hidden_size=8", status=2)
    assert 'unknown key "hidden_size"' in refusal.stderr
