import numpy as np
import pytest

from lstmr.model.pretrained.misreading import misread

WORDS = ["Grapefruit", "Morgon", "1.5%", "Eko"]


def test_without_a_chance_the_prompt_is_as_read():
    assert misread(WORDS, 0, np.random.default_rng(0)) == WORDS


def test_a_word_is_lost_cut_at_either_end_or_misspelt_and_written_as_a_name():
    random = np.random.default_rng(0)
    readings = {tuple(misread(["Morgon"], 1, random)) for _ in range(300)}
    assert {(), ("Mor",), ("Morgo",), ("Gon",), ("Orgon",), ("Morgor",)} <= readings
    assert all(word.istitle() and len(word) >= 3 for reading in readings for word in reading)


def test_numbers_and_short_words_are_only_ever_lost():
    assert misread(["1.5%", "2018", "Eko", "山"], 1, np.random.default_rng(0)) == []


def test_the_other_words_stay_in_order():
    random = np.random.default_rng(0)
    kept = [[word for word in misread(WORDS, 0.3, random) if word in WORDS] for _ in range(500)]
    assert all(words == sorted(words, key=WORDS.index) for words in kept)
    assert sum(map(len, kept)) / (500 * len(WORDS)) == pytest.approx(0.7, abs=0.04)
