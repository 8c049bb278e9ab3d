import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from lstmr.model.lstm_r.batching import collate_features, collate_targets
from lstmr.model.lstm_r.consensus import Consensus, most_fluent
from lstmr.model.lstm_r.decoding import greedy, rate, sample
from lstmr.model.lstm_r.grammar import Grammar
from lstmr.model.lstm_r.lexicon import Lexicon
from lstmr.model.lstm_r.plus import softmax_loss
from lstmr.model.metrics.cider import CiderD
from lstmr.model.sentence import DANGLING, Emitted, spell, without_chance_matches, written
from lstmr.pipeline.features.captions import encode_captions
from lstmr.pipeline.features.vocabulary import END, START, UNK
from tests.model.lstm_r.made_up import decode, decoded, example_of, features, untrained

IMAGES = [features("ROOT Beer, root"), features("", objects=0), features("STOP & GO 24 7", seed=3)]


def plain(words):
    return " ".join(word.text for word in words)


def joined(run, images):
    return collate_features([example_of(run.family, image) for image in images])


def favour(run, **biases):
    for word, bias in biases.items():
        run.network.word_scores.bias.data[run.family.lexicon.vocabulary.index.get(word, END)] = bias


@pytest.mark.parametrize("preset", ["paper", "plus"])
@torch.inference_mode()
def test_each_image_gets_the_caption_and_confidence_that_it_gets_alone_in_any_thread(preset):
    run, random_state = untrained(preset, "max_words=8"), torch.get_rng_state()

    with ThreadPoolExecutor(3) as pool:
        assert decoded(run, IMAGES) == [
            alone for (alone,) in pool.map(lambda each: decoded(run, [each]), IMAGES)
        ]
    assert [words for words, _ in decoded(run, IMAGES, greedy=True)] == [
        decoded(run, [each], greedy=True)[0][0] for each in IMAGES
    ]
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize("preset", ["paper", "plus"])
@torch.inference_mode()
def test_confidence_grows_as_the_network_makes_up_its_mind(preset):
    run, confidences = untrained(preset, "max_words=1"), []
    for bias in (0, 30):
        favour(run, sign=bias)
        confidences += [confidence for _, confidence in decoded(run, IMAGES[:1])]
    assert 0 < confidences[0] < 0.9
    assert confidences[1] == pytest.approx(1)


def test_greedy_decoding_follows_the_scores_of_teacher_forcing():
    run = untrained("paper")
    run.network.word_scores.bias.data += 1.5
    images, words = joined(run, IMAGES[2:]), run.family.sizes.words
    with torch.no_grad():
        ((classes, _),) = greedy(run.network, images, run.family.lexicon.vocabulary.index, Grammar())
        scores = run.network(images, collate_targets([[[(each,) for each in classes]]], images, words, False))
    scores[:, [UNK, START, words]] = scores[0, END] = -torch.inf
    assert max(classes) > words
    assert scores.argmax(1).tolist() == classes


@pytest.mark.parametrize("preset", ["paper", "plus"])
@pytest.mark.parametrize("words", ["a", "a sign says"])
def test_a_caption_is_never_empty_and_holds_no_special_word(preset, words):
    run = untrained(preset, words=words)
    run.network.word_scores.bias.data[[UNK, START, END]] = 200
    for caption, image in zip(decode(run, IMAGES), IMAGES, strict=True):
        assert caption
        for word in caption:
            assert (
                word.text in words.split()
                if word.token is None
                else word.text in image.texts[word.token].lower()
            )


def test_plus_captions_neither_loop_nor_dangle_nor_copy_twice():
    run = untrained("plus")
    favour(run, the=9, of=9, sign=4)
    for caption in decode(run, IMAGES):
        texts = plain(caption).split()
        trigrams = list(zip(texts, texts[1:], texts[2:], strict=False))
        copied = [word.token for word in caption if word.token is not None]
        assert trigrams
        assert len(set(trigrams)) == len(trigrams)
        assert len(set(copied)) == len(copied)
        assert texts[-1] not in DANGLING


def probabilities(run, images, captions):
    """Under teacher forcing, among the words that may be emitted."""
    found, words = [], run.family.sizes.words
    for caption in captions:
        steps = collate_targets([[[(each,) for each in caption]]], images, words, True)
        scores = run.network(images, steps)
        scores[:, [UNK, START, words]] = scores[0, END] = -torch.inf
        found.append((-softmax_loss(scores, steps).sum()).exp().item())
    return found


