"""Training examples whose names are ones that the network has never seen. Only copying gets them right."""

import re
import string
from collections.abc import Sequence

import numpy as np

from lstmr.model.lstm_r.examples import Answers, Example, Name
from lstmr.model.lstm_r.lexicon import COUNT_FEATURES, UNSEEN_COUNTS
from lstmr.model.lstm_r.settings import Settings
from lstmr.pipeline.features.phoc import phoc
from lstmr.pipeline.features.vocabulary import UNK


def swap_names(
    examples: Sequence[Example], settings: Settings, words: int, random: np.random.Generator
) -> list[Example]:
    """In the share `swap` of the images, a name and a part of the other text become invented words."""
    vectors = np.concatenate([example.fasttext for example in examples])
    return [
        _swap(example, vectors, settings, words, random)
        if example.names and random.random() < settings.swap
        else example
        for example in examples
    ]


def _swap(
    example: Example, vectors: np.ndarray, settings: Settings, words: int, random: np.random.Generator
) -> Example:
    # A new brand comes on a new package, whose other words are unfamiliar too.
    _, spelling = np.unique(example.spellings, return_inverse=True)
    rate = random.random()
    changed = (random.random(len(spelling)) < rate)[spelling]
    chosen = example.names[random.integers(len(example.names))]
    captions = example.captions
    for name in example.names:
        if name is chosen or changed[name.slots[0]]:
            changed[list(name.slots)] = True
            captions = [_copying(caption, name, words) for caption in captions]

    fasttext, bits = example.fasttext.copy(), example.phoc.copy()
    for each in np.unique(spelling[changed]):
        (slots,) = np.where(changed & (spelling == each))
        fasttext[slots] = vectors[random.integers(len(vectors), size=2)].mean(0)
        bits[slots] = phoc(_invent(example.words[slots[0]], random))
    token_features = example.token_features.copy()
    if settings.lexicon:
        token_features[changed, -COUNT_FEATURES:] = UNSEEN_COUNTS
    return example._replace(
        fasttext=fasttext,
        phoc=bits,
        token_features=token_features,
        word_ids=np.where(changed, UNK, example.word_ids),
        captions=captions,
    )


def _copying(caption: Answers, name: Name, words: int) -> Answers:
    """A misread name was taken from the vocabulary. Once it is invented, it can only be copied."""
    if name.misread is None or (name.misread,) not in caption:
        return caption
    step = caption.index((name.misread,))
    return [*caption[:step], tuple(words + 1 + slot for slot in name.slots), *caption[step + 1 :]]


def _invent(word: str, random: np.random.Generator) -> str:
    """Other letters and digits. PHOC sees no other characters, so those stay."""

    def other(found: re.Match[str]) -> str:
        alphabet = string.digits if found[0].isdigit() else string.ascii_lowercase
        return alphabet[int(random.random() * len(alphabet))]

    return re.sub("[a-z0-9]", other, word)
