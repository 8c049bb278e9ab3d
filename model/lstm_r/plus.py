"""What the `plus` presets add to the paper's network."""

import torch
from torch import Tensor, nn

from lstmr.model.lstm_r.batching import FeatureBatch, TargetBatch
from lstmr.model.lstm_r.examples import Sizes
from lstmr.model.lstm_r.network import IMPOSSIBLE, Memory, Network, State, embedding
from lstmr.model.lstm_r.settings import Settings

EMBEDDING_SCALE = 0.3  # Of learnt embeddings at the start, so that they do not drown the features.


class PlusNetwork(Network):
    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        size = settings.hidden_size
        self.cue_embedding = embedding(sizes.token_features, size)  # Stored runs fix this name.
        if sizes.labels:
            self.label_embedding = nn.Embedding(1 + sizes.labels, size, padding_idx=0)
            self.label_embedding.weight.data *= EMBEDDING_SCALE
        self.readout = nn.Linear(2 * size, size)
        self.repeat_score = nn.Linear(size, 1)
        self.word_embedding.weight.data *= EMBEDDING_SCALE
        nn.init.zeros_(self.word_scores.bias)  # Words and tokens compete in one softmax, so they start level.

    def embed_objects(self, features: FeatureBatch) -> Tensor:
        objects = super().embed_objects(features)
        if self.sizes.objects and self.sizes.labels:
            objects = objects + self.label_embedding(features.labels) * features.label_scores[:, None]
        return objects

    def embed_tokens(self, features: FeatureBatch) -> Tensor:
        learnt = self.cue_embedding(features.token_features) + self.word_embedding(features.word_ids)
        return super().embed_tokens(features) + learnt

    def output(self, state: State) -> Tensor:
        """The scores also see this step's attention."""
        return state.hidden + self.readout(torch.cat([state.hidden, state.attended], 1)).relu()

    def copy_scores(
        self, memory: Memory, output: Tensor, image: Tensor, anchor: Tensor, copied: Tensor
    ) -> Tensor:
        """A reliable token can be copied once. One that is spelt like a copied one gets a learnt penalty."""
        scores = super().copy_scores(memory, output, image, anchor, copied)
        unknown, tokens = scores.tensor_split([1], 1)
        alike = memory.features.first_alike[image]
        said = torch.zeros_like(alike).scatter_add_(1, alike, copied.long()).gather(1, alike) > 0
        closed = copied | ~memory.features.copyable[image]
        tokens = (tokens + said * self.repeat_score(output)).masked_fill(closed, IMPOSSIBLE)
        return torch.cat([unknown, tokens], 1)


def softmax_loss(scores: Tensor, targets: TargetBatch) -> Tensor:
    """Per position: a cross-entropy in which all right answers share the probability."""
    position, answer = targets.answers.T
    is_right = torch.zeros_like(scores, dtype=torch.bool).index_put(
        (position, answer), scores.new_ones((), dtype=torch.bool)
    )
    right = scores.masked_fill(~is_right, -torch.inf).logsumexp(1)
    return (scores.logsumexp(1) - right) * (right > IMPOSSIBLE / 2)  # A swapped name may be due twice.
