"""The rules of decoding, against a model that wants to say a given text, and against a random one."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lstmr.model.pretrained import sentence
from lstmr.model.pretrained.guide import Guide
from lstmr.model.pretrained.legible import is_incidental, legible_tokens
from lstmr.model.pretrained.settings import UNTUNED, Settings
from lstmr.pipeline.records import Word
from lstmr.pipeline.text import normalise

VOCABULARY = 49280


def word(text, left=0, top=0, height=10, confidence=0.99):
    right, bottom = left + 50, top + height
    return Word(text, confidence, ((left, top), (right, top), (right, bottom), (left, bottom)))


def guide_for(tokenizer, tokens, tuned=False, **changes):
    chosen = Settings(**UNTUNED | changes)
    return Guide(tokenizer, legible_tokens(tokens, chosen.min_confidence), chosen, tuned)


def said(tokenizer, wishes, texts, **changes):
    """The model follows the first of `wishes` that is still open. Past them it closes a quote, or ends."""
    guide = guide_for(tokenizer, [word(text) for text in texts], **changes)
    scripts = [tokenizer.encode(f" {wish}") for wish in wishes]
    while not guide.finished:
        logits, done = np.full(VOCABULARY, -50, np.float32), len(guide.pieces)
        logits[tokenizer.end] = -20
        logits[tokenizer.encode('"')] = -21
        for rank, script in reversed(list(enumerate(scripts))):
            if script[:done] == guide.pieces and done < len(script):
                logits[script[done]] = -2 * rank
        guide.advance(logits)
    return sentence.tidy(guide.text, guide.cut_short)


@pytest.mark.parametrize(
    ("wishes", "texts", "expected"),
    [
        (['A sign that says "Welcome home".'], ["EXIT"], 'A sign that says "EXIT"'),
        (["A sign that says welcome."], ["EXIT"], 'A sign that says "EXIT"'),
        (["A 'Welcome' mat."], ["EXIT"], 'A "EXIT"'),
        (['A sign that says "Open now" in red.'], ["OPEN", "NOW"], 'A sign that says "Open now" in red.'),
        (['A sign that says "Hi".', "A sign that is red."], [], "A sign that is red."),
        (['A "Stop" sign.', "A red sign."], [], "A red sign."),
        (["A man reading a book."], [], "A man reading a book."),
        (["A shop.", "A Giordano shop."], ["GIORDANO"], "A Giordano shop."),
        (["A shop.", "A 95 shop."], ["95"], "A shop."),
        (["A Yo Yo Yo Yo.", "A Yo Yo carton."], [], "A Yo carton."),
        (["A red car red car.", "A red car red and blue."], [], "A red car red and blue."),
        (["A red car. It is parked."], [], "A red car."),
        (["A 3.99 tag in St. Louis. More"], [], "A 3.99 tag in St. Louis."),
    ],
)
def test_what_the_model_is_let_to_say(tokenizer, wishes, texts, expected):
    assert said(tokenizer, wishes, texts).casefold() == expected.casefold()


@pytest.mark.parametrize(
    ("wish", "texts", "expected"),
    [
        ("Ein Schild, auf dem „Ausgang“ steht.", ["AUSGANG"], None),
        ("Un panneau « Sortie Nord » rouge.", ["SORTIE", "NORD"], None),
        ("门口有一块写着“春风海山”的招牌。", ["春风", "海山"], None),
        ("「出口」と書かれた看板。", ["出口"], None),
        ("A sign that says Exit in red.", ["EXIT"], None),
        ("A sign that says: 'Exit'.", ["EXIT"], None),
        ("A sign that says Welcome.", ["exit"], "A sign that says exit"),
        ("Ein Schild, auf dem „Eingang“ steht.", ["zu"], "Ein Schild, auf dem „zu“"),
    ],
)
def test_a_tuned_model_quotes_tokens_in_its_own_way(tokenizer, wish, texts, expected):
    assert said(tokenizer, [wish], texts, tuned=True).casefold() == (expected or wish).casefold()


def test_the_captions_decide_whether_copied_words_keep_the_pictures_capitals():
    texts = ["EXIT", "eBay", "Milk", "THE"]
    assert sentence.keeps_case([("The EXIT of eBay, the Milk", texts)])
    assert not sentence.keeps_case([("The Exit of eBay and exit, Milk Milk", texts)])


def test_the_rules_can_be_turned_off(tokenizer):
    wish = 'A sign that says "Welcome home". It is red.'
    assert said(tokenizer, [wish], ["EXIT"], hold_quotes=False, tuned=True) == wish


TEXTS = [
    "EXIT",
    "Café",
    "C++",
    "$3.99",
    "Выход",
    "straße",
    "St.",
    "it's",
    '5"',
    "<end_of_utterance>",
    "-",
    "a",
]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(TEXTS), max_size=5), st.integers(0, 2**32 - 1))
def test_whatever_the_model_wants_every_quoted_word_is_a_token(tokenizer, texts, seed):
    tokens, random = [word(text) for text in texts], np.random.default_rng(seed)
    guide = guide_for(tokenizer, tokens, max_words=8)
    tempting = [tokenizer.encode(text)[0] for text in (' "', '"', " “", " says", " '", '".', " the")]
    while not guide.finished:
        logits = random.random(VOCABULARY, np.float32)
        logits[tempting] += 4 * random.random(len(tempting))
        guide.advance(logits)
    text = sentence.tidy(guide.text, guide.cut_short)
    assert text.count('"') % 2 == 0
    quoted = [each for quote in re.findall('"(.*?)"', text) for each in quote.split()]
    assert set(map(normalise, quoted)) <= set(map(normalise, texts))


def test_doubtful_tokens_are_not_offered_and_the_tallest_of_equals_is():
    tokens = [word("Milk"), word("xq7", confidence=0.4), word("MILK,", height=30), Word("eko")]
    assert legible_tokens(tokens, 0.8) == [(2, "MILK", "milk"), (3, "eko", "eko")]


def test_tall_words_that_were_left_out_are_quoted_in_reading_order():
    tokens = [
        word("Arla", height=20),
        word("MILD", top=50, height=30),
        word("YOGHURT", left=55, top=50, height=30),
        word("YOGH", top=90, height=40),
        word("1495", top=150, height=60),
        word("small", top=250),
    ]
    legible = legible_tokens(tokens, 0.8)
    assert (
        sentence.mention("A carton.", legible, tokens, 3)
        == 'A carton, with the text "Arla" and "MILD YOGHURT"'
    )
    assert sentence.mention("Mild Arla yoghurt.", legible, tokens, 3) == "Mild Arla yoghurt."
    assert sentence.mention("Arla’s mild yoghurt.", legible, tokens, 3) == "Arla’s mild yoghurt."


@pytest.mark.parametrize(
    ("tokens", "size", "expected"),
    [
        ([word("Nike"), word("Run"), word("10"), word("the")], (500, 500), True),
        ([word("Nike"), word("Run"), word("Club")], (500, 500), False),
        ([word("Nike"), word("Run")], (250, 500), False),
        ([Word("Nike")], (500, 500), False),
        ([word("Nike")], None, False),
    ],
)
def test_only_a_few_words_that_are_known_to_be_small_are_incidental(tokens, size, expected):
    assert is_incidental(legible_tokens(tokens, 0.8), tokens, size) == expected


def test_words_take_the_pictures_spelling_and_the_box_that_follows_the_last():
    tokens = [word("SALE", height=40), word("BIG"), word("SALE!"), word("THE"), word("eBay")]
    traced = sentence.trace('The Ebay sign says "big sale".', tokens, respell=True, confidence=1)
    assert traced.written == 'The eBay sign says "BIG SALE".'
    assert traced.plain == "the ebay sign says big sale"
    assert [each.token for each in traced.words] == [3, 4, None, None, 1, 2]
    assert sentence.trace("Ebay Sale", tokens, respell=False, confidence=1).written == "Ebay Sale"


@pytest.mark.parametrize(("texts", "expected"), [([], 0.2), (["SALE"], 0.4), (["A", "BIG", "SALE"], 0.8)])
def test_confidence_grows_with_the_share_of_traced_words(texts, expected):
    traced = sentence.trace("A big sale.", list(map(word, texts)), respell=False, confidence=0.8)
    assert sentence.doubt_untraced(traced).confidence == pytest.approx(expected)


def test_a_caption_that_hits_the_limit_loses_its_loose_end():
    assert sentence.tidy(' A shop with a sign that says "GIOR', True) == "A shop with a sign"
    assert sentence.tidy(' A sign that says "BIG SA', True) == 'A sign that says "BIG"'
