import numpy as np

from lstmr.pipeline.features.misreading import misread


def test_a_word_is_lost_cut_at_either_end_or_misspelt():
    random = np.random.default_rng(0)
    readings = {misread("Morgon", "xy", random) for _ in range(300)}
    assert {"", "Mor", "Morgo", "gon", "orgon", "Morgox"} <= readings
    assert all(len(word) >= 3 for word in readings - {""})


def test_numbers_and_short_words_are_only_ever_lost():
    assert {misread(word, "x", np.random.default_rng(0)) for word in ("1.5%", "2018", "Eko", "山")} == {""}
