"""From scores to captions, for all images of a batch at once: greedily, or by drawing many."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from lstmr.model.lstm_r.batching import FeatureBatch
from lstmr.model.lstm_r.grammar import Grammar
from lstmr.model.lstm_r.network import IMPOSSIBLE, Network
from lstmr.model.sentence import Emitted
from lstmr.pipeline.features.vocabulary import END, START, UNK


class Decoded(NamedTuple):
    classes: list[int]
    log_probability: float  # The mean over its steps.


class Hypotheses:
    """`width` unfinished captions for each image, one per row."""

    def __init__(
        self,
        network: Network,
        features: FeatureBatch,
        index: Mapping[str, int],
        grammar: Grammar,
        width: int,
        with_unknown: int = 0,
    ) -> None:
        """The first `with_unknown` of each image's may hold <UNK> and <OCRUNK>."""
        self.with_unknown = with_unknown
        self.unrepeated, self.steps = grammar.unrepeated, grammar.steps(network.settings.max_words)
        self.network, self.settings, self.width = network, network.settings, width
        self.words = network.sizes.words
        self.memory = network.encode(features)
        device = features.slots.device
        self.grid_index = torch.arange(len(features.slots) * width, device=device)
        self.image = self.grid_index // width
        self.spellings = features.spellings[self.image]  # (rows, N)
        self.state = network.start(self.memory).select(self.image)
        self.anchor = torch.full_like(self.grid_index, -1)
        self.copied = torch.zeros_like(self.spellings, dtype=torch.bool)
        self.classes = torch.full_like(self.grid_index, START)[:, None]  # (rows, steps so far)
        self.spelt = self.classes  # The same, with one class for all that are spelt alike.

        masks = torch.zeros(4, self.words + features.slots.shape[1], dtype=torch.bool)
        masks[0, [UNK, START, self.words]] = True
        for row, words in enumerate((grammar.dangling, grammar.doubled, grammar.own), 1):
            masks[row, [index[word] for word in words if word in index]] = True
        self.never, self.dangling, self.doubled, self.own = masks.to(device)

    def finish(self, choose: Callable[[Tensor, int], Tensor]) -> list[Decoded]:
        """Each row's caption, where `choose(scores, step)` picks the next one of every active row."""
        captions = self.grid_index.new_full((len(self.grid_index), self.steps), END)
        logs = torch.full_like(captions, torch.nan, dtype=torch.float32)
        for step in range(self.steps):
            scores, raw_scores = self._next_scores()
            chosen = choose(scores, step)
            own = scores.gather(1, chosen[:, None])[:, 0]
            logs[self.grid_index, step] = F.logsigmoid(own) if not self.settings.plus else own.log()
            self._advance(chosen, raw_scores)
            captions[self.grid_index, step] = self.classes[:, -1]
            self._drop_ended()
            if not len(self.grid_index):
                break
        rows = zip(captions.tolist(), logs.nanmean(1).tolist(), strict=True)
        return [Decoded([each for each in row if each != END], mean) for row, mean in rows]

    def _next_scores(self) -> tuple[Tensor, Tensor]:
        """The scores to choose by, and the network's. A softmax gives the probabilities of spellings."""
        network, memory = self.network, self.memory
        gates = network.input_gates(memory, self.image, self.classes[:, -1])
        self.state = network.step(memory, self.state, gates, self.grid_index, self.width)
        scores = network.scores(memory, network.output(self.state), self.image, self.anchor, self.copied)
        forbidden = self._forbidden(scores[:, self.words + 1 :] > IMPOSSIBLE / 2)
        if not self.settings.plus:
            return scores.masked_fill(forbidden, -torch.inf), scores
        words, tokens = scores.softmax(1).tensor_split([self.words + 1], 1)
        merged = F.pad(words, (0, tokens.shape[1])).scatter_add_(1, self.spellings, tokens)
        return merged.add_(1e-12).masked_fill_(forbidden, 0), scores

    def _forbidden(self, open_tokens: Tensor) -> Tensor:
        spelt, length = self.spelt, self.spelt.shape[1] - 1
        forbidden = self.never.repeat(len(spelt), 1)
        forbidden[:, END] = length == 0
        if not self.settings.plus:
            forbidden[:, self.words + 1 :] = ~open_tokens
        else:  # A spelling is open as long as any of its tokens is.
            forbidden[:, self.words + 1 :] = True
            forbidden.scatter_(1, torch.where(open_tokens, self.spellings, UNK), False)[:, UNK] = True
        if self.settings.plus and length:
            # No run of words comes twice, and no word twice running, unless the picture repeats it.
            if length >= self.unrepeated:
                runs = spelt.unfold(1, self.unrepeated, 1)
                again = (runs[..., :-1] == runs[:, -1:, 1:]).all(2)
                forbidden.scatter_(1, torch.where(again, runs[..., -1], UNK), True)
            following = (self.anchor + 1).clamp(max=open_tokens.shape[1] - 1)[:, None]
            goes_on = open_tokens.gather(1, following) & (self.classes[:, -1:] > self.words)
            forbidden.scatter_(1, torch.where(goes_on, self.spellings.gather(1, following), UNK), False)[
                :, UNK
            ] = True
            last = spelt[:, -1:]
            repeated = (open_tokens & (self.spellings == last)).any(1, keepdim=True)
            forbidden.scatter_(1, torch.where(repeated | self.doubled[last], UNK, last), True)
            quoting = (self.classes[:, -2:] > self.words).all(1)
            forbidden[:, END] = self.dangling[spelt[:, -1]] & ~quoting
        # In a tiny vocabulary, these rules may leave nothing but END.
        forbidden[:, END] &= forbidden.view(torch.uint8).amin(1) == 0
        if self.with_unknown:
            forbidden[:, [UNK, self.words]] &= (self.grid_index % self.width >= self.with_unknown)[:, None]
        return forbidden

    def _advance(self, chosen: Tensor, scores: Tensor) -> None:
        spelt, token_scores = chosen, scores[:, self.words + 1 :]
        if self.settings.plus:  # A spelling is copied if an open token has it.
            score, token = token_scores.masked_fill(self.spellings != chosen[:, None], IMPOSSIBLE).max(1)
            # An "a" or "the" is copied only if the network prefers the token to the word.
            least = torch.where(self.own[chosen], scores.gather(1, chosen[:, None])[:, 0], IMPOSSIBLE / 2)
            chosen = torch.where(score > least, self.words + 1 + token, chosen)
        token = (chosen - self.words - 1).clamp(min=-1)
        copying = token[:, None] == torch.arange(self.copied.shape[1], device=token.device)
        spelt = torch.where(token < 0, spelt, (self.spellings * copying).sum(1))
        self.anchor = torch.where(token < 0, self.anchor, token) if self.settings.plus else token
        self.copied = self.copied | copying
        self.classes = torch.cat([self.classes, chosen[:, None]], 1)
        self.spelt = torch.cat([self.spelt, spelt[:, None]], 1)

    def _drop_ended(self) -> None:
        (active,) = torch.where(self.classes[:, -1] != END)
        if len(active) < len(self.grid_index):
            self.state = self.state.select(active)
            for name in ("grid_index", "image", "spellings", "anchor", "copied", "classes", "spelt"):
                setattr(self, name, getattr(self, name)[active])


