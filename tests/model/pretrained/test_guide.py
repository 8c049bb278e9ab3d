"""The rules of decoding, against a model that wants to say a given text, and against a random one."""

import re

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lstmr.model.pretrained.finishing import Style, finish
from lstmr.model.pretrained.grounding import key
from lstmr.model.pretrained.guide import Guide
from lstmr.model.pretrained.settings import UNTUNED, Settings
from tests.pipeline.features.test_transcript import read, typeset

VOCABULARY = 49280
TUNED = Style(tuned=True, respell=False, reads_names=False)


def text_of(blocks):
    """Blocks are set apart by "|", and get ever smaller. One that starts with "?" is unreliable."""
    return read(
        [
            word
            for at, block in enumerate(blocks.split("|"))
            for word in typeset(
                block.lstrip("?"),
                top=400 * at + 100,
                height=40 - 6 * at,
                confidence=0.6 if block.startswith("?") else 1,
            )
        ]
    )


def finished(chat, draft, blocks, style=Style(), **changes):  # noqa: B008
    guide = Guide(chat, text_of(blocks), Settings(**changes), style.tuned)
    guide.draft, guide._log_probabilities = draft, [0.0]
    return finish(guide, style)


def said(chat, wishes, blocks, tuned=False):
    """The model follows the first of `wishes` that is still open. Past them it ends."""
    guide = Guide(chat, text_of(blocks), Settings(**{} if tuned else UNTUNED), tuned)
    scripts, pieces = [chat.encode(f" {wish}") for wish in wishes], ()
    while not guide.finished:
        scores = torch.full((VOCABULARY,), -50.0)
        scores[chat.end] = -20
        for rank, script in reversed(list(enumerate(scripts))):
            if script[: len(pieces)] == pieces and len(pieces) < len(script):
                scores[script[len(pieces)]] = -2 * rank
        pieces += (guide.advance(scores),)
    return finish(guide, TUNED if tuned else Style()).written


@pytest.mark.parametrize(
    ("wishes", "blocks", "expected"),
    [
        (['A sign that says "Open now" in red.'], "OPEN NOW", 'A sign that says "OPEN NOW" in red.'),
        (['A sign that says "Hi".', "A sign that is red."], "", "A sign that is red."),
        (["A man reading a book."], "", "A man reading a book."),
        (["A shop.", "A Giordano shop."], "GIORDANO", "A Giordano shop."),
        (["A carton of Zorbexia milk.", "A carton of Zorbex milk."], "ZORBEX", "A carton of Zorbex milk."),
        (["A carton of zorbexso milk.", "A carton of zorbex milk."], "zorbex", "A carton of zorbex milk."),
        (["A Starbucks shop.", "A coffee shop."], "EXIT", "A coffee shop."),
        (["A **red** car.", "A red car."], "", "A red car."),
        (["A car $\\frac{1}{2}$ full.", "A car half full."], "", "A car half full."),
        (["A red car. It is parked."], "", "A red car."),
        (["A book of Nos. 1-3 on a desk. More"], "Nos. 1-3", "A book of Nos. 1-3 on a desk."),
    ],
)
def test_what_the_model_is_let_to_say(chat, wishes, blocks, expected):
    assert said(chat, wishes, blocks) == expected


