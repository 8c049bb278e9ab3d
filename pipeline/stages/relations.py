"""The geometric relations of each pair of tokens."""

from collections.abc import Sequence

import numpy as np

from lstmr.manifests.errors import InputError
from lstmr.pipeline.features.codec import unpack_relations
from lstmr.pipeline.features.geometry import RELATION_DIM, relations_batch
from lstmr.pipeline.records import Record
from lstmr.pipeline.stages.base import Sample, Stage, View


class Relations(Stage):
    name = "relations"
    fields = ("pairs",)
    needs_boxes = True

    def compute(self, samples: Sequence[Sample]) -> list[Record]:
        quads = [sample.records["tokens"]["quad"] for sample in samples]
        boxed = [index for index, each in enumerate(quads) if not np.isnan(each).all()]
        sizes = [size for index in boxed if (size := samples[index].size)]
        if len(sizes) < len(boxed):
            raise InputError("it has OCR boxes but no size. Give its image, or its width and height")
        pairs = dict(zip(boxed, relations_batch([quads[index] for index in boxed], sizes), strict=True))
        absent = np.empty(0, np.float32)
        return [
            {"pairs": pairs.get(index, absent).reshape(-1, RELATION_DIM)} for index in range(len(samples))
        ]

    @classmethod
    def show(cls, name: str, record: Record | None, view: View) -> None:
        view.values[name] = unpack_relations(record, len(view.values["ocr"])).tolist() if record else []
