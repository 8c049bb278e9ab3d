from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from lstmr.model.lstm_r import attention, kernels, packed
from lstmr.model.lstm_r.whitening import Whitening
from lstmr.pipeline.features.captions import encode_captions
from lstmr.pipeline.records import Layout
from tests.model.lstm_r import literal
from tests.model.lstm_r.made_up import features, join, untrained

SCENES = [
    (
        features("er ew root beer root beer"),
        ["Bottles of root beer on the store shelf", "a root Mug", "beer beer", "a root beer", "a root Mug"],
    ),
    (features("", objects=5, seed=1), ["a sign"]),
    (features("STOP", objects=0, seed=2), ["a sign says STOP " * 6]),
    (features("GO on", seed=3), ["a sign says GO " * 5]),
    (features("", objects=0), ["the shelf of Acme"]),
]


def in_double(images):
    floats = {
        name: x.double() for name, x in vars(images).items() if torch.is_tensor(x) and x.is_floating_point()
    }
    return replace(images, **floats)


def gradients(network, loss):
    names, weights = zip(*network.named_parameters(), strict=True)
    return dict(zip(names, torch.autograd.grad(loss, weights), strict=True))


@pytest.mark.parametrize("scale", ["true", "false"])
@pytest.mark.parametrize("limit", [attention.EXPONENT_LIMIT, 0], ids=["loops", "plain tanh"])
def test_scores_loss_and_gradients_equal_the_literal_equations(monkeypatch, scale, limit):
    monkeypatch.setattr(attention, "EXPONENT_LIMIT", limit)
    run = untrained("paper", f"scale_pointer={scale}")
    network = run.network.double()
    captions = [sorted(encode_captions(own, image.texts), key=len, reverse=True) for image, own in SCENES]
    images, steps = join(run, [image for image, _ in SCENES], captions)
    scores = network(in_double(images), steps)
    loss = network.losses(scores, steps).mean()

    rows = [(image, rank) for image, own in enumerate(captions) for rank in range(len(own))]
    padded = literal.pad(
        [SCENES[image][0] for image, _ in rows], [captions[i][k] for i, k in rows], run.lexicon.vocabulary, 6
    )
    expected, valid, expected_loss = literal.scores_and_loss(network, padded)

    lengths = padded.labels.any(2).sum(1)
    longest_first = lengths.argsort(descending=True, stable=True)
    step, rank = (torch.arange(lengths.max())[:, None] < lengths[longest_first]).nonzero().T
    row = longest_first[rank]
    assert valid[row, step].sum() == valid.sum()
    assert torch.equal(scores > -1000, valid[row, step])
    torch.testing.assert_close(scores[valid[row, step]], expected[row, step][valid[row, step]])
    torch.testing.assert_close(loss, expected_loss)
    wanted = gradients(network, expected_loss)
    assert all(gradient.abs().max() > 0 for gradient in wanted.values())
    torch.testing.assert_close(gradients(network, loss), wanted)


@pytest.mark.parametrize("preset", ["paper", "plus"])
def test_the_branches_for_a_gpu_agree_with_those_for_a_cpu(monkeypatch, preset):
    run, images = untrained(preset, "consensus=0"), [image for image, _ in SCENES]
    batch = join(run, images, [encode_captions(own, image.texts) for image, own in SCENES])

    def loss():
        return run.network.losses(run.network(*batch), batch[1]).mean()

    expected, captions = gradients(run.network, loss()), run.caption(images)
    monkeypatch.setattr(kernels, "on_gpu", lambda tensor: True)
    torch.testing.assert_close(gradients(run.network, loss()), expected)
    assert run.caption(images) == captions

    monkeypatch.setattr(run, "autocast", lambda: torch.autocast("cpu", torch.bfloat16))
    with run.autocast():
        rounded = loss()
    assert rounded.item() == pytest.approx(loss().item(), rel=0.02)
    assert all(gradient.isfinite().all() for gradient in gradients(run.network, rounded).values())
    run.settings.consensus = 8 * (preset == "plus")
    assert all(run.caption(images))


@pytest.mark.parametrize("preset", ["paper", "plus"])
def test_packed_weights_give_the_same_gradients_and_captions(monkeypatch, preset):
    run, images = untrained(preset, "consensus=0"), [image for image, _ in SCENES]
    batch = join(run, images, [encode_captions(own, image.texts) for image, own in SCENES])

    def found():
        return gradients(run.network, run.network.losses(run.network(*batch), batch[1]).mean())

    expected, captions = found(), run.caption(images)
    monkeypatch.setattr(packed, "suits", lambda matrix: True)
    monkeypatch.setattr(packed, "Packed", Mock(wraps=packed.Packed))
    torch.testing.assert_close(found(), expected)
    assert packed.Packed.call_count == 4  # Two matrices, in both directions, for all steps.
    assert run.caption(images) == captions
    assert packed.Packed.call_count == 6


