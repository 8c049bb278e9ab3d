import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from lstmr.pipeline.records import Word
from lstmr.pipeline.text import normalise, split_words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Redmond,", "redmond"),
        ("“McDonald’s”", "mcdonald's"),
        ("ＳＴＯＰ", "stop"),
        ("Straße", "strasse"),
        ("Cafe\u0301!", "café"),
        ("「東京」", "東京"),
        ("हिंदी।", "हिंदी"),
        ("(AT&T)", "at&t"),
        ("$3.99.", "$3.99"),
        ("40%", "40%"),
        ("Coke™", "coke"),
        ("love❤️", "love"),
        ("&", "&"),
        ("", ""),
    ],
)
def test_normalise(text, expected):
    assert normalise(text) == expected


@given(st.text())
@example("ǰ´ﬁ ™")
def test_normalising_twice_changes_nothing(text):
    assert normalise(normalise(text)) == normalise(text)


def test_a_slanted_line_is_cut_along_its_text():
    line = Word("AB·CDEFGHI", 0.5, ((0, 0), (100, 50), (95, 60), (-5, 10)))
    assert split_words([line]) == [
        Word("AB", 0.5, ((0, 0), (20, 10), (15, 20), (-5, 10))),
        Word("CDEFGHI", 0.5, ((30, 15), (100, 50), (95, 60), (25, 25))),
    ]


def test_the_first_word_of_a_hebrew_line_is_on_the_right():
    first, second = split_words([Word("שלום עולם", None, ((0, 0), (90, 0), (90, 10), (0, 10)))])
    assert (first.quad[0][0], second.quad[1][0]) == pytest.approx((50, 40))


def test_separators_and_unstorable_characters_make_no_tokens():
    words = [Word(""), Word(" "), Word("•"), Word("a\nb\x00c\ud83d"), Word("★"), Word("東京・大阪")]
    assert [word.text for word in split_words(words)] == ["a", "b", "c", "★", "東京", "大阪"]
