"""What the `plus` presets add to the paper's network. Each part has a setting, so that it can be ablated."""

import torch
from torch import Tensor, nn

from lstmr.model.lstm_r.batching import FeatureBatch, TargetBatch
from lstmr.model.lstm_r.examples import Sizes
from lstmr.model.lstm_r.network import IMPOSSIBLE, Memory, Network, State, embed_known, embedding
from lstmr.model.lstm_r.settings import Settings

EMBEDDING_SCALE = 0.3  # Of learnt embeddings at the start, so that they do not drown the features.


class PlusNetwork(Network):
    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        size = settings.hidden_size
        if sizes.token_features:
            self.cue_embedding = embedding(sizes.token_features, size)  # Stored runs fix this name.
        if sizes.labels:
            self.label_embedding = nn.Embedding(1 + sizes.labels, size, padding_idx=0)
            self.label_embedding.weight.data *= EMBEDDING_SCALE
        if settings.readout:
            self.readout = nn.Linear(2 * size, size)
        if settings.copy_once:
            self.repeat_score = nn.Linear(size, 1)
        if settings.lexicon:
            self.word_embedding.weight.data *= EMBEDDING_SCALE
        if settings.loss == "softmax":  # Words and tokens compete, so they start level.
            nn.init.zeros_(self.word_scores.bias)

    def embed_objects(self, features: FeatureBatch) -> Tensor:
        objects = super().embed_objects(features)
        if self.sizes.objects and self.sizes.labels:
            objects = objects + self.label_embedding(features.labels) * features.label_scores[:, None]
        return objects

    def embed_tokens(self, features: FeatureBatch) -> Tensor:
        tokens = super().embed_tokens(features)
        if self.sizes.token_features:
            tokens = tokens + embed_known(self.cue_embedding, features.token_features)
        if self.settings.lexicon:
            tokens = tokens + self.word_embedding(features.word_ids)
        return tokens

    def output(self, state: State) -> Tensor:
        """The scores also see this step's attention."""
        if not self.settings.readout:
            return state.hidden
        return state.hidden + self.readout(torch.cat([state.hidden, state.attended], 1)).relu()

    def copy_scores(
        self, memory: Memory, output: Tensor, image: Tensor, anchor: Tensor, copied: Tensor
    ) -> Tensor:
        """No token is copied twice, and one that is spelt like a copied one gets a learnt penalty."""
        scores = super().copy_scores(memory, output, image, anchor, copied)
        if not self.settings.copy_once:
            return scores
        unknown, tokens = scores.tensor_split([1], 1)
        twins = memory.features.twins[image]
        said = torch.zeros_like(twins).scatter_add_(1, twins, copied.long()).gather(1, twins) > 0
        closed = copied | (memory.features.slots[image, 1:] == 0)
        tokens = (tokens + said * self.repeat_score(output)).masked_fill(closed, IMPOSSIBLE)
        return torch.cat([unknown, tokens], 1)


def softmax_loss(scores: Tensor, targets: TargetBatch) -> Tensor:
    """Per position: a cross-entropy in which all right answers share the probability."""
    position, answer = targets.answers.T
    right = scores.log_softmax(1)[position, answer].double().exp()
    return -right.new_full((len(scores),), 1e-300).index_add(0, position, right).log().to(scores.dtype)