def greedy(
    network: Network, features: FeatureBatch, index: Mapping[str, int], grammar: Grammar
) -> list[Decoded]:
    return Hypotheses(network, features, index, grammar, 1).finish(lambda scores, _: scores.argmax(1))


def rate(
    network: Network,
    features: FeatureBatch,
    index: Mapping[str, int],
    grammar: Grammar,
    captions: Sequence[Sequence[Emitted]],
) -> list[float]:
    """The mean log probability of each of these captions of one image; -inf if it breaks a rule."""
    hypotheses, spellings = (
        Hypotheses(network, features, index, grammar, len(captions)),
        features.spellings[0].tolist(),
    )
    rows = [[index[text] if token is None else spellings[token] for text, token in each] for each in captions]
    given = hypotheses.grid_index.new_tensor([row + [END] * (hypotheses.steps - len(row)) for row in rows])
    return [
        each.log_probability for each in hypotheses.finish(lambda _, step: given[hypotheses.grid_index, step])
    ]


def sample(
    network: Network, features: FeatureBatch, index: Mapping[str, int], grammar: Grammar, count: int
) -> list[Decoded]:
    """For one image, `count` captions drawn by their probabilities, then as many at temperature 1/2.

    The first stand in for references, so they hold unknown words where references would. All images get the
    same random numbers, which at each step cover (0, 1) evenly: that gives steadier estimates.
    """
    hypotheses = Hypotheses(network, features, index, grammar, 2 * count, with_unknown=count)
    generator, steps = torch.Generator().manual_seed(0), hypotheses.steps
    ranks = [torch.rand(steps, count, generator=generator).argsort(1) for _ in range(2)]
    draws = torch.cat([(rank + 0.5) / rank.shape[1] for rank in ranks], 1).to(hypotheses.grid_index.device)

    def choose(probabilities: Tensor, step: int) -> Tensor:
        place = hypotheses.grid_index[:, None] % hypotheses.width
        bounds = torch.where(place < count, 1, probabilities).mul_(probabilities).cumsum_(1)
        return torch.searchsorted(bounds, draws[step, place] * bounds[:, -1:])[:, 0].clamp(
            max=bounds.shape[1] - 1
        )

    return hypotheses.finish(choose)
