import math

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from lstmr.pipeline.features import codec
from lstmr.pipeline.features.fusion import fuse
from lstmr.pipeline.records import Item, Word
from lstmr.pipeline.stages.base import Sample
from lstmr.pipeline.stages.tokens import Tokens
from tests.pipeline.features.test_geometry import box

SIZE = (1000, 1000)


def word(text, confidence, x, pad=0):
    return Word(text, confidence, box(x - pad, 100 - pad, x + 40 + pad, 110 + pad))


def texts(*sources):
    return [token.text for token in fuse(list(sources), SIZE)]


def test_one_source_keeps_its_order_and_its_repeats():
    words = [word("b", 0.1, 0), word("東京", 0.9, 50), word("b", 0.5, 100), Word("★"), Word("★")]
    assert fuse([words], SIZE) == words


def test_a_cut_keeps_the_most_confident_in_their_order():
    words = [Word(f"w{index}", 0.1 if index % 5 == 0 else index / 100 + 0.2) for index in range(100)]
    assert texts(words) == [f"w{index}" for index in range(100) if index % 5]


def test_a_cut_without_confidences_keeps_the_first():
    assert texts([Word(f"w{index}") for index in range(100)]) == [f"w{index}" for index in range(80)]


def test_engines_take_turns_whatever_their_confidences():
    timid = [Word(f"t{index}", index / 1000) for index in range(60)]
    bold = [Word(f"b{index}", 0.99) for index in range(60)]
    fused = texts(timid, bold)
    assert fused[:4] == ["t59", "b0", "t58", "b1"]
    assert (len(fused), sum(text[0] == "t" for text in fused)) == (80, 40)


def test_the_same_text_on_the_same_place_counts_once_and_real_repeats_stay():
    tight = [word("ROOT", 0.9, 20), word("beer", 0.8, 100)]
    padded = [word("root,", 0.9, 20, pad=12), word("root", 0.8, 300), word("bear", 0.7, 100)]
    assert texts(tight, padded) == ["ROOT", "beer", "root", "bear"]
    assert texts(tight, tight, tight) == ["ROOT", "beer"]


def test_a_token_without_a_box_yields_to_another_engine():
    unboxed = [Word("root"), Word("ale"), Word("ale")]
    boxed = [word("beer", 0.9, 100), word("ROOT", 0.1, 20)]
    assert fuse([unboxed, boxed], SIZE) == [boxed[0], Word("ale"), boxed[1], Word("ale")]
    assert texts(unboxed, [Word("ALE"), Word("stout")]) == ["root", "ale", "stout", "ale"]


def test_a_line_is_untangled_before_it_is_cut_and_clipped_after():
    counter_clockwise = Word("abcd efghi", 1.0, ((900, 0), (900, 10), (1100, 10), (1100, 0)))
    first, second = fuse([[counter_clockwise]], SIZE)
    assert (first.quad, second.quad) == (box(900, 0, 980, 10), box(1000, 0, 1000, 10))


def test_a_word_with_a_useless_box_or_confidence_keeps_its_text():
    assert fuse([[word("far", math.nan, 5000)]], SIZE) == [Word("far")]


def test_nothing_in_gives_nothing_out():
    assert fuse([], None) == fuse([[]], None) == fuse([[], [Word(" ")]], SIZE) == []


corner = st.tuples(*[st.sampled_from([-5, 0, 10, 500, 1000, 1200, math.inf])] * 2)
any_word = st.builds(
    Word,
    st.sampled_from(["a", "3.99", "東", "", "a b", "a·b"]),
    st.sampled_from([0.5, None, math.inf]),
    st.sampled_from([box(0, 0, 10, 10), box(900, 0, 1100, 10), None]) | st.tuples(*[corner] * 4),
)


@given(st.lists(st.tuples(st.lists(any_word, max_size=2), st.sampled_from([SIZE, None])), min_size=1))
@example([([Word("a")] * 81, SIZE), ([Word("a")] * 80, SIZE)])
def test_the_stage_gives_what_fusing_each_image_would(images):
    samples = [Sample(Item("a", "train"), size, {}, {"ocr:one": codec.pack_words(w)}) for w, size in images]
    for (words, size), found in zip(images, Tokens(["one"]).compute(samples), strict=True):
        np.testing.assert_equal(found, codec.pack_words(fuse([words], size)))