@pytest.mark.parametrize(
    ("draft", "blocks", "expected"),
    [
        (
            'A book titled "The Railway Chldren".',
            "THE RAILWAY\nCHILDREN",
            'A book titled "THE RAILWAY CHILDREN".',
        ),
        ('A sign that says "Fresh".', "FRESH BREAD DAILY", 'A sign that says "FRESH BREAD DAILY".'),
        ('A book called "Crown Shu".', "THE\nCROWN-\nSHY", 'A book called "THE CROWN-SHY".'),
        ('A book called "Trans Like Me".', "trans me", 'A book called "trans … me".'),
        ('A book called "Iris Kelly Dances".', "KELLY DANCES", 'A book called "KELLY DANCES".'),
        ('A book called "The Night Circus".', "NIGHT CIRCUS", 'A book called "NIGHT CIRCUS".'),
        ('A shop with a sign that says "Welcome".', "?hcessarize", "A shop with a sign."),
        ('A book titled "Dune" by Stephen King.', "DUNE", 'A book titled "DUNE".'),
        (
            'A book titled "Dune" by Frank Herbet.',
            "DUNE|Frank Herbert",
            'A book titled "DUNE" by Frank Herbert.',
        ),
        ("A poster for a concert in 1984.", "LIVE", "A poster for a concert."),
        ("Two people with a sign for Subway above them.", "", "Two people with a sign above them."),
        ("An advertisement for 20% off on shoes.", "", "An advertisement on shoes."),
        ('A shop with a sign that spells out "Open".', "", "A shop with a sign."),
        ("A shop with a sign that advertises for Subway.", "", "A shop with a sign."),
        ('A shop with a product by the name of "Fizz".', "", "A shop with a product."),
        ("A van with the logo of Subway on it.", "", "A van with the logo on it."),
        ('A restaurant with the writing "Open".', "", "A restaurant."),
        ("An Jollibean exit sign.", "Jollibean", "A Jollibean exit sign."),
        ("An MRT station.", "MRT", "An MRT station."),
        ("A Tropicana orange carton on a shelf.", "", "An orange carton on a shelf."),
        ("A book about a train.", "A BOOK|TRAIN", "A book about a train."),
        ("A red red car.", "", "A red car."),
        ("A poster of Duran Duran.", "DURAN DURAN", "A poster of Duran Duran."),
        ('A sign: "New York, New York".', "New York, New York", 'A sign: "New York, New York".'),
    ],
)
def test_quotations_names_and_numbers_are_those_of_the_picture(chat, draft, blocks, expected):
    assert finished(chat, draft, blocks).written == expected


@pytest.mark.parametrize(
    ("wish", "blocks"),
    [
        ("Ein Schild, auf dem „Ausgang“ steht.", "AUSGANG"),
        ("Un panneau « Sortie Nord » rouge.", "SORTIE NORD"),
        ("门口有一块写着“春风海山”的招牌。", "春风 海山"),
        ("「出口」と書かれた看板。", "出口"),
        ("Arla Standard Milk", ""),
    ],
)
def test_a_tuned_model_writes_in_its_own_way(chat, wish, blocks):
    assert said(chat, [wish], blocks, tuned=True) == wish


def test_the_captions_decide_whether_copied_words_keep_the_pictures_capitals():
    texts = ["EXIT", "eBay", "Milk", "THE"]
    assert Style.learn([("The EXIT of eBay, the Milk", texts)]).respell
    assert not Style.learn([("The Exit of eBay and exit, Milk Milk", texts)]).respell


def test_the_rules_can_be_turned_off(chat):
    draft = 'A sign that says "Welcome home".'
    assert finished(chat, draft, "EXIT", hold_quotes=False).written == draft


def test_an_article_has_a_box_only_inside_a_quotation(chat):
    sentence = finished(chat, 'The cover of a book titled "The Big Sleep".', "THE BIG SLEEP|A NOVEL")
    assert [word.token for word in sentence.words] == [None] * 6 + [0, 1, 2]


def test_a_caption_whose_words_have_boxes_is_the_surer_one(chat):
    draft = "A carton of orange juice."
    assert finished(chat, draft, "ORANGE JUICE").confidence > finished(chat, draft, "").confidence > 0


def test_a_caption_that_is_too_long_keeps_its_quotation_closed(chat):
    sentence = finished(
        chat, 'A sign says "one two three four five" on a wall.', "one two three four five", max_words=6
    )
    assert sentence.written == 'A sign says "one two three".'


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
def test_whatever_the_model_wants_every_quotation_is_in_the_picture(chat, texts, seed):
    guide = Guide(chat, text_of(" ".join(texts)), Settings(**UNTUNED, max_words=8), tuned=False)
    random = torch.Generator().manual_seed(seed)
    tempting = [chat.encode(text)[0] for text in (' "', '"', " “", " says", " '", '".', " the")]
    while not guide.finished:
        scores = torch.rand(VOCABULARY, generator=random)
        scores[tempting] += 4 * torch.rand(len(tempting), generator=random)
        guide.advance(scores.log_softmax(0))
    caption = finish(guide, Style()).written
    assert len(caption.split()) <= 8
    assert all(key(quoted) in key("".join(texts)) for quoted in re.findall(r'(?<!\w)"(.*?)"', caption))
