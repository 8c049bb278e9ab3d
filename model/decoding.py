"""From scores to captions, for all images of a batch at once: greedy or beam search, and sampling."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from lstmr.model.batching import Images
from lstmr.model.network import IMPOSSIBLE, Network, State
from lstmr.model.writing import DANGLING
from lstmr.pipeline.vocabulary import END, START, UNK


class Drafts:
    """`width` unfinished captions for each image. A finished one goes on with END at no cost."""

    def __init__(self, network: Network, images: Images, index: Mapping[str, int], width: int) -> None:
        self.network, self.settings, self.width = network, network.settings, width
        self.words = network.sizes.words
        self.memory = network.encode(images)
        device = images.slots.device
        self.rows = torch.arange(len(images.slots) * width, device=device)
        self.image = self.rows // width
        self.mean_gates = self.memory.mean_gates.index_select(0, self.image)
        self.spellings = images.spellings[self.image]  # (rows, N)
        self.state = network.start(self.memory, self.image)
        self.anchor = torch.full_like(self.rows, -1)
        self.copied = torch.zeros_like(self.spellings, dtype=torch.bool)
        self.classes = torch.full_like(self.rows, START)[:, None]  # (rows, steps so far)
        self.spelt = self.classes  # The same, with one class for all that are spelt alike.

        never, dangling, only_end = torch.zeros(3, self.words + images.slots.shape[1], dtype=torch.bool)
        never[[UNK, START, self.words]] = True
        dangling[[index[word] for word in DANGLING if word in index]] = True
        only_end[END] = True
        self.never, self.dangling, self.is_end = never.to(device), dangling.to(device), only_end.to(device)

    @property
    def ended(self) -> Tensor:
        return self.classes[:, -1] == END

    def done(self) -> bool:
        # Asking a GPU would make the host wait at every step, so there the loop runs to its end.
        out_of_words = self.classes.shape[1] > self.settings.max_words
        return out_of_words or (not self.rows.is_cuda and bool(self.ended.all()))

    def next_scores(self) -> Tensor:
        """(rows, classes). With the softmax loss these are the log probabilities of spellings."""
        network, memory = self.network, self.memory
        gates = self.mean_gates + network.input_gates(memory, self.image, self.classes[:, -1])
        self.state = network.step(memory, self.state, gates, self.rows, self.width)
        scores = network.scores(memory, self.state, self.image, self.anchor, self.copied)
        self.token_scores = scores[:, self.words + 1 :].detach()
        if self.settings.loss == "sigmoid":
            scores = scores.masked_fill(self._forbidden(), IMPOSSIBLE / 2)
        else:
            words, tokens = scores.softmax(1).tensor_split([self.words + 1], 1)
            merged = F.pad(words, (0, tokens.shape[1])).scatter_add(1, self.spellings, tokens)
            scores = (merged + 1e-30).log().masked_fill(self._forbidden(), IMPOSSIBLE).log_softmax(1)
        return torch.where(self.ended[:, None], ~self.is_end * IMPOSSIBLE, scores)

    def _forbidden(self) -> Tensor:
        spelt, length = self.spelt, self.spelt.shape[1] - 1
        forbidden = (self.never if length else self.never | self.is_end).repeat(len(spelt), 1)
        forbidden[:, self.words + 1 :] = self.token_scores <= IMPOSSIBLE
        if self.settings.loss == "softmax":  # A spelling is open as long as any of its tokens is.
            open_spellings = torch.where(self.token_scores > IMPOSSIBLE, self.spellings, UNK)
            forbidden[:, self.words + 1 :] = True
            forbidden.scatter_(1, open_spellings, False)[:, UNK] = True
        if self.settings.tidy and length:
            # No three words come twice, and no word twice running unless the picture repeats it.
            again = (spelt[:, :-2] == spelt[:, -2:-1]) & (spelt[:, 1:-1] == spelt[:, -1:])
            stutter = torch.where(self.classes[:, -1:] < self.words, spelt[:, -1:], UNK)
            forbidden.scatter_(1, torch.cat([torch.where(again, spelt[:, 2:], UNK), stutter], 1), True)
            quoting = (self.classes[:, -2:] > self.words).all(1)
            forbidden[:, END] = self.dangling[spelt[:, -1]] & ~quoting
        # In a tiny vocabulary these rules can leave nothing, and then the caption has to end.
        forbidden[:, END] &= ~forbidden.all(1)
        return forbidden

    def advance(self, chosen: Tensor, parents: Tensor | None = None) -> None:
        """Row i becomes row `parents[i]` followed by class `chosen[i]`."""
        if parents is not None:
            self.state = State(*(part[parents] for part in self.state))
            for name in ("anchor", "copied", "classes", "spelt", "token_scores"):
                setattr(self, name, getattr(self, name)[parents])
        spelt = chosen
        if self.settings.loss == "softmax":  # A spelling is copied if an open token has it.
            score, token = self.token_scores.masked_fill(self.spellings != chosen[:, None], IMPOSSIBLE).max(1)
            chosen = torch.where(score > IMPOSSIBLE, self.words + 1 + token, chosen)
        token = (chosen - self.words - 1).clamp(min=-1)
        if self.settings.loss == "sigmoid":
            spelt = torch.where(token < 0, chosen, self.spellings[self.rows, token])
        self.anchor = torch.where(token < 0, self.anchor, token) if self.settings.token_order else token
        self.copied = self.copied | (
            token[:, None] == torch.arange(self.copied.shape[1], device=token.device)
        )
        self.classes = torch.cat([self.classes, chosen[:, None]], 1)
        self.spelt = torch.cat([self.spelt, spelt[:, None]], 1)

    def captions(self, rows: Tensor | slice = slice(None)) -> list[list[int]]:
        return [[each for each in row if each != END] for row in self.classes[rows, 1:].tolist()]


def search(network: Network, images: Images, index: Mapping[str, int], width: int) -> list[list[int]]:
    """Each image's classes. A width of 1 is greedy; a wider beam ends on the best mean log probability."""
    drafts = Drafts(network, images, index, width)
    first = drafts.rows[::width, None]
    totals = ((drafts.rows % width > 0) * 10.0 * IMPOSSIBLE)[:, None]  # At first the drafts are all alike.
    while not drafts.done():
        scores = drafts.next_scores()
        if width == 1:
            drafts.advance(scores.argmax(1))
            continue
        totals, best = (totals + scores).view(len(first), -1).topk(width)
        totals = totals.view(-1, 1)
        drafts.advance((best % scores.shape[1]).flatten(), (first + best // scores.shape[1]).flatten())
    means = totals[:, 0] / (drafts.classes != END).sum(1)
    return drafts.captions(first[:, 0] + means.view(-1, width).argmax(1))


def sample(
    network: Network, images: Images, index: Mapping[str, int], width: int
) -> tuple[list[list[int]], Tensor]:
    """`width` random captions for each image in turn, and their log probabilities."""
    drafts = Drafts(network, images, index, width)
    picked = []
    while not drafts.done():
        scores = drafts.next_scores()
        # One random number a row: torch.multinomial draws one for every class.
        bounds = scores.detach().exp().cumsum(1)
        chosen = torch.searchsorted(bounds, (1 - torch.rand_like(bounds[:, -1:])) * bounds[:, -1:])
        picked.append(scores.gather(1, chosen))
        drafts.advance(chosen[:, 0])
    return drafts.captions(), torch.cat(picked, 1).sum(1)
