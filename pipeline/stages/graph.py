"""From a choice of engines to stages, in the order in which they run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lstmr.manifests.errors import InputError, suggest
from lstmr.manifests.schema import EngineSpec, Manifest
from lstmr.manifests.validation import Strict
from lstmr.pipeline.engines.base import Engine
from lstmr.pipeline.engines.registry import object_engine, ocr_engine
from lstmr.pipeline.execution.planner import Node
from lstmr.pipeline.files import hash_value
from lstmr.pipeline.readers.mmf.features import MmfFeatures
from lstmr.pipeline.records import Item
from lstmr.pipeline.stages import base as stages
from lstmr.pipeline.stages.base import Stage

Phase = list[Stage]  # Stages that run in one task and share at most one model.
WITHOUT_PIXELS = ("file", "labels", "mmf", "none")


class Engines(Strict):
    """What one variant chooses from the manifest."""

    ocr: dict[str, EngineSpec]
    objects: EngineSpec
    fasttext: str | None

    @classmethod
    def of(cls, manifest: Manifest, variant: str) -> "Engines":
        if variant not in manifest.variants:
            raise InputError(
                f'The manifest has no variant "{variant}". {suggest(variant, manifest.variants)} '
                f"To add it: lstmr prepare WORK --variant {variant} --ocr ENGINE"
            )
        chosen = manifest.variants[variant]
        ocr = {name: manifest.ocr[name] for name in chosen.ocr}
        return cls(ocr=ocr, objects=chosen.objects or manifest.objects, fasttext=manifest.fasttext)

    def ocr_files(self, base: Path) -> dict[str, Path]:
        files = {name: spec.argument for name, spec in self.ocr.items() if spec.engine == "file"}
        if not all(files.values()):
            raise InputError("The OCR engine `file` needs a path: file:PATH.")
        return {name: base / Path(str(argument)).expanduser() for name, argument in files.items()}

    def check_pixels(self, items: Sequence[Item]) -> None:
        needing = [
            spec.engine for spec in (*self.ocr.values(), self.objects) if spec.engine not in WITHOUT_PIXELS
        ]
        if needing and not any(item.path for item in items):
            raise InputError(
                f"{' and '.join(needing)} cannot run without pixels, and no folder of images is given. "
                "Give one (--images DIR), or use --ocr file:PATH and --objects labels or none."
            )

    def check_names(self, base: Path) -> None:
        """Refuse unknown engines and options, without asking whether they are installed."""
        for spec in self.ocr.values():
            if spec.engine != "file":
                ocr_engine(spec, base)
        if self.objects.engine not in WITHOUT_PIXELS[1:]:
            object_engine(self.objects, base)


def _settings(spec: EngineSpec, engine: Engine) -> dict[str, Any]:
    if lack := engine.missing():
        raise InputError(f"{spec} cannot run here: {lack}")
    return {"engine": spec.engine, **engine.recipe()}


def build_phases(engines: Engines, base: Path) -> list[Phase]:
    """The stages that need word vectors come without their model, which may not be trained yet."""
    sources: list[Stage] = []
    for name, spec in engines.ocr.items():
        if spec.engine == "file":
            sources.append(stages.FileOcr(name))
        else:
            reader = ocr_engine(spec, base)
            sources.append(stages.EngineOcr(name, reader, _settings(spec, reader)))
    words: Phase = [stages.FastText(settings={"model": "pretrained" if engines.fasttext else "local"})]
    visual: Phase = []
    if engines.objects.engine == "labels":
        words.append(stages.LabelObjects(settings={"engine": "labels"}))
    elif engines.objects.engine == "mmf":
        files = MmfFeatures(engines.objects, base)
        visual = [
            stages.MmfObjects(files),
            *([stages.MmfAppearance(files, sources[0])] if files.has_ocr else []),
        ]
    elif engines.objects.engine != "none":
        detector = object_engine(engines.objects, base)
        settings = _settings(engines.objects, detector)
        visual = [stages.DetectedAppearance(detector, settings), stages.DetectedObjects(detector, settings)]
    text: Phase = [stages.Phoc(), stages.Relations(), stages.Captions()]
    phases: list[Phase] = [*([source] for source in sources), [stages.Tokens(sources)], text, words, visual]
    return [phase for phase in phases if phase]


def uses_word_vectors(phase: Phase) -> bool:
    return stages.WORD_VECTORS in phase[0].inputs


def kind(name: str) -> str:
    """The stage behind a node: every OCR source is `ocr`."""
    return name.partition(":")[0]


def build_nodes(phases: Sequence[Phase]) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for stage in (stage for phase in phases for stage in phase):
        recipe = {
            "stage": kind(stage.name),
            "version": stage.version,
            "settings": stage.settings,
            "inputs": [nodes[name].folder if name in nodes else name for name in stage.inputs],
        }
        folder = f"{kind(stage.name)}-{hash_value(recipe)[:12]}"
        nodes[stage.name] = Node(stage.name, folder, stage.inputs, recipe)
    return nodes
