"""The PHOC of each token."""

from collections.abc import Sequence

from lstmr.pipeline.features.codec import unpack_phoc
from lstmr.pipeline.features.phoc import packed_phoc
from lstmr.pipeline.records import Record
from lstmr.pipeline.stages.base import Sample, Stage, View


class Phoc(Stage):
    name = "phoc"
    fields = exact = ("bits",)

    def compute(self, samples: Sequence[Sample]) -> list[Record]:
        return [{"bits": packed_phoc(sample.texts)} for sample in samples]

    @classmethod
    def show(cls, name: str, record: Record | None, view: View) -> None:
        for token, bits in zip(view.values["ocr"], unpack_phoc(record) if record else (), strict=True):
            token[name] = bits.nonzero()[0].tolist()