@torch.no_grad()
def test_samples_follow_the_probabilities():
    run = untrained("plus", "max_words=2", words="sign says")
    images, index = joined(run, [features("STOP")]), run.family.lexicon.vocabulary.index
    stop = run.family.sizes.words + 1
    every = [pair for pair in itertools.product([3, 4, stop], [END, 3, 4, stop]) if pair != (stop, stop)]
    expected = probabilities(run, images, every)
    assert sum(expected) == pytest.approx(1)

    def bare(caption):
        return [each for each in caption if each != END]

    grammar = Grammar(dangling=[], doubled=["sign", "says"])
    drawn = [row.classes for row in sample(run.network, images, index, grammar, 3000)]
    samples = [each for each in drawn[:3000] if not {UNK, stop - 1} & set(each)]
    shares = [samples.count(bare(caption)) / len(samples) for caption in every]
    assert shares == pytest.approx(expected, abs=0.05)
    most_probable = bare(every[expected.index(max(expected))])
    assert drawn[3000:].count(most_probable) / 3000 > max(shares)


def best(values):
    return max(values, key=values.get)


def said(text):
    return tuple(map(Emitted, text.split()))


def test_consensus_picks_what_cider_d_would():
    samples = [
        "a red can of cola",
        "a can of cola on a table",
        "a red table",
        "the word cola on a can",
        "a dog",
    ]
    others = {"1": ["a can on a shelf"], "2": ["a red sign on a table"], "3": ["the word stop"]}
    lexicon = Lexicon([])
    lexicon.count_phrases(encode_captions(own, []) for own in [samples, *others.values()])
    cider = CiderD({"0": samples, **others})
    consensus = Consensus(lexicon.phrases, lexicon.phrase_images, 20)
    for pair in itertools.combinations(["a dog sleeps", "red can of cola", "one table", "cola"], 2):
        chosen = best(consensus.weigh(map(said, pair), list(map(said, samples))))
        assert plain(chosen) == max(pair, key=lambda text: cider.score("0", text))


def test_consensus_splices_candidates_but_copies_no_token_twice():
    consensus, samples = Consensus({}, 10, 20), [said("cola can on a shelf of cola")]
    start, end = said("cola can on a table"), said("dog on a shelf of cola")
    assert best(consensus.weigh([start, end], samples)) == samples[0]
    start, end = (Emitted("cola", 0), *start[1:]), (*end[:-1], Emitted("cola", 0))
    assert best(consensus.weigh([start, end], samples)) in (start, end)


def test_a_caption_that_reads_well_beats_a_slightly_better_score():
    repetitive, unlikely, fluent, poor = map(said, ["a sign on a sign", "a sign of", "a sign on a wall", "a"])
    values = {repetitive: 1.0, unlikely: 0.99, fluent: 0.9, poor: 0.3}
    logs = {repetitive: -1.0, unlikely: -2.0, fluent: -1.0, poor: -0.1}
    assert most_fluent(values, Grammar(), lambda captions: list(map(logs.get, captions))) == fluent


@torch.no_grad()
def test_a_given_caption_is_rated_as_it_was_drawn_and_only_the_samples_hold_unknown_words():
    run = untrained("plus", "max_words=6")
    given = run.network, joined(run, IMAGES[:1]), run.family.lexicon.vocabulary.index, Grammar(dangling=[])
    rows = sample(*given, 50)
    unknown = [bool({UNK, run.family.sizes.words} & set(row.classes)) for row in rows]
    assert any(unknown[:50]) and not any(unknown[50:])
    run.family.grammar = given[-1]
    captions = [run.family._words(row.classes, example_of(run.family, IMAGES[0]).words) for row in rows[50:]]
    expected = [row.log_probability for row in rows[50:]]
    assert rate(*given, [*captions, said("sign sign")]) == pytest.approx([*expected, -torch.inf], abs=1e-4)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["a", "can", "of", 0, 1], "A can of Coca-Cola ZERO."),
        ([2, "'s", "box"], "iPhone's box."),
        (["the", "sign", "says", 4], "The sign says Go."),
        (["a", "sign", "for", 3, 1], "A sign for THE ZERO."),
        (["only", 5], "Only $3.99."),
    ],
)
def test_captions_are_written_as_people_write(words, expected):
    texts = ["Coca-Cola,", '"ZERO"', "iPhone", "THE", "Go!", "$3.99"]
    bare = ["coca-cola", "zero", "iphone", "the", "go", "$3.99"]
    emitted = [Emitted(word) if isinstance(word, str) else Emitted(bare[word], word) for word in words]
    assert written(emitted, texts) == expected
    assert len(spell(emitted, texts)) == len(words)


def test_plus_copies_no_unreliable_reading():
    run, image = untrained("plus"), features("hcessarize EbHOB Oxford")
    run.network.word_scores.bias.data -= 20
    image.reliable[:2] = False
    assert {word.token for word in decode(run, [image])[0]} - {None} == {2}


def test_an_article_is_traced_only_as_a_part_of_a_quotation():
    words = [Emitted("a", 5), Emitted("sign"), Emitted("the", 0), Emitted("end", 1)]
    assert [word.token for word in without_chance_matches(words, DANGLING.__contains__)] == [None, None, 0, 1]