@pytest.mark.parametrize(
    ("key_scale", "query_scales"),
    [(1, (1, 1)), (1, (1, 90)), (1, (90, 1)), (1, (90, 90)), (90, (90, 1))],
)
def test_attention_stays_right_at_steps_whose_exponentials_would_overflow(key_scale, query_scales):
    torch.manual_seed(0)
    regions, keys, weight = torch.randn(2, 3, 19), key_scale * torch.randn(2, 3, 21), torch.randn(21)
    queries = torch.tensor(query_scales)[:, None, None] * torch.randn(2, 4, 21)
    leaves = [each.requires_grad_() for each in (regions, keys, weight, queries)]
    mask, cells = torch.tensor([[True] * 3, [True, True, False]]), torch.tensor([3, 0, 1, 2])
    attend = attention.Attention(regions, keys, weight, mask)
    found = torch.stack([attend(step, cells, 2) for step in queries])
    scores = torch.tanh(queries[:, :, None] + keys[cells // 2]) @ weight
    expected = (scores.masked_fill(~mask[cells // 2], -1e9).softmax(2)[..., None] * regions[cells // 2]).sum(
        2
    )
    torch.testing.assert_close(found, expected)
    both = (torch.autograd.grad(each.square().sum(), leaves) for each in (found, expected))
    torch.testing.assert_close(*both, rtol=1e-4, atol=1e-4)


def test_captions_that_begin_alike_share_their_states():
    run, image = untrained("paper"), features("root beer")
    captions = encode_captions(["a sign says root", "a sign on", "the sign"], image.texts)
    _, steps = join(run, [image, image], [captions, captions[:1]])
    assert steps.counts == [2, 3, 3, 3, 2]
    assert steps.going_on == [2, 2, 3, 2, 2]
    assert len(steps.prefix) == 5 + 4 + 3 + 5


@pytest.mark.parametrize("rate", [0, 0.1, 0.5, 0.999999])
def test_dropout_zeroes_its_share_and_scales_the_rest(rate):
    torch.manual_seed(0)
    first, second = (kernels.dropout(torch.ones(999, 301), rate) for _ in range(2))
    assert (first == 0).float().mean().item() == pytest.approx(rate, abs=0.005)
    assert (first[:, 1:] + first[:, :-1] == 0).float().mean().item() == pytest.approx(rate**2, abs=0.005)
    assert (first + second == 0).float().mean().item() == pytest.approx(rate**2, abs=0.005)
    torch.testing.assert_close(first, (first != 0) / (1 - rate))


def scores_of(run, image, caption="a sign says root beer"):
    return run.network(*join(run, [image], [encode_captions([caption], image.texts)]))


@pytest.mark.parametrize("preset", ["paper", "plus"])
def test_geometry_false_removes_the_relations(preset):
    image = features("root beer mug")
    mirrored = replace(image, relations=image.relations.transpose(1, 0, 2).copy())
    assert not torch.equal(scores_of(untrained(preset), image), scores_of(untrained(preset), mirrored))
    without = untrained(preset, "geometry=false")
    assert torch.equal(scores_of(without, image), scores_of(without, mirrored))


def test_a_token_without_a_box_has_its_geometry_masked():
    run, image = untrained("paper"), features("root beer mug")
    image.quads[2] = np.nan
    image.relations[2] = image.relations[:, 2] = 0
    found = gradients(run.network, scores_of(run, image)[:, -1].sum())
    assert not found["relation_key.weight"].any()
    images, _ = join(run, [image], [encode_captions(["a"], [])])
    before = run.network.embed_tokens(images)
    run.network.box_embedding[1].bias.data += 1
    assert (run.network.embed_tokens(images) != before).any(1).tolist() == [True, True, False]


def test_whitening_tells_apart_words_that_point_the_same_way():
    vectors = 1 + 0.01 * torch.randn(50, 20, generator=torch.Generator().manual_seed(0))
    whitening = Whitening(20)
    whitening.fit([vectors.numpy()])
    before, after = (torch.cosine_similarity(x[1:], x[:1]) for x in (vectors, whitening(vectors)))
    assert before.min() > 0.99
    assert after.abs().mean() < 0.3


def test_absent_features_have_no_weights():
    run = untrained("paper", layout=Layout(0, 0, 0, False))
    parts = {name for name, _ in run.network.named_children()}
    assert not parts & {"object_embedding", "box_embedding", "relation_embedding"}
    assert run.network.token_embedding[0].in_features == 604
    bare = replace(features("root beer"), size=None, fasttext=None, appearance=None, objects=None)
    assert scores_of(run, bare).isfinite().all()


@pytest.mark.parametrize("preset", ["paper", "plus"])
def test_a_batch_without_any_region_has_finite_gradients(preset):
    run = untrained(preset)
    images, steps = join(run, [features("", objects=0)] * 2, [encode_captions(["a sign"], [])] * 2)
    run.network.losses(run.network(images, steps), steps).sum().backward()
    found = [weight.grad for weight in run.network.parameters() if weight.grad is not None]
    assert found
    assert all(gradient.isfinite().all() for gradient in found)


@pytest.mark.parametrize("preset", ["paper", "plus"])
def test_a_step_on_a_device_never_asks_for_a_value(monkeypatch, preset):
    """Tensors on torch's meta device have no values, so whatever would make the host wait raises."""
    monkeypatch.setattr(kernels, "on_gpu", lambda tensor: tensor.is_meta)
    run = untrained(preset)
    captions = [encode_captions(own, image.texts) for image, own in SCENES]
    images, steps = (
        replace(part, **{name: x.to("meta") for name, x in vars(part).items() if torch.is_tensor(x)})
        for part in join(run, [image for image, _ in SCENES], captions)
    )
    network = run.network.to("meta").train()
    found = gradients(network, network.losses(network(images, steps), steps).sum())
    assert all(gradient.is_meta for gradient in found.values())
