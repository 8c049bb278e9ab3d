from dataclasses import replace

import numpy as np
import pytest
import torch

from lstmr.model import kernels
from lstmr.model.whitening import Whitening
from lstmr.pipeline.captions import encode_captions
from lstmr.pipeline.records import Layout
from tests.model import literal
from tests.model.made_up import features, join, untrained

SCENES = [
    (
        features("er ew root beer root beer"),
        ["Bottles of root beer on the store shelf", "a root Mug", "beer beer"],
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
@pytest.mark.parametrize(
    "limits", [{}, {"WORTH_A_CALL": 0}, {"EXPONENT_LIMIT": 0}], ids=["dense", "image by image", "plain tanh"]
)
def test_scores_loss_and_gradients_equal_the_literal_equations(monkeypatch, scale, limits):
    for name, value in limits.items():
        monkeypatch.setattr(kernels, name, value)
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

    row = [
        rows.index(divmod(cell, steps.width))
        for count in steps.counts
        for cell in steps.cells[:count].tolist()
    ]
    step = [step for step, count in enumerate(steps.counts) for _ in range(count)]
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


def test_a_large_matrix_gives_the_same_products_and_gradients(monkeypatch):
    monkeypatch.setattr(kernels, "LARGE_MATRIX", 0)
    weight, inputs = torch.randn(7, 7, requires_grad=True), torch.randn(3, 7, requires_grad=True)
    multiply = kernels.repeated_linear(weight)
    found, expected = multiply(multiply(inputs)[:2]), (inputs @ weight.T)[:2] @ weight.T
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), (weight, inputs)) for y in (found, expected)))


def test_attention_stays_right_where_exponentials_would_overflow():
    keys, queries, weight = torch.full((1, 1, 2), -70.0), torch.full((1, 1, 2), 70.5), torch.ones(2)
    scores = kernels.additive_scores(keys, weight, [1])(queries, torch.tensor([0]))
    assert scores.item() == pytest.approx(2 * np.tanh(0.5))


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
