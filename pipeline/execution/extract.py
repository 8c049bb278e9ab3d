"""Features of new images, from the same stages that made a run's shards."""

import logging
from collections.abc import Sequence
from pathlib import Path

from dask.system import CPU_COUNT
from PIL.Image import Image

from lstmr.manifests.errors import InputError
from lstmr.manifests.schema import EngineSpec
from lstmr.pipeline.readers.images import open_image, upright
from lstmr.pipeline.readers.ocr_files.source import OcrRecord, read_ocr_source
from lstmr.pipeline.records import Features, Item
from lstmr.pipeline.stages.base import Sample, Stage
from lstmr.pipeline.stages.graph import Engines, build_phases, kind, uses_word_vectors
from lstmr.pipeline.store.codec import unpack_features
from lstmr.pipeline.store.recipe import Recipe, differences

log = logging.getLogger(__name__)
OcrFiles = dict[str, dict[str, OcrRecord]]  # By source and image id.


class Extractor:
    def __init__(self, run: Path, device: str, ocr: Sequence[str] = ()) -> None:
        """`ocr` replaces the engines that the run was trained on."""
        recipe = Recipe.load(run)
        self.layout, base = recipe.layout, recipe.base(run)
        engines = Engines.parse(recipe.engines, run)
        if ocr:
            engines.ocr = {str(number): _as_typed(text) for number, text in enumerate(ocr)}
        self.takes_labels = engines.objects.engine == "labels" and bool(self.layout.object_dim)
        self._files = engines.ocr_files(base)
        self._only_files = len(self._files) == len(engines.ocr)
        phases = [p for p in build_phases(engines, base) if recipe.word_vectors or not uses_word_vectors(p)]
        self._stages = [stage for phase in phases for stage in phase if stage.name != "captions"]
        for stage in self._stages:
            if stage.slow and not (ocr and kind(stage.name) == "ocr"):
                _check_unchanged(stage, recipe, run)
        for phase in phases:
            if uses_word_vectors(phase):
                model = recipe.load_word_vectors(run)
                for stage in phase:
                    stage.model = model
            else:
                phase[0].load(device, CPU_COUNT)

    def read_ocr_files(self, image_ids: Sequence[str]) -> OcrFiles:
        files, errors = {}, []
        for source, path in self._files.items():
            try:
                files[source] = read_ocr_source(path, image_ids)
            except (InputError, FileNotFoundError) as error:
                errors.append(error)
        # One file a split is usual, so it is enough that one of them knows these images.
        if errors and not files:
            raise InputError(f"{errors[0]}\nThis run reads its OCR from a file. {_WAY_OUT}")
        for reason in errors:
            log.warning(f"An OCR source of this run is left out: {reason}")
        return files

    def sample(self, image: Path | Image, image_id: str, labels: Sequence[str], files: OcrFiles) -> Sample:
        picture = upright(image) if isinstance(image, Image) else open_image(image)
        records = {source: file[image_id] for source, file in files.items() if image_id in file}
        if self._only_files and not records:
            raise InputError(
                f"{image_id} has no record in {' or '.join(map(str, self._files.values()))}. {_WAY_OUT}"
            )
        item = Item(Path(image_id).name, "", file=image_id, labels=tuple(labels))
        return Sample(item, picture.size, records, image=picture)

    def features(self, samples: Sequence[Sample]) -> list[Features]:
        for stage in self._stages:
            for sample, record in zip(samples, stage.compute(samples), strict=True):
                sample.records[stage.name] = record
        return [unpack_features(sample.records, sample.size, self.layout) for sample in samples]


_WAY_OUT = "Name another with --ocr file:PATH, or an engine, such as --ocr rapidocr."


def _as_typed(text: str) -> EngineSpec:
    spec = EngineSpec.parse(text, "--ocr")
    if spec.argument and (spec.engine == "file" or Path(spec.argument).exists()):
        spec.argument = str(Path(spec.argument).expanduser().resolve())
    return spec


def _check_unchanged(stage: Stage, recipe: Recipe, run: Path) -> None:
    if changes := differences(
        recipe.settings[stage.name], {"stage version": stage.version, **stage.settings}
    ):
        way_out = (
            "Pass --ocr to use it all the same."
            if kind(stage.name) == "ocr"
            else "Restore it, or train again."
        )
        raise InputError(
            f"{stage.settings['engine']} is not as it was when {run} was trained: {changes}. {way_out}"
        )
