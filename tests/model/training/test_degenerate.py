import pytest

from lstmr.model.family import find_family
from lstmr.model.training import advice
from lstmr.pipeline.records import Item
from tests.support import run, tiny_work

LSTM_R = find_family("lstm-r")


def items(captions):
    return [Item(number, "val", (caption,)) for number, caption in enumerate(captions)]


def test_train_warns_of_small_data_before_it_starts_and_of_sameness_after(tmp_path):
    changes = ["epochs=1", "min_epoch_steps=1", "hidden_size=8", "max_words=1", "learning_rate=0.1"]
    options = [part for change in changes for part in ("--set", change)]
    before, after = run("train", tiny_work(tmp_path), "--run", "x", *options).stderr.split("Epoch 1/1")
    assert "40 training images is too few" in before and "--preset pretrained" in before
    assert "nearly all the same" in after


@pytest.mark.parametrize(
    ("captions", "references", "warns"),
    [
        ("a" * 9 + "b", "abcdefghij", True),
        ("ab" * 13, "abcdefghijklmnopqrstuvwxyz", True),
        ("ab" * 13, "ab" * 13, False),  # Two products.
        ("aa", "ab", False),
        ("", "abcdefghij", False),  # A resumed run whose best epoch came before.
    ],
)
def test_when_captions_count_as_nearly_all_the_same(captions, references, warns, monkeypatch):
    monkeypatch.setattr(advice.log, "warning", (warnings := []).append)
    advice.check_captions(LSTM_R, list(captions), items(references))
    assert bool(warnings) == warns


def test_enough_images_get_no_warning_unless_the_references_are_all_alike(monkeypatch):
    monkeypatch.setattr(advice.log, "warning", (warnings := []).append)
    advice.check_data(items("a" * advice.FEWEST_IMAGES), items("abcde"), from_scratch=True)
    assert not warnings
    advice.check_data(items("a" * advice.FEWEST_IMAGES), items("aaaae"), from_scratch=True)
    assert "same caption" in warnings[0]
