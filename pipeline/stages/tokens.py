"""An image's tokens: the words of its OCR sources, fused."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from lstmr.pipeline.features import codec
from lstmr.pipeline.features.fusion import fuse
from lstmr.pipeline.records import Record
from lstmr.pipeline.stages.base import IMAGE, Sample, Stage, Summary, View
from lstmr.pipeline.stages.choices import Choices


class Tokens(Stage):
    name = "tokens"
    fields = ("text", "confidence", "quad")
    exact = ("text",)
    counted = False

    def __init__(self, sources: Iterable[str]) -> None:
        super().__init__()
        self.inputs = (IMAGE, *(f"ocr:{source}" for source in sources))

    @classmethod
    def build(cls, choices: Choices) -> Sequence[Stage]:
        return [cls(choices.engines.ocr)]

    def compute(self, samples: Sequence[Sample]) -> list[Record]:
        return [
            codec.pack_words(fuse([codec.unpack_words(each.records[n]) for n in self.inputs[1:]], each.size))
            for each in samples
        ]

    def summarise(self, records: Iterator[Record], summary: Summary) -> None:
        quads = [record["quad"] for record in records]
        counts = list(map(len, quads))
        summary.layout["boxes"] = any(not np.isnan(each).all() for each in quads)
        summary.figures["tokens_per_image"] = sum(counts) / max(1, len(counts))
        summary.figures["images_without_text"] = counts.count(0)

    @classmethod
    def show(cls, name: str, record: Record | None, view: View) -> None:
        words = codec.unpack_words(record) if record else []
        view.values["ocr"] = [word._asdict() for word in words]
        rows = [[number, *word] for number, word in enumerate(words)]
        view.text.append([["token", "text", "confidence", "corners"], *rows])
