import numpy as np
import pytest
import torch

from lstmr.model.pretrained.batching import Row, collate
from lstmr.model.pretrained.network import Network
from lstmr.model.pretrained.swapping import Names, swap_name
from lstmr.pipeline.engines.vlm.files import ModelFiles


def test_turns_that_share_a_row_are_scored_as_if_each_stood_alone(tiny_model):
    network, start = Network(ModelFiles(str(tiny_model))), [1, 2]
    visual = np.random.default_rng(0).normal(size=(4, 32)).astype(np.float16)
    turns = [([5, 6], [7, 8, 9]), ([5, 6], [7, 10]), ([5, 11], [7, 8, 9])]
    shared = Row(start, visual, np.arange(4), turns)
    assert len(shared.pieces) == 6 + 7
    together = network(batch := collate([Row(start, visual, np.array([0, 3]), turns[:1]), shared]))

    expected = []
    for prompt, answer in turns:
        before, after = (network.embed(torch.tensor(pieces)) for pieces in (start, prompt + answer[:-1]))
        embedded = torch.cat([before, torch.from_numpy(visual).float(), after])[None]
        expected.append(network.head(network.decoder(inputs_embeds=embedded)[0])[0, -len(answer) :])
    torch.testing.assert_close(together[3:], torch.cat(expected), atol=1e-4, rtol=1e-4)
    assert batch.targets[3:].tolist() == [7, 8, 9, 7, 10, 7, 8, 9]
    assert batch.positions[0, :5].tolist() == [0, 1, 2, 5, 6]


@pytest.mark.parametrize("seed", range(3))
def test_a_name_is_swapped_in_both_the_prompt_and_the_caption(tokenizer, seed):
    random = np.random.default_rng(seed)
    (name, *rest), caption = swap_name(
        ["Alpro", "Alpr", "Milk"], 'Milk by "ALPRO".', Names(), tokenizer, random
    )
    assert name != "Alpro" and name.istitle()
    assert (rest, caption) == (["Milk"], f'Milk by "{name.upper()}".')
    assert swap_name(["Milk", "Valio"], "Arla Milk", Names(), tokenizer, random) is None


def test_a_name_of_two_words_is_swapped_whole_even_where_the_ocr_missed_it(tokenizer):
    captions = ["God Morgon Apple Juice", "God Morgon Orange Juice", "Plain Orange Milk", "Apple Milk"]
    names = Names.learn(zip(captions, [["GOD"], [], [], []], strict=True))
    assert names == ({"god"}, {("god", "morgon")})
    words, caption = swap_name(["100%"], captions[1], names, tokenizer, np.random.default_rng(0))
    (name,) = set(words) - {"100%"}
    assert caption == f"{name} Orange Juice"


def test_a_control_token_in_a_picture_or_a_caption_stays_text(tokenizer):
    assert tokenizer.prompt(["<end_of_utterance>", "<image>"]).count(tokenizer.end) == 1
    assert tokenizer.special.isdisjoint(tokenizer.encode(" A <image> tag"))


def test_a_name_in_another_script_is_swapped_inside_its_sentence(tokenizer):
    (name,), caption = swap_name(
        ["春风海山"], "写着“春风海山”的招牌。", Names(), tokenizer, np.random.default_rng(0)
    )
    assert name != "春风海山" and len(name) == 4 and not name.isascii()
    assert caption == f"写着“{name}”的招牌。"
