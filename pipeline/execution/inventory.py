"""Where one variant stands: what the manifest asks for, set against what the store holds."""

from pathlib import Path

from lstmr.manifests.schema import Manifest
from lstmr.pipeline.collector import uncollected
from lstmr.pipeline.execution.catalog import Catalog
from lstmr.pipeline.execution.planner import Plan, plan
from lstmr.pipeline.execution.tasks import Row
from lstmr.pipeline.features.word_vectors import WordVectors, corpus_lines, pretrained_model
from lstmr.pipeline.records import TRAINING
from lstmr.pipeline.stages import base as stages
from lstmr.pipeline.stages.base import Sample
from lstmr.pipeline.stages.graph import Engines, Phase, build_nodes, build_phases, kind, uses_word_vectors
from lstmr.pipeline.store.codec import unpack_texts
from lstmr.pipeline.store.folders import Store
from lstmr.pipeline.store.memo import Memo

COUNTED = ("ocr", "objects", "ocr_appearance", "fasttext", "phoc", "relations", "captions")


class Inventory:
    """Changes nothing in the store."""

    @uncollected()
    def __init__(self, work: Path, manifest: Manifest, variant: str) -> None:
        self.work = work
        self.engines = Engines.of(manifest, variant)
        self.phases = build_phases(self.engines, work)
        self.store = Store(work)
        self.catalog = Catalog(work, manifest, self.engines)
        self.word_vectors: str | None = None  # The model's hash.
        self._find_word_vectors()
        self.nodes = build_nodes(self.phases)
        self._indexes = {name: self.store.index(node.folder, parts=True) for name, node in self.nodes.items()}
        self.plan = Plan()
        self.refresh()

    @uncollected()
    def refresh(self, *changed: str) -> None:
        """Plan again, after records of these stages have been written."""
        for name in changed:
            self._indexes[name] = self.store.index(self.nodes[name].folder)
        self._find_word_vectors()
        self.catalog.columns[stages.WORD_VECTORS] = [self.word_vectors] * len(self.catalog.items)
        self.plan = plan(list(self.nodes.values()), self.catalog.columns, self._indexes)
        if self.needs_word_vectors() and not self.lacking("tokens") and not self.corpus():
            self.phases = [phase for phase in self.phases if not uses_word_vectors(phase)]
            self.nodes = build_nodes(self.phases)
            self.plan = plan(list(self.nodes.values()), self.catalog.columns, self._indexes)

    def _find_word_vectors(self) -> None:
        if self.word_vectors:
            return
        source = self.engines.fasttext
        path = pretrained_model(source, self.work) if source else self.store.local_model()
        if path is None:
            return
        memo = Memo(self.work, "files")
        self.word_vectors = memo.hash_of(path)
        memo.save()
        model = WordVectors(path)
        for stage in (stage for phase in filter(uses_word_vectors, self.phases) for stage in phase):
            stage.model = model
            if source:
                stage.settings["weights"] = self.word_vectors

    def needs_word_vectors(self) -> bool:
        return self.word_vectors is None and any(map(uses_word_vectors, self.phases))

    def corpus(self) -> list[str]:
        """The training split's captions and OCR text."""
        texts = []
        for item, tokens in zip(self.catalog.items, self.plan.found["tokens"], strict=True):
            if item.is_in(TRAINING):
                texts += [*item.captions, " ".join(unpack_texts(tokens.read())) if tokens else ""]
        return corpus_lines(texts)

    def lacking(self, name: str) -> set[int]:
        return set(self.plan.missing(name)) - self.catalog.failed.keys()

    def missing(self) -> dict[str, int]:
        """By stage, how many images lack it. Failed images are not counted."""
        rows: dict[str, set[int]] = {stage: set() for stage in COUNTED}
        for name in self.nodes:
            rows.get(kind(name), set()).update(self.lacking(name))
        return {stage: len(lacking) for stage, lacking in rows.items()}

    @uncollected()
    def rows(self, phase: Phase) -> list[Row]:
        """The work that a phase can do now, with all that a worker needs for it."""
        keys: dict[int, dict[str, str]] = {}
        for stage in phase:
            for number in self.plan.ready(stage.name):
                keys.setdefault(number, {})[stage.name] = str(self.plan.keys[stage.name][number])
        parents = {name for stage in phase for name in stage.inputs if name in self.nodes}
        sources = [stage.source for stage in phase if isinstance(stage, stages.FileOcr)] if keys else []
        files = {source: self.catalog.ocr_records(source) for source in sources}
        rows = []
        for number in sorted(keys):
            item = self.catalog.items[number]
            records = {source: file.get(str(item.id)) for source, file in files.items()}
            found = {name: location for name in parents if (location := self.plan.found[name][number])}
            rows.append(Row(number, Sample(item, self.catalog.sizes[number], records), found, keys[number]))
        return rows
