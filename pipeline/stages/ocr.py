"""The words that one OCR source gives: an engine, or another program's file."""

from collections.abc import Sequence
from typing import Any

from lstmr.pipeline.engines.registry import ocr_engine
from lstmr.pipeline.features import codec
from lstmr.pipeline.records import Record
from lstmr.pipeline.stages.base import FILE, IMAGE, Sample, Stage
from lstmr.pipeline.stages.choices import Choices, engine_settings


class Ocr(Stage):
    name = "ocr"
    fields = ("text", "confidence", "quad")
    interchangeable = True
    remedy = "Pass --ocr to use it all the same."

    def __init__(self, source: str, engine: Any, settings: dict[str, Any]) -> None:
        super().__init__(engine, settings)
        self.source, self.name = source, f"ocr:{source}"

    @classmethod
    def build(cls, choices: Choices) -> Sequence[Stage]:
        stages: list[Stage] = []
        for source, spec in choices.engines.ocr.items():
            if spec.engine == "file":
                stages.append(FileOcr(source))
            else:
                engine = ocr_engine(spec, choices.base)
                stages.append(EngineOcr(source, engine, engine_settings(spec, engine)))
        return stages


class EngineOcr(Ocr):
    inputs = (IMAGE,)
    slow = True

    def compute(self, samples: Sequence[Sample]) -> list[Record]:
        return [codec.pack_words(self.model.read(sample.picture())) for sample in samples]


class FileOcr(Ocr):
    def __init__(self, source: str) -> None:
        super().__init__(source, None, {"engine": "file", "source": source})
        self.inputs = (FILE + source,)

    def compute(self, samples: Sequence[Sample]) -> list[Record]:
        records = ((sample.ocr_records.get(self.source), sample.size) for sample in samples)
        return [
            codec.pack_columns(record.texts, record.confidences, record.corners(size))
            if record
            else codec.pack_words([])
            for record, size in records
        ]
