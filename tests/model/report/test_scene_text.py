import pytest

from lstmr.model.report.scene_text import Reading, SceneText, uncopied
from lstmr.model.sentence import Emitted
from lstmr.pipeline.records import Item, Word


class Tokens:
    """As much of a `Variant` as `SceneText` reads."""

    def __init__(self, name, items, tokens):
        self.name, self.items, self._tokens = name, items, tokens

    def words(self, item):
        return [Word(text) for text in self._tokens[item.id].split()]


def verdicts(captions, *variants):
    """On the first image in the first variant: "word", "word~TOKEN" if misread, "-word" if missed."""
    items = [Item(at, "train", (caption,)) for at, caption in enumerate(captions)]
    scene_text = SceneText([Tokens(str(at), items, each) for at, each in enumerate(variants)], items)
    texts = variants[0][0].split()
    return " ".join(
        {"read": word, "missed": f"-{word}", "misread": "~".join([word, *(texts[at] for at in tokens)])}[kind]
        for word, (kind, tokens) in scene_text.readings("0", items[0]).items()
    )


@pytest.mark.parametrize(
    ("caption", "tokens", "expected"),
    [
        ("A can that says FULLERS on it.", "FULLER'S", "fullers~FULLER'S"),
        ("a boat called kol206", "KOL-206", "kol206~KOL-206"),
        ("A can of Fuller's", "FULLERS", "fuller~FULLERS"),
        ("a cafe", "CAFÉ", "cafe~CAFÉ"),
        ("A can of Coca-Cola", "COLA COCA", "coca-cola~COCA~COLA"),
        ("A sign that says Slow Roads", "SLOW R0ADS", "slow roads~R0ADS"),
        ("A bottle of Bowmore, or Bowmor", "BOWMOR", "bowmore~BOWMOR bowmor"),
        ("A poster for 2010 and 2011", "2011", "-2010 2011"),
        ("A book by Hannah Fry", "HANNAHFRY", "hannah~HANNAHFRY fry~HANNAHFRY"),
        ('A book titled "Hello"', "Bellos", "-hello"),
        ('A book titled "Hello"', "OTHELLO", "-hello"),
        ("A watch by Rolex", "www.rolex.com", "rolex~www.rolex.com"),
        ("some signs", "SIGN", ""),
        ("A sign in English says I love the letters S and C", "", ""),
        ("A watch by Rolex on a TV", "", "-rolex"),
        ("A Watch On A Table", "", ""),
        ('a sign says "no parking" to a driver', "NO", "no -parking"),
        ("the dog's bowl says 'rex' and the cats' does not", "", "-rex"),
        ("Ein Mann steht in der Stadt an einem Schild.", "", ""),
        ("Ein Schild, auf dem „Frische Brötchen“ steht, seit 1990.", "FRISCHE", "frische -brötchen -1990"),
        ("门口有一块写着春风海山的招牌。", "春风 海山", "春风 海山"),
        ("门口有一块写着“春风海山”的招牌。", "春风海出", "春风海山~春风海出"),
        ("门口有一块写着“春风海山”的招牌。", "", "-春风海山"),
        ("一个穿T恤的人拿着写有stop和Exit的牌子。", "EXIT", "-stop exit"),
    ],
)
def test_what_the_ocr_made_of_a_caption(caption, tokens, expected):
    assert verdicts([caption], [tokens]) == expected


def test_a_word_is_scene_text_if_another_variant_reads_it_or_other_images_have_it():
    assert verdicts(["Eine Packung Milch"], [""], ["MILCH"]) == "-milch"
    assert verdicts(["Eine Packung Milch"] * 3, ["", "MILCH", "MILCH PACKUNG"]) == "-milch"


def test_a_stray_capital_makes_no_name():
    assert verdicts(["A Black phone by Nokia", *["A black cat"] * 4], [""] * 5) == "-nokia"


def test_a_word_counts_as_copied_however_it_is_written():
    readings = dict.fromkeys(["$3", "fuller", "春风", "ale"], Reading("read", (0,))) | {
        "x": Reading("missed")
    }
    caption = [Emitted(text) for text in ("3", "Fuller's", "写着春风的", "pale")]
    assert uncopied(readings, caption) == ["ale"]
