"""LSTM-R (Wang et al. 2021), equations 1-9.

Shapes: B images, K captions an image, R regions, N tokens, P positions (a caption at a step),
V words, D hidden size. Scores have V + 1 + N classes: the words, <OCRUNK>, the tokens.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lstmr.manifests.settings import Settings
from lstmr.model.lstm_r.attention import IMPOSSIBLE, Attention
from lstmr.model.lstm_r.batching import Images, Steps
from lstmr.model.lstm_r.examples import Sizes
from lstmr.model.lstm_r.kernels import dropout, repeated_linear, where_true
from lstmr.model.lstm_r.whitening import Whitening

PHOC_SIZE = 604


class Memory(NamedTuple):
    """All that is computed once an image, whatever the number of its captions and steps."""

    images: Images
    mean: Tensor  # (B, D): v-bar
    mean_gates: Tensor  # (B, 4D): v-bar's share of the LSTM's gates
    slots: Tensor  # (1 + tokens, D): <OCRUNK>, then every x^ocr
    slot_keys: Tensor  # (1 + tokens, D): x^ocr's share of eq. 9 is h times this, plus the bias
    slot_biases: Tensor
    recur: Callable[[Tensor], Tensor]  # [h; v-hat] to their share of the gates
    query: Callable[[Tensor], Tensor]  # h to W^h h
    attend: Attention  # W^h h to v-hat


class State(NamedTuple):
    hidden: Tensor  # h
    cell: Tensor
    attended: Tensor  # v-hat


def embedding(inputs: int, size: int, bias: bool = False) -> nn.Module:
    """σ(LN(W x)), the form of eq. 1, 2 and 4. Geometry needs a bias, or LN would divide out its magnitude."""
    return nn.Sequential(nn.Linear(inputs, size, bias=bias), nn.LayerNorm(size), nn.ReLU())


class Network(nn.Module):
    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__()
        self.settings, self.sizes = settings, sizes
        size = settings.hidden_size
        self.whitening = (
            Whitening(sizes.fasttext) if settings.whiten_words and sizes.fasttext else nn.Identity()
        )
        self.word_embedding = nn.Embedding(sizes.words, size)
        self.ocr_unknown = nn.Parameter(torch.rand(1, size))
        if sizes.objects:
            self.object_embedding = embedding(sizes.objects, size)  # W_1
        self.token_embedding = embedding(sizes.appearance + sizes.fasttext + PHOC_SIZE, size)  # W_2
        if sizes.boxes:
            self.box_embedding = embedding(sizes.boxes, size, bias=True)  # W_3
        if sizes.relations:
            self.relation_embedding = embedding(sizes.relations, size, bias=True)  # W_4
            self.relation_key = nn.Linear(size, size, bias=False)  # The right half of W^ocr

        # The LSTM's weights, split by input: only h and v-hat have to be multiplied inside the time loop.
        self.mean_gates = nn.Linear(size, 4 * size)
        self.word_gates = nn.Linear(size, 4 * size, bias=False)
        self.state_gates = nn.Linear(2 * size, 4 * size, bias=False)

        self.attention_query = nn.Linear(size, settings.attention_size, bias=False)  # W^h
        self.attention_key = nn.Linear(size, settings.attention_size, bias=False)  # W^v
        self.attention_score = nn.Linear(settings.attention_size, 1, bias=False)  # w
        self.word_scores = nn.Linear(size, sizes.words)  # f
        self.pointer_query = nn.Linear(size, size)  # W^hs, b^hs
        self.token_key = nn.Linear(size, size)  # The left half of W^ocr, and b^ocr
        if settings.loss == "sigmoid":
            # Each word starts at probability 1/V, or the first epochs only unlearn 1/2.
            nn.init.constant_(self.word_scores.bias, -torch.tensor(sizes.words).log().item())

        # Beyond the paper
        if sizes.cues:
            self.cue_embedding = embedding(sizes.cues, size)
        if sizes.labels:
            self.label_embedding = nn.Embedding(1 + sizes.labels, size, padding_idx=0)
            self.label_embedding.weight.data *= 0.3
        if settings.readout:
            self.readout = nn.Linear(2 * size, size)
        if settings.copy_once:
            self.repeat_score = nn.Linear(size, 1)
        if settings.lexicon:
            self.word_embedding.weight.data *= 0.3

    def dropout(self, values: Tensor) -> Tensor:
        return dropout(values, self.settings.dropout) if self.training else values

    def embed_objects(self, images: Images) -> Tensor:
        """Eq. 1."""
        if not self.sizes.objects:
            return self.ocr_unknown[:0]
        features = self.whitening(images.objects) if self.sizes.objects_are_words else images.objects
        objects = self.object_embedding(self._unit(features))
        if self.sizes.labels:
            objects = objects + self.label_embedding(images.labels) * images.label_scores[:, None]
        return objects

    def embed_tokens(self, images: Images) -> Tensor:
        """Eq. 2-3. A token without a box has no box term."""
        parts = (images.appearance, self.whitening(images.fasttext), images.phoc)
        tokens = self.token_embedding(torch.cat([self._unit(part) for part in parts], 1))
        if self.sizes.boxes:
            tokens = tokens + _where_known(self.box_embedding, images.boxes)
        if self.sizes.cues:
            tokens = tokens + _where_known(self.cue_embedding, images.cues)
        if self.settings.lexicon:
            tokens = tokens + self.word_embedding(images.word_ids)
        return tokens

    def embed_relations(self, images: Images, image: Tensor, anchor: Tensor, token: Tensor) -> Tensor:
        """Eq. 4, only for the pairs that eq. 7 fetches."""
        pair = images.first_relation[image] + anchor * images.token_counts[image] + token
        return _where_known(
            self.relation_embedding, images.relations[pair.clamp(0, len(images.relations) - 1)]
        )

    def _unit(self, features: Tensor) -> Tensor:
        return F.normalize(features.to(self.ocr_unknown.dtype), dim=1)

    def encode(self, images: Images) -> Memory:
        tokens = self.dropout(self.embed_tokens(images))
        packed = torch.cat([tokens, self.dropout(self.embed_objects(images))])

        def by_image(rows: Tensor) -> Tensor:
            grid = rows.new_zeros(images.region_mask.numel(), rows.shape[1])
            return grid.index_copy_(0, images.places, rows).unflatten(0, images.region_mask.shape)

        regions = by_image(packed)
        mean = regions.sum(1) / images.region_mask.sum(1, keepdim=True).clamp(min=1)
        keys = by_image(self.attention_key(packed))
        slots = torch.cat([self.ocr_unknown, tokens])
        slot_keys = self.token_key(slots)
        return Memory(
            images=images,
            mean=mean,
            mean_gates=self.mean_gates(mean),
            slots=slots,
            # (W h + b)·k = h·(k W) + b·k, and there are fewer tokens than positions.
            slot_keys=slot_keys @ self.pointer_query.weight,
            slot_biases=slot_keys @ self.pointer_query.bias,
            recur=repeated_linear(self.state_gates.weight),
            query=repeated_linear(self.attention_query.weight),
            attend=Attention(regions, keys, self.attention_score.weight[0], images.region_mask),
        )

    def start(self, memory: Memory) -> State:
        """One row an image."""
        return State(torch.zeros_like(memory.mean), torch.zeros_like(memory.mean), memory.mean)

    def input_gates(self, memory: Memory, image: Tensor, previous: Tensor) -> Tensor:
        """y's share of eq. 5: a word's embedding, or that of the token that was copied."""
        words = self.sizes.words
        word = self.dropout(self.word_embedding(previous.clamp(max=words - 1)))
        token = memory.slots.index_select(0, memory.images.slots[image, (previous - words).clamp(min=0)])
        return self.word_gates(torch.where(previous[:, None] < words, word, token))

    def step(
        self, memory: Memory, state: State, parents: Tensor, gates: Tensor, cells: Tensor, width: int
    ) -> State:
        """Eq. 5-6. Each new row goes on from the row of `state` that `parents` names.

        `gates` has the shares of v-bar and y; `cells` places each row in the (B, K) grid.
        """
        gates = gates + memory.recur(torch.cat([state.hidden, state.attended], 1)).index_select(0, parents)
        write, forget, candidate, show = gates.chunk(4, 1)
        cell = forget.sigmoid() * state.cell.index_select(0, parents) + write.sigmoid() * candidate.tanh()
        hidden = show.sigmoid() * cell.tanh()
        return State(hidden, cell, memory.attend(memory.query(hidden), cells, width))

    def copy_scores(self, memory: Memory, output: Tensor, image: Tensor, anchor: Tensor) -> Tensor:
        """Eq. 7-9: score each token, given how it lies relative to `anchor`, the last one copied."""
        images = memory.images
        slots = images.slots[image]  # (P, 1 + N)
        scores = F.linear(output, memory.slot_keys, memory.slot_biases).gather(1, slots)
        if self.sizes.relations and len(images.relations):
            # q·(W r) = (q W)·r, so one query is projected, not N relations. Without an anchor, r is zero.
            (after,) = where_true(anchor >= 0)
            projected = self.pointer_query(output.index_select(0, after)) @ self.relation_key.weight
            row, token = where_true(slots[after, 1:] > 0)
            position = after[row]
            relations = self.embed_relations(images, image[position], anchor[position], token)
            shares = (projected.index_select(0, row) * relations).sum(1) * (anchor[position] >= 0)
            scores = scores.index_put((position, 1 + token), shares.to(scores.dtype), accumulate=True)
        return scores * self.settings.hidden_size**-0.5 if self.settings.scale_pointer else scores

    def output(self, hidden: Tensor, attended: Tensor) -> Tensor:
        """What the scores are read from. In the paper, that is h."""
        if not self.settings.readout:
            return hidden
        return hidden + self.readout(torch.cat([hidden, attended], 1)).relu()

    def scores(self, memory: Memory, output: Tensor, image: Tensor, anchor: Tensor, copied: Tensor) -> Tensor:
        """[s^com; s^ocr], of shape (P, V + 1 + N). `copied` marks the tokens that the caption already has."""
        output = self.dropout(output)
        unknown, tokens = self.copy_scores(memory, output, image, anchor).tensor_split([1], 1)
        closed = memory.images.slots[image, 1:] == 0
        if self.settings.copy_once:
            twins = memory.images.twins[image]  # A token whose twin was copied gets a learned penalty.
            said = torch.zeros_like(twins).scatter_add_(1, twins, copied.long()).gather(1, twins) > 0
            tokens = tokens + said * self.repeat_score(output)
            closed = closed | copied
        scores = torch.cat([self.word_scores(output), unknown, tokens.masked_fill(closed, IMPOSSIBLE)], 1)
        return scores.to(self.ocr_unknown.dtype)

    def forward(self, images: Images, steps: Steps) -> Tensor:
        """The scores at every position under teacher forcing."""
        memory = self.encode(images)
        # Each distinct input is projected once, and all of them before the time loop.
        gates = self.input_gates(memory, *steps.inputs.T).index_select(0, steps.input_of)
        gates = gates + memory.mean_gates.index_select(0, steps.cells // steps.width)
        state, states = self.start(memory), []
        by_step = (each.split(steps.counts) for each in (steps.parents, gates, steps.cells))
        for going_on, parents, step_gates, cells in zip(steps.going_on, *by_step, strict=True):
            state = State(*(part[:going_on] for part in state))
            state = self.step(memory, state, parents, step_gates, cells, steps.width)
            states.append(state)
        hidden, _, attended = zip(*states, strict=True)
        output = self.output(torch.cat(hidden), torch.cat(attended)).index_select(0, steps.prefix)
        return self.scores(memory, output, steps.image, steps.anchor, steps.copied)

    def losses(self, scores: Tensor, steps: Steps) -> Tensor:
        """(P,): section 3.5's multi-label sigmoid loss, or a softmax that may share out the right answers."""
        position, answer = steps.answers.T
        if self.settings.loss == "sigmoid":
            # Binary cross-entropy is softplus(s) - label * s, so no matrix of labels is needed.
            return F.softplus(scores).sum(1).index_add(0, position, scores[position, answer], alpha=-1)
        right = scores.log_softmax(1)[position, answer].double().exp()
        return -right.new_full((len(scores),), 1e-300).index_add(0, position, right).log().to(scores.dtype)


def _where_known(embed: nn.Module, features: Tensor) -> Tensor:
    """A row of zeros stands for an unknown value, and embeds to zero."""
    return embed(features) * features.any(1, keepdim=True)
