"""Features of new images, from the same stages that made a run's shards."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dask.system import CPU_COUNT
from PIL.Image import Image

from lstmr.manifests.errors import InputError
from lstmr.manifests.schema import DEFAULT_VARIANT, EngineSpec, Manifest
from lstmr.pipeline.execution.planner import build_nodes
from lstmr.pipeline.readers.ocr_files.source import OcrRecord, read_ocr_source
from lstmr.pipeline.records import Item, Layout
from lstmr.pipeline.stages.base import CLASS_NAMES, FILE, Sample, Wanted
from lstmr.pipeline.stages.choices import Choices, Engines
from lstmr.pipeline.stages.registry import build_on_demand, build_stages, declared, in_phases
from lstmr.pipeline.store.recipe import Recipe, differences
from lstmr.pipeline.store.snapshot import Node

log = logging.getLogger(__name__)
OcrFiles = dict[str, dict[str, OcrRecord]]  # By source and image id.


class Extractor:
    def __init__(self, run: Path | None, wanted: Wanted, device: str, ocr: Sequence[str] = ()) -> None:
        """Without a run, the default engines are used. `ocr` replaces the OCR engines."""
        choices = Choices(Engines.of(Manifest(), DEFAULT_VARIANT), Path.cwd())
        self.layout, trained = Layout(), {}
        if run:
            recipe = Recipe.load(run)
            vectors = recipe.find_word_vectors(run) if recipe.word_vectors else None
            choices = Choices(Engines.parse(recipe.engines, run), recipe.base(run), vectors)
            self.layout, trained = recipe.layout, recipe.settings
        if ocr:  # Under names that no manifest can give, so that they are not compared with the run's.
            choices.engines.ocr = {f"#{number}": _as_typed(text) for number, text in enumerate(ocr)}
        phases = in_phases(build_stages(choices, wanted) + build_on_demand(wanted, choices.base))
        self._stages = [stage for phase in phases for stage in phase]
        for name, node in build_nodes(self._stages).items():
            _check_unchanged(node, trained.get(name, node.settings), run)
        inputs = {name for stage in self._stages for name in stage.inputs}
        self.takes_labels = CLASS_NAMES in inputs and self.layout.objects_are_words
        files = choices.engines.ocr_files(choices.base)
        self._files = {source: path for source, path in files.items() if FILE + source in inputs}
        self._only_files = len(self._files) == len(choices.engines.ocr)
        for phase in phases:
            phase[0].load(device, CPU_COUNT)

    def read_ocr_files(self, image_ids: Sequence[str]) -> OcrFiles:
        files, errors = {}, []
        for source, path in self._files.items():
            try:
                files[source] = read_ocr_source(path, image_ids)
            except (InputError, FileNotFoundError) as error:
                errors.append(error)
        # One file per split is usual, so it is enough that one of them knows these images.
        if errors and not files:
            raise InputError(f"{errors[0]}\nThis run reads its OCR from a file. {_WAY_OUT}")
        for reason in errors:
            log.warning(f"An OCR source of this run is left out: {reason}")
        return files

    def sample(self, picture: Image, image_id: str, labels: Sequence[str], files: OcrFiles) -> Sample:
        """`picture` is upright and RGB, as `open_image` gives it."""
        records = {source: file[image_id] for source, file in files.items() if image_id in file}
        if self._only_files and not records:
            raise InputError(
                f"{image_id} has no record in {' or '.join(map(str, self._files.values()))}. {_WAY_OUT}"
            )
        if error := next((record.error for record in records.values() if record.error), None):
            raise InputError(error)
        item = Item(Path(image_id).name, "", file=image_id, labels=tuple(labels))
        return Sample(item, picture.size, records, image=picture)

    def compute(self, samples: Sequence[Sample]) -> None:
        """Fill each sample's records with the wanted stages and those that they depend on."""
        for stage in self._stages if samples else ():
            for sample, record in zip(samples, stage.compute(samples), strict=True):
                sample.records[stage.name] = record


_WAY_OUT = "Name another with --ocr file:PATH, or an engine, such as --ocr rapidocr."


def _as_typed(text: str) -> EngineSpec:
    spec = EngineSpec.parse(text, "--ocr")
    if spec.argument and (spec.engine == "file" or Path(spec.argument).exists()):
        spec.argument = str(Path(spec.argument).expanduser().resolve())
    return spec


def _check_unchanged(node: Node, trained: dict[str, Any], run: Path | None) -> None:
    if changes := differences(trained, node.settings):
        subject = node.settings.get("engine", f"The stage {node.name}")
        remedy = declared(node.name).remedy
        raise InputError(f"{subject} is not as it was when {run} was trained: {changes}. {remedy}")
