from copy import deepcopy

import numpy as np
import pytest

from lstmr.manifests.errors import InputError
from lstmr.model.family import load_settings
from lstmr.model.lstm_r.augmentation import damage_tokens, swap_names
from lstmr.model.lstm_r.family import LstmR
from lstmr.model.lstm_r.grammar import Grammar
from lstmr.model.lstm_r.lexicon import Lexicon, Mentions
from lstmr.pipeline.features.captions import encode_captions
from lstmr.pipeline.features.offsets import text_offsets
from lstmr.pipeline.features.vocabulary import END
from lstmr.pipeline.prepared.splits import divide
from lstmr.pipeline.records import Item
from tests.model.lstm_r.made_up import LAYOUT, example_of, features, untrained


def answers(run, image, caption):
    """Words as text, tokens as their index."""
    words = [*run.family.lexicon.words, "<OCRUNK>"]
    (found,) = example_of(run.family, image, encode_captions([caption], image.texts)).captions
    return [[words[each] if each < len(words) else each - len(words) for each in right] for right in found]


def test_all_matches_are_right_and_the_nearest_is_the_next_input():
    image = features(
        "er ew root beer root beer", corners=[(0, 0), (0, 50), (0, 99), (400, 400), (330, 400), (70, 99)]
    )
    expected = [["bottles"], ["of"], [2, 4], [5, 3], ["on"], ["<UNK>"], ["<OCRUNK>"], ["<END>"]]
    assert answers(untrained("paper"), image, "Bottles of root beer on store Shelf") == expected


def test_plus_copies_once_and_then_falls_back_on_the_vocabulary():
    found = answers(untrained("plus"), features("beer mug"), "mug beer beer mug Shelf")
    assert [right[0] for right in found] == [1, 0, "beer", "<OCRUNK>", "shelf", "<END>"]


def test_an_article_of_the_sentence_leaves_its_token_to_the_quotation():
    run = untrained("plus")
    run.family = LstmR(run.family.settings, LAYOUT, run.family.lexicon, Grammar(own=["a", "of"]))
    found = answers(run, features("of mug a beer a"), "a sign of a beer")
    assert found == [["a"], ["sign"], ["of"], [2], [3], ["<END>"]]


def test_a_truncated_caption_teaches_no_end():
    run = untrained("paper", "max_words=2")
    assert answers(run, features(""), "a sign") == [["a"], ["sign"], ["<END>"]]
    assert answers(run, features(""), "a sign says") == [["a"], ["sign"]]


def test_a_training_image_does_not_see_its_own_captions_in_the_lexicon():
    def mentions(tokens, *captions):
        return Mentions.of(tokens, encode_captions(captions, tokens))

    def counted(*images):
        return Lexicon.count([(image, []) for image in images], load_settings("plus"))

    own, other = (
        mentions(["acme", "beer", "xq"], "acme beer", "a beer"),
        mentions(["beer"], "a beer", "a mug"),
    )
    ids, own_features = counted(own, other).describe(["acme", "beer", "xq"], own)
    unseen_ids, unseen_own_features = counted(other).describe(["acme", "beer", "xq"], mentions([]))
    np.testing.assert_allclose(own_features, unseen_own_features)
    assert (ids > 0).tolist() == (unseen_ids > 0).tolist() == [False, True, False]


def test_rich_offsets_do_not_depend_on_size_or_slant():
    image = features("one two three", corners=[(10, 10), (80, 10), (10, 38)])
    turn = 2 * np.array([[np.cos(0.5), np.sin(0.5)], [-np.sin(0.5), np.cos(0.5)]])
    relations, own_features = text_offsets(image.quads, image.relations.reshape(-1, 11), image.size)
    np.testing.assert_allclose(
        text_offsets(image.quads @ turn, image.relations.reshape(-1, 11), image.size)[0], relations, atol=1e-3
    )
    right_left_below_above = own_features[:, 4:8] > 0.5
    assert right_left_below_above.astype(int).tolist() == [[1, 0, 1, 0], [0, 1, 1, 0], [0, 0, 0, 1]]


def items(count, split="train"):
    return [Item(f"{split}{number}", split, ("a sign",)) for number in range(count)]


