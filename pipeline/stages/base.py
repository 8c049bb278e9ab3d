"""The stages. Each turns samples into records, and knows nothing of the store or of Dask."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from PIL.Image import Image

from lstmr.manifests.errors import InputError
from lstmr.pipeline.features.captions import encode_plainly
from lstmr.pipeline.features.fusion import already_fused, fuse
from lstmr.pipeline.features.geometry import RELATION_DIM, relations_batch
from lstmr.pipeline.features.phoc import packed_phoc
from lstmr.pipeline.readers.images import open_image
from lstmr.pipeline.readers.mmf.features import MmfFeatures
from lstmr.pipeline.records import Item, Regions, Size
from lstmr.pipeline.store import codec
from lstmr.pipeline.store.shard import Record

# The columns that the user's files fill; `file_column` names the others.
IMAGE, CAPTION_TEXT, CLASS_NAMES, MMF_FILES, WORD_VECTORS = "image", "text", "classes", "mmf", "word vectors"


def file_column(source: str) -> str:
    return f"file:{source}"


@dataclass
class Sample:
    """One image on its way through the stages."""

    item: Item
    size: Size | None
    ocr_records: dict[str, Any] = field(default_factory=dict)  # By `file:` source.
    records: dict[str, Record] = field(default_factory=dict)  # By stage.
    image: Image | None = None
    regions: Regions | None = None  # Left by the pass that pooled the OCR boxes.

    def picture(self) -> Image:
        if self.image is None:
            if self.item.path is None:
                raise InputError(f'no folder of images is given for the split "{self.item.split}"')
            self.image = open_image(self.item.path, self.item.rotation)
        return self.image

    @cached_property
    def texts(self) -> list[str]:
        return codec.unpack_texts(self.records["tokens"])


class Stage(ABC):
    name: str
    inputs: tuple[str, ...] = (IMAGE, "tokens")
    version: ClassVar[int] = 1  # Raise it when the output changes.
    slow: ClassVar[bool] = False  # Slow stages run in small tasks and write parts.

    def __init__(self, model: Any = None, settings: dict[str, Any] | None = None) -> None:
        """`model` has `fetch` and `load`. `settings` is all else that decides the output."""
        self.model = model
        self.settings = settings or {}

    def load(self, device: str, threads: int) -> None:
        if self.model is not None:
            self.model.fetch(device)
            self.model.load(device, threads)

    @abstractmethod
    def compute(self, samples: Sequence[Sample]) -> list[Record]: ...


class EngineOcr(Stage):
    inputs = (IMAGE,)
    slow = True

    def __init__(self, source: str, engine: Any, settings: dict[str, Any]) -> None:
        super().__init__(engine, settings)
        self.name = f"ocr:{source}"

    def compute(self, samples: Sequence[Sample]) -> list[Record]:
        return [codec.pack_words(self.model.read(sample.picture())) for sample in samples]


class FileOcr(Stage):
    def __init__(self, source: str) -> None:
        super().__init__(settings={"engine": "file", "source": source})
        self.source, self.name, self.inputs = source, f"ocr:{source}", (file_column(source),)

    def compute(self, samples: Sequence[Sample]) -> list[Record]:
        records = ((sample.ocr_records.get(self.source), sample.size) for sample in samples)
        return [
            codec.pack_columns(record.texts, record.confidences, record.corners(size))
            if record
            else codec.pack_words([])
            for record, size in records
        ]


class Tokens(Stage):
    name = "tokens"

    def __init__(self, sources: Sequence[Stage]) -> None:
        super().__init__()
        self.inputs = (IMAGE, *(source.name for source in sources))

    def compute(self, samples: Sequence[Sample]) -> list[Record]:
        sources = self.inputs[1:]
        ready = [False] * len(samples)
        if len(sources) == 1:
            records = [sample.records[sources[0]] for sample in samples]
            confidences, quads = ([record[name] for record in records] for name in ("confidence", "quad"))
            ready = already_fused(
                list(map(codec.unpack_texts, records)), confidences, quads, [each.size for each in samples]
            )
        return [
            each.records[sources[0]]
            if is_ready
            else codec.pack_words(
                fuse([codec.unpack_words(each.records[name]) for name in sources], each.size)
            )
            for each, is_ready in zip(samples, ready, strict=True)
        ]


class Phoc(Stage):
    name = "phoc"

    def compute(self, samples: Sequence[Sample]) -> list[Record]:
        return [{"bits": packed_phoc(sample.texts)} for sample in samples]


class Relations(Stage):
    name = "relations"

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


class Captions(Stage):
    name = "captions"
    inputs = (CAPTION_TEXT, "tokens")

    def compute(self, samples: Sequence[Sample]) -> list[Record]:
        return [codec.pack_captions(encode_plainly(sample.item.captions, sample.texts)) for sample in samples]


class FastText(Stage):
    name = "fasttext"
    inputs = (IMAGE, "tokens", WORD_VECTORS)

    def compute(self, samples: Sequence[Sample]) -> list[Record]:
        return [{"features": rows} for rows in self.model.embed_each([each.texts for each in samples])]


class LabelObjects(Stage):
    name = "objects"
    inputs = (CLASS_NAMES, WORD_VECTORS)

    def compute(self, samples: Sequence[Sample]) -> list[Record]:
        labels = [list(sample.item.labels) for sample in samples]
        return list(map(codec.pack_regions, map(Regions, self.model.embed_each(labels), labels)))


class DetectedAppearance(Stage):
    """Runs before DetectedObjects and leaves it the regions, so that an image takes one pass."""

    name = "ocr_appearance"
    slow = True

    def compute(self, samples: Sequence[Sample]) -> list[Record]:
        records = [{"features": np.empty((0, 0), np.float16)} for _ in samples]
        quads = [sample.records["tokens"]["quad"] for sample in samples]
        known = [~np.isnan(each).any(axis=(1, 2)) for each in quads]
        boxed = [index for index, mask in enumerate(known) if mask.any()]
        if not boxed:
            return records
        boxes = [np.hstack([quads[i].min(axis=1), quads[i].max(axis=1)])[known[i]] for i in boxed]
        found = self.model.detect([samples[index].picture() for index in boxed], boxes)
        for index, (regions, pooled) in zip(boxed, found, strict=True):
            samples[index].regions = regions
            features = records[index]["features"] = np.zeros((len(quads[index]), pooled.shape[1]), np.float16)
            features[known[index]] = codec.pack_half(pooled)
        return records


class DetectedObjects(Stage):
    name = "objects"
    inputs = (IMAGE,)
    slow = True

    def compute(self, samples: Sequence[Sample]) -> list[Record]:
        if unseen := [sample for sample in samples if sample.regions is None]:
            no_boxes = [np.empty((0, 4), np.float32)] * len(unseen)
            found = self.model.detect([sample.picture() for sample in unseen], no_boxes)
            for sample, (regions, _) in zip(unseen, found, strict=True):
                sample.regions = regions
        return [codec.pack_regions(sample.regions) for sample in samples if sample.regions]


class MmfObjects(Stage):
    name = "objects"
    inputs = (MMF_FILES,)

    def __init__(self, files: MmfFeatures) -> None:
        super().__init__(settings={"engine": "mmf"})
        self.files = files

    def compute(self, samples: Sequence[Sample]) -> list[Record]:
        return [codec.pack_regions(self.files.regions(sample.item)) for sample in samples]


class MmfAppearance(Stage):
    name = "ocr_appearance"

    def __init__(self, files: MmfFeatures, imdb: Stage) -> None:
        """`imdb` lists the words in the order of the features' rows."""
        super().__init__(settings={"engine": "mmf"})
        self.files, self.inputs = files, (MMF_FILES, "tokens", imdb.name)

    def compute(self, samples: Sequence[Sample]) -> list[Record]:
        records = []
        for sample in samples:
            tokens, listed = (codec.unpack_words(sample.records[name]) for name in self.inputs[1:])
            features = self.files.appearance(sample.item, tokens, sample.size, listed)
            records.append({"features": codec.pack_half(features)})
        return records
