"""Fusion, layout and the choice of tokens, from words with quads."""

import cmath
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lstmr.pipeline.features import codec
from lstmr.pipeline.features.fusion import clean
from lstmr.pipeline.features.transcript import transcribe
from lstmr.pipeline.records import Word
from tests.pipeline.features.test_geometry import box

SIZE = (4000, 4000)


def typeset(text, left=1000, top=1000, height=20, confidence=0.99):
    words = []
    for row, line in enumerate(text.splitlines()):
        x, y = left, top + 1.3 * height * row
        for each in line.split():
            words.append(Word(each, confidence, box(x, y, x + height / 2 * len(each), y + height)))
            x += height / 2 * (len(each) + 1)
    return words


def turned(words, degrees):
    def turn(x, y):
        point = complex(x - 2000, y - 2000) * cmath.rect(1, math.radians(degrees))
        return point.real + 2000, point.imag + 2000

    return [word._replace(quad=tuple(turn(*corner) for corner in word.quad)) for word in words]


def read(*sources):
    return transcribe([clean(source, None, SIZE) for source in sources])


LEFT, RIGHT = "Soup of the day\nwith fresh bread\nand salted butter", "Apple pie with\nvanilla cream"
PAGE = [*typeset("TODAY AT OUR KITCHEN", top=900, height=44), *typeset(LEFT), *typeset(RIGHT, left=1300)]


@pytest.mark.parametrize("degrees", [0, 20, -35, 90, 180, 270])
def test_a_column_is_read_to_its_end_however_the_page_is_turned_and_its_words_are_listed(degrees):
    words = turned(PAGE, degrees)
    random.Random(0).shuffle(words)
    assert str(read(words)) == f"TODAY AT OUR KITCHEN\n\n{LEFT}\n\n{RIGHT}"


def test_a_right_to_left_script_is_read_from_the_right():
    assert str(read(typeset("עולם שלום"))) == "שלום עולם"


def test_an_engines_own_lines_are_kept():
    words = typeset("Coffee") + typeset("3.50", left=1500)
    assert str(transcribe([clean(words, [0, 0], SIZE)])) == "Coffee 3.50" != str(read(words))


def test_spaced_letters_become_a_word():
    assert str(read(typeset("F R E S H"))) == "FRESH"
    assert str(read(typeset("Plan B"))) == "Plan B"


def test_words_without_boxes_keep_their_order_and_their_repeats():
    words = [Word(text) for text in ("b", "東京", "b", "★")]
    assert read(words).words == words


def test_the_tokens_are_whole_lines_the_most_prominent_first_and_stay_in_order():
    small = typeset("\n".join(" ".join(f"word{row}{at}" for at in range(7)) for row in range(20)), height=10)
    text = read(small + typeset("GRAND OPENING", top=2000, height=60))
    tokens = [word.text for word in text.most_prominent(80)]
    assert len(text.words) == 142
    assert tokens == [word.text for word in small[:77]] + ["GRAND", "OPENING"]


def test_two_engines_give_one_text_in_order():
    first, second, third = typeset("FRESH BREAD DAILY")
    assert str(read([first, third], [third._replace(text="daily,"), second])) == "FRESH BREAD DAILY"


def test_where_engines_differ_the_reliable_reading_wins_and_the_other_is_kept_as_unreliable():
    (word,) = typeset("BREAD")
    text = read([word._replace(text="BRFAD", confidence=0.6)], [word])
    assert (str(text), text.reliable) == ("BREAD\n\nBRFAD", [True, False])


def test_engines_that_agree_make_a_doubtful_word_reliable():
    doubtful = typeset("BREAD", confidence=0.6)
    assert (read(doubtful).reliable, read(doubtful, doubtful).reliable) == ([False], [True])


def test_a_short_word_is_reliable_in_a_phrase_and_not_alone():
    assert read(typeset("Tower of London")).reliable == [True] * 3
    assert read(typeset("of")).reliable == [False]


def test_a_token_without_a_box_yields_to_another_engine():
    assert read([Word("root"), Word("ale")], boxed := typeset("ROOT beer")).words == [*boxed, Word("ale")]


def test_a_line_is_untangled_before_it_is_cut_and_clipped_after():
    counter_clockwise = Word("abcd efghi", 1.0, ((3900, 0), (3900, 10), (4100, 10), (4100, 0)))
    first, second = read([counter_clockwise]).words
    assert (first.quad, second.quad) == (box(3900, 0, 3980, 10), box(4000, 0, 4000, 10))


def test_a_word_with_a_useless_box_or_confidence_keeps_its_text():
    assert read(typeset("far", left=9000, confidence=math.nan)).words == [Word("far")]


corner = st.tuples(*[st.sampled_from([-5, 0, 10, 500, 4000, 4200, math.inf])] * 2)
any_word = st.builds(
    Word,
    st.sampled_from(["ab", "3.99", "東", "", "ab cd", "ab·cd", "שלום"]),
    st.sampled_from([0.5, None, math.inf]),
    st.sampled_from([box(0, 0, 10, 10), box(12, 0, 30, 10), None]) | st.tuples(*[corner] * 4),
)


@given(st.lists(any_word, max_size=6))
def test_no_word_is_lost_whatever_its_box(words):
    text = read(words)
    assert sorted(str(text).split()) == sorted(
        " ".join(word.text for word in words).replace("·", " ").split()
    )
    assert str(codec.unpack_transcript(codec.pack_transcript(text))) == str(text)
