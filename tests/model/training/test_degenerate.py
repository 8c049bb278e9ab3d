import pytest

from lstmr.model.family import find_family
from lstmr.model.training import degenerate
from lstmr.pipeline.records import Item
from tests.support import run, tiny_work

LSTM_R = find_family("lstm-r")


def items(captions):
    return [Item(number, "val", (caption,)) for number, caption in enumerate(captions)]


def test_train_warns_of_captions_that_are_all_the_same(tmp_path):
    changes = ["epochs=1", "min_epoch_steps=1", "hidden_size=8", "max_words=1", "learning_rate=0.1"]
    options = [part for change in changes for part in ("--set", change)]
    assert "nearly all the same" in run("train", tiny_work(tmp_path), "--run", "x", *options).stderr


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
    monkeypatch.setattr(degenerate.log, "warning", (warnings := []).append)
    degenerate.check_captions(LSTM_R, list(captions), items(references))
    assert bool(warnings) == warns


def test_references_that_are_all_alike_get_a_warning(monkeypatch):
    monkeypatch.setattr(degenerate.log, "warning", (warnings := []).append)
    degenerate.check_references(items("abcde"))
    assert not warnings
    degenerate.check_references(items("aaaae"))
    assert "same caption" in warnings[0]
