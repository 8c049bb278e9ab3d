"""Prompts and captions as the model's word pieces, in its own chat template.

"Token" is kept for the OCR's words and the visual tokens.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lstmr.manifests.errors import InputError
from lstmr.pipeline.engines.vlm.files import ModelFiles
from lstmr.pipeline.engines.vlm.network import Processor

Pieces = tuple[int, ...]
_REQUEST, _ANSWER = "REQUEST7", "ANSWER7"  # They hold the places of users' text in the template.


class Chat:
    def __init__(self, files: ModelFiles) -> None:
        processor = Processor(files)
        self._tokenizer, render = processor.tokenizer, processor.own.apply_chat_template
        user = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": _REQUEST}]}
        answer = {"role": "assistant", "content": [{"type": "text", "text": _ANSWER}]}
        before, _, between = render([user], add_generation_prompt=True, tokenize=False).partition(_REQUEST)
        opening, _, closing = render([user, answer], tokenize=False).partition(_ANSWER)
        if not between:
            raise InputError(f"The chat template of {files.name} does not take a picture and a request.")
        inputs = processor.with_picture(before)
        self._start = inputs.pop("input_ids")[0].tolist()
        # What else the model needs to know of the picture: a value for each piece, or for each picture.
        others = {name: each for name, each in inputs.items() if not name.startswith(("pixel", "attention"))}
        self._per_piece = {
            name: each[0] for name, each in others.items() if each.shape == (1, len(self._start))
        }
        self._per_picture = {name: each for name, each in others.items() if name not in self._per_piece}
        self._before_answer = self._tokenizer.encode(between, add_special_tokens=False)
        self.space = " " * opening.endswith(" ")  # Before the caption's first word.
        ending = self._tokenizer.encode(closing.strip(), add_special_tokens=False)
        self.end: int = ending[0] if ending else self._tokenizer.eos_token_id
        self.special = frozenset({*self._tokenizer.added_tokens_decoder, self.end})

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in vars(self).items() if name != "encode"}

    @cached_property
    def encode(self) -> Any:
        """Text to pieces. A caption or a sign that spells out a control token stays text."""
        options = {"add_special_tokens": False, "split_special_tokens": True}
        # Some tokenisers put a space before a text's start, so each is encoded as the rest of another.
        skipped = len(self._tokenizer.encode("\n", **options))
        return lru_cache(1 << 16)(
            lambda text: tuple(self._tokenizer.encode(f"\n{text}", **options)[skipped:])
        )

    def is_common(self, word: str) -> bool:
        """The tokeniser is the model's dictionary: a common word has a piece of its own."""
        return len(self.encode(f" {word.lower()}")) == 1

    def is_name(self, word: str, is_capital: bool) -> bool:
        """Whether the tokeniser knows it better with a capital. A word that has one gets the doubt."""
        as_name, as_word = (len(self.encode(f" {each}")) for each in (word.capitalize(), word.lower()))
        return as_word > 1 and (as_name <= as_word if is_capital else as_name == 1)

    def decode(self, pieces: Sequence[int]) -> str:
        return self._tokenizer.decode(
            list(pieces), skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def prompt(self, request: str) -> list[int]:
        return [*self._start, *self.encode(request), *self._before_answer]

    def inputs(self, rows: Sequence[list[int]], padding_side: str) -> dict[str, Tensor]:
        """For the model, but for the pixels. Each row starts with a `prompt`."""

        def padded(tensors: Any, value: int = 0) -> Tensor:
            return pad_sequence(
                list(tensors), batch_first=True, padding_value=value, padding_side=padding_side
            )

        extended = {
            name: padded(torch.cat([each, each.new_zeros(len(row) - len(each))]) for row in rows)
            for name, each in self._per_piece.items()
        }
        return {
            "input_ids": padded(map(torch.tensor, rows), self.end),
            "attention_mask": padded(torch.ones(len(row), dtype=torch.long) for row in rows),
            **extended,
            **{name: torch.cat([each] * len(rows)) for name, each in self._per_picture.items()},
        }

    @cached_property
    def syllables(self) -> tuple[list[str], list[str]]:
        """The pieces that can start a name, and those that can go on with one."""
        texts = self._tokenizer.batch_decode([[piece] for piece in range(len(self._tokenizer))])
        plain = [text for text in texts if text.isascii() and text.strip().isalpha()]
        starts = [text.strip() for text in plain if text.istitle() and 2 <= len(text.strip()) <= 5]
        return starts, [text for text in plain if text[0] != " " and text.islower() and len(text) <= 3]
