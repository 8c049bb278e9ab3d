"""The plain values that readers, engines, stages and the model hand to each other."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

MAX_TOKENS = 80
RELIABLE = 0.9  # The confidence from which a caption may quote a word.

TRAINING = ("train", "training", "restval", "all")
VALIDATION = ("val", "valid", "validation", "dev")

Point = tuple[float, float]
Quad = tuple[Point, Point, Point, Point]
Size = tuple[int, int]  # width, height
Record = dict[str, np.ndarray]  # Records of one stage differ only in the length of each array's first axis.


class Word(NamedTuple):
    """One OCR word. `quad` is in pixels, clockwise from the text's top left. None means unknown."""

    text: str
    confidence: float | None = None  # 0 to 1
    quad: Quad | None = None

    def is_at_least(self, confidence: float) -> bool:
        """An unknown confidence passes."""
        return self.confidence is None or self.confidence >= confidence - 1e-6  # In float32, 0.9 < 0.9.


class Item(NamedTuple):
    """One image of a data set, as its annotations describe it. Every field survives JSON."""

    id: str | int  # Typed as the data set had it; compare and look up by str(id).
    split: str
    captions: tuple[str, ...] = ()
    file: str | None = None  # As the annotations name it.
    path: str | None = None  # Where the pixels are, or were expected; None if the split has no folder.
    width: int | None = None
    height: int | None = None
    labels: tuple[str, ...] = ()  # Class names.
    rotation: int = 0  # Degrees counter-clockwise that make the picture upright.
    also_in: tuple[str, ...] = ()  # Further splits, when one file was given for training and for them.
    offset: int | None = None  # Where in its archive the image was, which spares a search for it.

    @property
    def splits(self) -> tuple[str, ...]:
        return (self.split, *self.also_in)

    def is_in(self, names: tuple[str, ...]) -> bool:
        """Whether one of its splits has one of these names, in any case and with or without a year."""
        return any(split.lower().rstrip("0123456789_-") in names for split in self.splits)

    @classmethod
    def from_json(cls, row: list[Any]) -> "Item":
        return cls(*[tuple(value) if type(value) is list else value for value in row])  # type: ignore[arg-type]


class CaptionWord(NamedTuple):
    """One cleaned caption word, before any <UNK> or <OCRUNK> replaces it."""

    word: str
    type: Literal["common", "ocr"]
    ocr_matches: tuple[int, ...] = ()  # Indices of all tokens that spell it.


@dataclass
class Regions:
    """The objects of one image. None means that the engine does not know."""

    features: np.ndarray  # (m, object_dim)
    labels: list[str] | None = None
    scores: np.ndarray | None = None  # (m,)
    boxes: np.ndarray | None = None  # (m, 4): x1, y1, x2, y2 in pixels


@dataclass(frozen=True)
class Layout:
    """Which features a variant has, and their sizes. A size of 0 means absent."""

    object_dim: int = 0
    appearance_dim: int = 0
    fasttext_dim: int = 0
    boxes: bool = False  # Whether any token has a box.
    objects_are_words: bool = False  # Whether they are the word vectors of class names.

    def absent(self) -> list[str]:
        parts = {
            "objects": self.object_dim,
            "OCR boxes": self.boxes,
            "OCR appearance": self.appearance_dim,
            "FastText": self.fasttext_dim,
        }
        return [name for name, present in parts.items() if not present]


@dataclass
class Features:
    """All that the network reads of one image, with n tokens. None means absent."""

    size: Size | None
    texts: list[str]
    confidences: np.ndarray  # (n,) float32, NaN where unknown
    quads: np.ndarray  # (n, 4, 2) float32 pixels, NaN where unknown
    lines: np.ndarray  # (n,) the number of each token's line in the transcript
    blocks: np.ndarray  # (n,) likewise
    reliable: np.ndarray  # (n,) bool
    phoc: np.ndarray  # (n, 604) uint8
    relations: np.ndarray  # (n, n, 11) float32, zero where either token has no box
    fasttext: np.ndarray | None  # (n, 300) float16
    appearance: np.ndarray | None  # (n, appearance_dim) float16
    objects: Regions | None  # features are float16; m differs between images and may be 0
