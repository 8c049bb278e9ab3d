"""Reading a prepared variant. It needs only WORK: no engine, and none of the user's files."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL.Image import Image

from lstmr.manifests.errors import InputError, LstmrError, counted, suggest
from lstmr.manifests.schema import DEFAULT_VARIANT
from lstmr.pipeline.collector import uncollected
from lstmr.pipeline.execution.catalog import source_hashes
from lstmr.pipeline.execution.on_demand import complete
from lstmr.pipeline.execution.planner import build_nodes, is_outdated, stored_plan
from lstmr.pipeline.execution.preparation import Cluster
from lstmr.pipeline.features import codec
from lstmr.pipeline.features.captions import PAPER_RULES, CaptionRules, encode_captions
from lstmr.pipeline.files import hash_value
from lstmr.pipeline.readers.images import open_image
from lstmr.pipeline.readers.sources.files import exists
from lstmr.pipeline.records import CaptionWord, Features, Item, Layout, Record, Regions, Size, Word
from lstmr.pipeline.stages.base import WORD_VECTORS, Sample, Stage, View, Wanted
from lstmr.pipeline.stages.choices import Choices, Engines
from lstmr.pipeline.stages.registry import build_on_demand, declared, kind, label, ordinary_stages
from lstmr.pipeline.store.folders import Store
from lstmr.pipeline.store.recipe import LOCAL_MODEL, VERSION, Recipe, differences
from lstmr.pipeline.store.requests import read_requests
from lstmr.pipeline.store.snapshot import Node, read_snapshot, repair_command, variant_names
from lstmr.pipeline.work import read_manifest

__all__ = ["Variant", "variant_names"]
log = logging.getLogger(__name__)


class Variant:
    @uncollected()
    def __init__(self, work: Path | str, name: str = DEFAULT_VARIANT) -> None:
        self.work, self.name = Path(work).resolve(), name
        self._head, self._table = read_snapshot(self.work, name)
        self.items, self.digest, self.layout = self._table.items, self._head.digest, self._head.layout
        self.failed, self.summary = self._head.failed, self._head.summary
        self._rows = {str(item.id): row for row, item in enumerate(self.items)}
        self._repair = f"`{repair_command(self.work, name)}`"
        self._absent = ordinary_stages().keys() - {node.name for node in self._head.nodes}
        self._recomputed: dict[str, Stage] = {}  # With a run's word vectors, where the shards' differ.
        self._lender: Path | None = None  # That run.
        # By stage, or by the label of an on-demand one.
        self._found = stored_plan(Store(self.work), self._head.nodes, self._table.columns).found
        for stage, locations in self._found.items():
            if lost := sum(each is None for each in locations):
                raise InputError(
                    f"The {stage} records of {counted(lost, 'image')} in {self.work} are missing or damaged. "
                    f"{self._repair} repairs them."
                )
        self._mention_changes()

    def mention_failures(self) -> None:
        if self.failed:
            log.warning(
                f"Left out for failing in `prepare`: {counted(len(self.failed), 'image')} "
                f"(the first is {self.failed[0]['image_id']}). `lstmr status --json` gives the reasons."
            )

    def _mention_changes(self) -> None:
        nodes, manifest = self._head.nodes, read_manifest(self.work)
        changed = [f"The stage {n.name}" for n in nodes if is_outdated(n)]
        if self.name in manifest.variants:
            now = source_hashes(self.work, manifest, Engines.of(manifest, self.name))
            changed += [file for file, found in now.items() if self._head.sources.get(file, found) != found]
        if changed:
            log.warning(
                f"{changed[0]} has changed since the shards were made. They are used as they are; "
                f"{self._repair} brings them up to date."
            )

    def require(
        self,
        wanted: Wanted,
        device: str = "auto",
        *,
        only: Sequence[Item] | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
    ) -> None:
        """Compute what is missing of the on-demand stages. Images that fail move from `items` to `failed`."""
        rows = [self._rows[str(item.id)] for item in (self._table.items if only is None else only)]
        for stage in build_on_demand(wanted, self.work):
            if not any(item.path for item in self.items):
                raise InputError(
                    f"The stage {stage.name} needs pixels, and {self.work} has no folder of images. "
                    f"Name one under `images` in manifest.yaml, and run {self._repair}."
                )
            name, cluster = label(stage.name, wanted), Cluster(device, workers, scheduler)
            inventory = complete(self.work, self.name, self._table.select(rows), stage, name, cluster)
            failed = inventory.catalog.failures()
            if len(failed) == len(rows):
                raise LstmrError(f"The stage {stage.name} failed on every image: {failed[0]['reason']}")
            found = self._found.setdefault(name, [None] * len(self._rows))
            for row, location in zip(rows, inventory.plan.found[stage.name], strict=True):
                found[row] = location
            self.failed = self.failed + [each for each in failed if each not in self.failed]
            left_out = {each["image_id"] for each in failed}
            self.items = [item for item in self.items if item.id not in left_out]

    def split(self, name: str) -> list[Item]:
        items = [item for item in self.items if name in item.splits]
        if not items:
            known = suggest(name, {split for item in self.items for split in item.splits})
            raise InputError(f'{self.work} has no prepared images in a split "{name}". {known}')
        return items

    def item(self, image_id: str | int) -> Item:
        if str(image_id) in self._rows:
            return self._table.items[self._rows[str(image_id)]]
        for failure in self.failed:
            if str(failure["image_id"]) == str(image_id):
                raise InputError(f"The image {image_id} failed in `prepare`: {failure['reason']}")
        examples = ", ".join(list(self._rows)[:3])
        raise InputError(f'{self.work} has no image "{image_id}". Its ids look like: {examples}')

    def _read(self, stage: str, item: Item) -> Record:
        location = self._found[stage][self._rows[str(item.id)]] if stage in self._found else None
        if location is None:
            raise LstmrError(f"The stage {stage} has not been computed for the image {item.id}.")
        return location.read()

    def size(self, item: Item) -> Size | None:
        return self._table.sizes[self._rows[str(item.id)]]

    def words(self, item: Item) -> list[Word]:
        return codec.unpack_words(self._read("tokens", item))

    def regions(self, item: Item) -> Regions | None:
        return codec.unpack_regions(self._read("objects", item)) if "objects" in self._found else None

    def sample(self, item: Item, wanted: Wanted) -> Sample:
        """With the records of the wanted stages that the variant has. On-demand ones need `require` first."""
        sample = Sample(item, self.size(item))
        for name in wanted:
            if stage := self._recomputed.get(name):
                sample.records |= {
                    each: self._read(each, item) for each in stage.inputs if each in self._found
                }
                (sample.records[name],) = stage.compute([sample])
            elif name not in self._absent:
                sample.records[name] = self._read(label(name, wanted), item)
        return sample

    def features(self, item: Item) -> Features:
        sample = self.sample(item, {name: {} for name in codec.FEATURE_STAGES})
        return codec.unpack_features(sample.records, sample.size, self.layout)

    def view(self, item: Item) -> View:
        """All that is stored for one image, as `show` prints it."""
        width, height = self.size(item) or (None, None)
        size = f"{width}×{height}" if width else "size unknown"
        about = {"image_id": item.id, "split": item.split, "width": width, "height": height}
        view = View(about, [f"{item.id} ({item.split}, {size}) {item.path or ''}"])
        asked = stored_plan(Store(self.work), read_requests(self.work, self.name), self._table.columns).found
        for name in [*ordinary_stages(), *asked]:
            column = asked.get(name) or self._found.get(name)
            location = column[self._rows[str(item.id)]] if column else None
            if declared(name).shown:
                declared(name).show(name, location.read() if location else None, view)
        return view

    def captions(self, item: Item, rules: CaptionRules = PAPER_RULES) -> list[list[CaptionWord]]:
        if rules == PAPER_RULES:
            return codec.unpack_captions(self._read("captions", item))
        return encode_captions(item.captions, codec.unpack_texts(self._read("tokens", item)), rules)

    def picture(self, item: Item) -> Image | None:
        """None if the pixels are out of reach."""
        return open_image(item.path, item.rotation, item.offset) if item.path and exists(item.path) else None

    def ocr_seconds(self) -> float | None:
        """Processor seconds per image, over all OCR engines; None if the tokens come from files alone."""
        engines = [
            n.name
            for n in self._head.nodes
            if kind(n.name) == "ocr" and n.recipe["settings"]["engine"] != "file"
        ]
        locations = (each for name in engines for each in self._found[name] if each)
        seconds = [float(each.shard.seconds[each.position]) for each in locations]
        return sum(seconds) / len(self.items) if seconds else None

    def _nodes(self, wanted: Wanted) -> dict[str, Node]:
        """The wanted stages that the variant has, and those that they depend on."""
        nodes, needed = build_nodes(build_on_demand(wanted, self.work)), set(wanted)
        for node in reversed(self._head.nodes):
            if node.name in needed:
                nodes = {node.name: node} | nodes
                needed.update(node.inputs)
        return nodes

    def fingerprint(self, wanted: Wanted) -> str:
        """Changes with any record of the wanted stages, and with an image's splits or captions.

        The digest will not do: it leaves floats out, and so misses another FastText model.
        """
        nodes = list(self._nodes(wanted).values())
        keys = stored_plan(Store(self.work), nodes, self._table.columns).keys
        images = [(item.id, item.splits, item.captions) for item in self._table.items]
        return hash_value([images, self._table.sizes, {node.folder: keys[node.name] for node in nodes}])

    def _recipe(self, wanted: Wanted) -> Recipe:
        nodes, store = self._nodes(wanted), Store(self.work)
        engines, word_vectors = self._head.engines, self._head.word_vectors
        settings = {name: node.settings for name, node in nodes.items()}
        if self._lender:
            lent = Recipe.load(self._lender)
            engines, word_vectors = engines | {"fasttext": None}, lent.word_vectors
            settings |= {name: lent.settings[name] for name in self._recomputed}
        if not any(WORD_VECTORS in node.inputs for node in nodes.values()):
            word_vectors = None
        found = (self._found[label(name, wanted)] for name in nodes)
        paths = {each.shard.path for locations in found for each in locations if each}
        shards = sorted(str(path.relative_to(store.root)) for path in paths)
        return Recipe(self.name, str(self.work), engines, settings, self.layout, word_vectors, shards)

    def save_recipe(self, run: Path, wanted: Wanted) -> None:
        """Keep in a run's folder what it takes to make the wanted stages for other images."""
        recipe, local_model = self._recipe(wanted), None
        if self._lender:
            local_model = self._lender / LOCAL_MODEL
        elif recipe.word_vectors and not recipe.engines["fasttext"]:
            local_model = Store(self.work).local_model(recipe.word_vectors)
            if local_model is None:
                raise InputError(
                    f"The FastText model in {self.work} is missing or damaged. {self._repair} repairs it."
                )
        recipe.save(Path(run), local_model)

    def change_since(self, run: Path, wanted: Wanted) -> str | None:
        """How the wanted stages are made otherwise than when a run started, if they are."""
        then, now = Recipe.load(run), self._recipe(wanted)
        for name in sorted({*then.settings, *now.settings}):
            if name not in then.settings or name not in now.settings:
                return f"the stage {name} is {'new' if name in now.settings else 'gone'}"
            if changes := differences(then.settings[name], now.settings[name]):
                return f"{name}: {changes}"
        return "it has another FastText model" if then.word_vectors != now.word_vectors else None

    def fit_to(self, run: Path, wanted: Wanted) -> None:
        """Refuse wanted stages that a run cannot read. The OCR engine may differ."""
        recipe = Recipe.load(run := Path(run))
        nodes = {kind(name): node for name, node in self._nodes(wanted).items()}
        trained = {
            kind(name): each for name, each in recipe.settings.items() if kind(name) in {*wanted, *nodes}
        }
        reasons = [self._misfit(name, trained[name], nodes.get(name), recipe.layout) for name in trained]
        embedding = [name for name in trained if WORD_VECTORS in (nodes.get(name) or declared(name)).inputs]
        own_vectors = bool(embedding) and recipe.word_vectors != self._head.word_vectors
        if own_vectors and (model := recipe.engines["fasttext"]):
            reasons.append(f"the run needs the FastText model {model}; name it in manifest.yaml")
        if reason := next(filter(None, reasons), None):
            raise InputError(
                f'The variant "{self.name}" of {self.work} does not fit the run {run}: {reason}.'
            )
        if own_vectors:
            log.info("These shards have another FastText model, so words are embedded with the run's own.")
            choices = Choices(Engines.parse(recipe.engines, run), self.work, recipe.find_word_vectors(run))
            self._lender = run
            self._recomputed = {
                each.name: each for name in embedding for each in declared(name).build(choices)
            }
        self.layout = replace(recipe.layout, boxes=self.layout.boxes)

    def _misfit(self, name: str, trained: dict[str, Any], node: Node | None, layout: Layout) -> str | None:
        """Why a run with these settings of a stage, and this layout, cannot read `node`."""
        stage = declared(name)
        needed, found = (
            getattr(each, stage.width) if stage.width else None for each in (layout, self.layout)
        )
        if needed == 0:
            return None  # The run was trained without it.
        if node is None:
            source = f" from {trained['engine']}" if "engine" in trained else ""
            return None if stage.interchangeable else f"the run needs {name}{source}, and there are none"
        compared = trained | {VERSION: node.settings[VERSION]} if stage.interchangeable else node.settings
        if changes := differences(trained, compared):
            return f"its {name} were made otherwise ({changes})"
        if stage.needs_boxes and layout.boxes and self.summary["tokens_per_image"] and not self.layout.boxes:
            return "the run was trained on tokens with boxes, and these have none"
        if found not in (0, needed) and WORD_VECTORS not in node.inputs:  # Those are embedded again.
            return f"the run reads {name} of {needed} values, and these have {found}"
        return None
