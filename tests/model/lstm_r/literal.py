"""The paper's equations as they are printed, on padded batches with one row per caption.

It shares only weights with model/lstm_r/network.py. Tests hold the two equal.
"""

import math
from types import SimpleNamespace

import torch
from torch.nn import functional as F

from lstmr.model.lstm_r.examples import RELATION_UNITS
from lstmr.pipeline.features.vocabulary import END, START, UNK


def pad(images, captions, vocabulary, tokens, max_words=20):
    """`images` has the Features, and `captions` the CaptionWords, of each row."""
    rows, words = len(captions), len(vocabulary.words)
    steps = max(min(len(caption), max_words - 1) + 1 + (len(caption) == max_words) for caption in captions)
    objects = max(len(image.objects.features) for image in images)

    def padded(arrays, *shape):
        grid = torch.zeros(rows, *shape)
        for row, array in enumerate(arrays):
            grid[(row, *map(slice, array.shape))] = torch.from_numpy(array).nan_to_num()
        return grid

    def joined(name):
        arrays = [getattr(image, name) for image in images]
        return padded(arrays, tokens, arrays[0].shape[1])

    corners = padded([image.quads / image.size for image in images], tokens, 4, 2)
    batch = SimpleNamespace(
        objects=padded(
            [image.objects.features for image in images], objects, images[0].objects.features.shape[1]
        ),
        appearance=joined("appearance"),
        fasttext=joined("fasttext"),
        phoc=joined("phoc"),
        boxes=torch.cat([corners[..., 0], corners[..., 1]], 2),
        relations=padded([image.relations * RELATION_UNITS for image in images], tokens, tokens, 11),
        is_object=torch.arange(objects)
        < torch.tensor([len(image.objects.features) for image in images])[:, None],
        is_token=torch.arange(tokens) < torch.tensor([len(image.texts) for image in images])[:, None],
        inputs=torch.full((rows, steps + 1), START),
        labels=torch.zeros(rows, steps, words + 1 + tokens),
    )
    for row, (image, caption) in enumerate(zip(images, captions, strict=True)):
        previous = None
        for step, word in enumerate(caption[:max_words]):
            if word.type == "common":
                right = [vocabulary.index.get(word.word, UNK)]
            elif not word.ocr_matches:
                right = [words]
            else:
                matches = list(word.ocr_matches)
                if previous is not None:
                    distances = image.relations[previous, :, 6]
                    matches.sort(key=lambda n, p=previous, d=distances: (n == p, d[n], abs(n - p - 0.5)))
                previous = matches[0]
                right = [words + 1 + n for n in matches]
            batch.labels[row, step, right] = 1
            batch.inputs[row, step + 1] = right[0]
        if len(caption) <= max_words:
            batch.labels[row, len(caption), END] = 1
    return batch


def scores_and_loss(network, batch):
    """Scores of shape (captions, steps, V + 1 + N), which of them count, and the loss."""
    p = dict(network.named_parameters())
    batch = SimpleNamespace(
        **{
            name: x.to(p["ocr_unknown"].dtype) if x.is_floating_point() else x
            for name, x in vars(batch).items()
        }
    )
    rows, (words, size) = torch.arange(len(batch.labels)), p["word_embedding.weight"].shape

    def embed(name, x):  # σ(LN(W x))
        projected = F.linear(x, p[f"{name}.0.weight"], p.get(f"{name}.0.bias"))
        return F.relu(F.layer_norm(projected, (size,), p[f"{name}.1.weight"], p[f"{name}.1.bias"]))

    def l2n(x):
        return x / x.norm(dim=-1, keepdim=True).clamp(min=1e-12)

    x_obj = embed("object_embedding", l2n(batch.objects))  # (1)
    x_main = torch.cat([l2n(batch.appearance), l2n(batch.fasttext), l2n(batch.phoc)], 2)  # (3)
    x_ocr = embed("token_embedding", x_main) + embed("box_embedding", batch.boxes)  # (2)
    x = torch.cat([x_obj, x_ocr], 1)
    present = torch.cat([batch.is_object, batch.is_token], 1)
    v_mean = (x * present[..., None]).sum(1) / present.sum(1, keepdim=True).clamp(min=1)
    slots = torch.cat([p["ocr_unknown"].expand(len(rows), 1, size), x_ocr], 1)

    w_hh, w_attended = p["state_gates.weight"].chunk(2, 1)
    w_ih = torch.cat([p["mean_gates.weight"], w_attended, p["word_gates.weight"]], 1)
    w_hh, b_ih = w_hh.contiguous(), p["mean_gates.bias"]
    w_ocr = torch.cat([p["token_key.weight"], p["relation_key.weight"]], 1)

    h, c, v_hat, scores = torch.zeros_like(v_mean), torch.zeros_like(v_mean), v_mean, []
    for previous in batch.inputs.T[:-1]:
        word = p["word_embedding.weight"][previous.clamp(max=words - 1)]
        y = torch.where(previous[:, None] < words, word, slots[rows, (previous - words).clamp(min=0)])
        h, c = torch.lstm_cell(torch.cat([v_mean, v_hat, y], 1), (h, c), w_ih, w_hh, b_ih)  # (5)

        mixed = torch.tanh((h @ p["attention_query.weight"].T)[:, None] + x @ p["attention_key.weight"].T)
        alpha = (mixed @ p["attention_score.weight"][0]).masked_fill(~present, -1e9).softmax(1) * present
        v_hat = (alpha[..., None] * x).sum(1)  # (6)

        r = embed("relation_embedding", batch.relations[rows, (previous - words - 1).clamp(min=0)])  # (4)
        r = F.pad(r * (previous > words)[:, None, None], (0, 0, 1, 0))  # (7); <OCRUNK> lies nowhere
        v_ocr = torch.cat([slots, r], 2)  # (8)
        query = h @ p["pointer_query.weight"].T + p["pointer_query.bias"]
        s_ocr = (query[:, None] * (v_ocr @ w_ocr.T + p["token_key.bias"])).sum(2)  # (9)
        s_com = h @ p["word_scores.weight"].T + p["word_scores.bias"]
        scores.append(
            torch.cat([s_com, s_ocr / math.sqrt(size) if network.settings.scale_pointer else s_ocr], 1)
        )

    scores = torch.stack(scores, 1)
    running = batch.labels.any(2)
    valid = running[..., None] & F.pad(batch.is_token, (words + 1, 0), value=True)[:, None]
    losses = F.binary_cross_entropy_with_logits(scores, batch.labels, reduction="none")
    return scores, valid, (losses * valid).sum() / running.sum()
