"""Text to the model's word pieces and back. "Token" is kept for the OCR's words and the visual tokens."""

from collections.abc import Sequence
from functools import cached_property

import tokenizers

from lstmr.manifests.errors import InputError
from lstmr.model.pretrained.legible import Legible
from lstmr.pipeline.engines.smolvlm.files import TOKENIZER, TOKENIZER_CONFIG, ModelFiles
from lstmr.pipeline.text import normalise

INSTRUCTION = "Caption this image."
AROUND_IMAGE, END_OF_TURN = "<fake_token_around_image>", "<end_of_utterance>"

Pieces = tuple[int, ...]


class Tokenizer:
    """Also holds the chat format, as the model's processor writes it for one tile."""

    def __init__(self, files: ModelFiles) -> None:
        path = files.folder / TOKENIZER
        try:
            self._backend = backend = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises no narrower class.
            raise InputError(f"{path} is missing or damaged: {error}") from None
        backend.no_truncation()
        backend.no_padding()
        start = files.read(TOKENIZER_CONFIG)["bos_token"]
        self.before_image = self._marked_up(f"{start}User:{AROUND_IMAGE}<global-img>")
        self._after_image = self._marked_up(AROUND_IMAGE + INSTRUCTION)
        self._before_answer = self._marked_up(f"{END_OF_TURN}\nAssistant:")
        (self.end,) = self._marked_up(END_OF_TURN)
        self.special = frozenset(backend.get_added_tokens_decoder())

    def _marked_up(self, text: str) -> list[int]:
        return self._backend.encode(text, add_special_tokens=False).ids

    def encode(self, text: str) -> list[int]:
        """A caption or a sign that spells out a control token stays text."""
        self._backend.encode_special_tokens = True
        return self._backend.encode(text, add_special_tokens=False).ids

    def decode(self, pieces: Sequence[int]) -> str:
        return self._backend.decode(list(pieces), skip_special_tokens=True)

    def spellings(self, space: str, text: str) -> list[Pieces]:
        """The model may write a token in any case."""
        cased = dict.fromkeys((text, text.lower(), text.upper(), text.capitalize()))
        return [tuple(self.encode(space + each)) for each in cased if normalise(each) == normalise(text)]

    def prompt(self, words: Sequence[str]) -> list[int]:
        """All that comes between the visual tokens and the caption."""
        listed = self.encode(f" Text: {' '.join(words)}") if words else []
        return self._after_image + listed + self._before_answer

    @cached_property
    def syllables(self) -> tuple[list[str], list[str]]:
        """The pieces that can start a name, and those that can go on with one."""
        texts = self._backend.decode_batch([[piece] for piece in range(self._backend.get_vocab_size())])
        plain = [text for text in texts if text.isascii() and text.strip().isalpha()]
        starts = [text[1:] for text in plain if text[0] == " " and text.istitle() and 3 <= len(text) <= 6]
        return starts, [text for text in plain if text[0] != " " and text.islower() and len(text) <= 3]


def prompt_words(legible: Sequence[Legible], limit: int) -> list[str]:
    """The tallest tokens in reading order. Capitals take many pieces, so they are written as names are."""
    return [each.text.capitalize() if each.text.isalpha() else each.text for each in sorted(legible[:limit])]
