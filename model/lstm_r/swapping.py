"""Training examples whose names are ones that the network has never seen. Only copying gets them right."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from lstmr.model.lstm_r.examples import Answers, Example, Name
from lstmr.model.lstm_r.lexicon import COUNT_FEATURES, UNSEEN_COUNTS
from lstmr.model.lstm_r.settings import Settings
from lstmr.pipeline.features.vocabulary import UNK

# Tokens outside the vocabulary, by whether they are all letters. The network can tell invented words from
# real ones, and would learn to copy only those.
Donors = dict[bool, list[tuple[Example, int]]]


def swap_names(
    examples: Sequence[Example], settings: Settings, words: int, random: np.random.Generator
) -> list[Example]:
    """In the share `swap` of the images, a name and a part of the other text become other images' words."""
    donors: Donors = {False: [], True: []}
    for example in examples:
        for slot in np.flatnonzero(example.word_ids == UNK):
            donors[example.words[slot].isalpha()].append((example, slot))
    return [
        _swap(example, donors, settings, words, random)
        if example.names and random.random() < settings.swap
        else example
        for example in examples
    ]


def _swap(
    example: Example, donors: Donors, settings: Settings, words: int, random: np.random.Generator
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

    fasttext, phoc = example.fasttext.copy(), example.phoc.copy()
    for each in np.unique(spelling[changed]):
        (slots,) = np.where(changed & (spelling == each))
        if alike := donors[example.words[slots[0]].isalpha()]:
            donor, slot = alike[random.integers(len(alike))]
            fasttext[slots], phoc[slots] = donor.fasttext[slot], donor.phoc[slot]
    token_features = example.token_features.copy()
    if settings.lexicon:
        token_features[changed, -COUNT_FEATURES:] = UNSEEN_COUNTS
    return example._replace(
        fasttext=fasttext,
        phoc=phoc,
        token_features=token_features,
        word_ids=np.where(changed, UNK, example.word_ids),
        captions=captions,
    )


def _copying(caption: Answers, name: Name, words: int) -> Answers:
    """The new name is one word, and can only be copied."""
    copies = tuple(words + 1 + slot for slot in name.slots)
    if name.misread is not None and (name.misread,) in caption:
        step = caption.index((name.misread,))
        caption = [*caption[:step], copies, *caption[step + 1 :]]
    steps = pairwise([(), *caption])
    return [step for before, step in steps if step != (name.second_half,) or copies[0] not in before]