@pytest.mark.parametrize("name", ["val", "valid", "Validation", "dev", "val2017"])
def test_the_usual_names_of_a_validation_split_are_known(name):
    assert divide(items(5) + items(2, name) + items(3, "test"), 0.1) == (items(5), items(2, name), False)


@pytest.mark.parametrize(("count", "share", "aside"), [(1, 0.1, 0), (2, 0.99, 1), (3, 0.001, 1)])
def test_some_but_never_all_images_are_set_aside(count, share, aside):
    training, validation, _ = divide(items(count), share)
    assert (len(training), len(validation)) == (count - aside, aside)


def test_an_image_stays_on_its_side_when_the_data_grows():
    _, before, _ = divide(items(500), 0.1)
    _, after, _ = divide(items(1000)[::-1], 0.1)
    assert 30 < len(before) < 70
    assert set(before) == set(after) & set(items(500))


def test_data_without_training_captions_is_refused():
    with pytest.raises(InputError, match="splits with captions: test"):
        divide([Item(1, "train", (" ",)), *items(2, "test")], 0.1)


def test_a_near_miss_is_copied_only_where_the_vocabulary_lacks_the_word():
    image, caption = features("Tropicona bottlas"), "Tropicana bottles"
    assert answers(untrained("plus"), image, caption) == [[0], ["bottles"], ["<END>"]]
    assert answers(untrained("paper"), image, caption)[0] == ["<UNK>"]


@pytest.mark.parametrize(("text", "slots"), [("BEER Beer", [0, 1]), ("BEEP", [0]), ("12 SALE", [1])])
def test_a_read_misread_or_missed_name_becomes_another_images_word_and_must_be_copied(text, slots):
    settings, image = load_settings("plus"), features(text)
    captions = encode_captions(["a beer"], image.texts)
    lexicon = Lexicon.count([(Mentions.of(["beer"], captions), [])] * 5, settings)
    family = LstmR(settings, LAYOUT, lexicon)
    example, unseen = example_of(family, image, captions), example_of(family, features("QUUX", seed=1))
    before = deepcopy(example)
    swapped = swap_names(
        example, {True: [(unseen, 0)], False: []}, family.sizes.words, np.random.default_rng(0)
    )
    assert swapped.captions[0][1] == tuple(family.sizes.words + 1 + slot for slot in slots)
    assert not swapped.word_ids.any()
    assert (swapped.phoc[slots] == unseen.phoc).all() and (swapped.fasttext[slots] == unseen.fasttext).all()
    np.testing.assert_allclose(swapped.token_features[slots[0], -8:], unseen.token_features[0, -8:])
    np.testing.assert_equal(tuple(example), tuple(before))  # It is cached for the next epoch.


def test_a_name_of_two_words_is_swapped_whole():
    settings, image = load_settings("plus"), features("COCA")
    captions = encode_captions(["coca cola"], image.texts)
    lexicon = Lexicon.count([(Mentions.of(["coca"], captions), [])] * 5, settings)
    lexicon.count_phrases([captions] * 5)
    family = LstmR(settings, LAYOUT, lexicon)
    example = example_of(family, image, captions)
    swapped = swap_names(example, {True: [], False: []}, family.sizes.words, np.random.default_rng(0))
    assert swapped.captions == [[(family.sizes.words + 1,), (END,)]] != example.captions


@pytest.mark.parametrize(("images", "is_taught"), [(5, True), (1000, False)])
def test_only_a_frequent_name_is_taught_from_the_vocabulary_when_its_token_is_damaged(images, is_taught):
    settings, image = load_settings("plus"), features("YOGGI")
    captions = encode_captions(["yoggi"], image.texts)
    lexicon = Lexicon.count([(Mentions.of(["yoggi"], captions), [])] * 5, settings)
    lexicon.phrase_images = images
    family, random = LstmR(settings, LAYOUT, lexicon), np.random.default_rng(0)
    example = example_of(family, image, captions)
    firsts = {damage_tokens(example, family.sizes.words, random).captions[0][0] for _ in range(20)}
    assert ((lexicon.vocabulary.index["yoggi"],) in firsts) == is_taught
