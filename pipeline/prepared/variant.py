"""Reading a prepared variant. It needs only WORK: no engine, and none of the user's files."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL.Image import Image

from lstmr.manifests.errors import InputError, counted, suggest
from lstmr.manifests.schema import DEFAULT_VARIANT
from lstmr.pipeline.collector import uncollected
from lstmr.pipeline.execution.catalog import source_hashes
from lstmr.pipeline.execution.planner import plan
from lstmr.pipeline.features.captions import PAPER_RULES, CaptionRules, encode_captions
from lstmr.pipeline.features.word_vectors import WordVectors
from lstmr.pipeline.readers.images import open_image
from lstmr.pipeline.records import CaptionWord, Features, Item, Regions, Size, Word
from lstmr.pipeline.stages.graph import Engines, kind
from lstmr.pipeline.store import codec
from lstmr.pipeline.store.folders import Store
from lstmr.pipeline.store.recipe import Recipe, differences
from lstmr.pipeline.store.shard import Location, Record
from lstmr.pipeline.store.snapshot import read_snapshot, repair_command, variant_names
from lstmr.pipeline.work import read_manifest

__all__ = ["Variant", "variant_names"]
log = logging.getLogger(__name__)
NETWORK_INPUTS = ("tokens", "phoc", "relations", "fasttext", "ocr_appearance", "objects")


class Variant:
    @uncollected()
    def __init__(self, work: Path | str, name: str = DEFAULT_VARIANT) -> None:
        self.work, self.name = Path(work).resolve(), name
        self._head, table = read_snapshot(self.work, name)
        self.items, self._sizes = table.items, table.sizes
        self.digest, self.layout = self._head.digest, self._head.layout
        self.failed, self.summary = self._head.failed, self._head.summary
        self._rows = {str(item.id): row for row, item in enumerate(self.items)}
        self._word_vectors: WordVectors | None = None  # A run's own model, where it differs from the shards'.
        store = Store(self.work)
        nodes = self._head.nodes
        found = plan(nodes, table.columns, {node.name: store.index(node.folder) for node in nodes}).found
        self._found: dict[str, list[Location]] = {stage: list(filter(None, found[stage])) for stage in found}
        for stage, locations in self._found.items():
            if lost := len(self.items) - len(locations):
                raise InputError(
                    f"The {stage} records of {counted(lost, 'image')} in {self.work} are missing or damaged. "
                    f"`{repair_command(self.work, name)}` repairs them."
                )
        self._mention_changes()

    def mention_failures(self) -> None:
        if self.failed:
            log.warning(
                f"Left out for failing in `prepare`: {counted(len(self.failed), 'image')} "
                f"(the first is {self.failed[0]['image_id']}). `lstmr status --json` gives the reasons."
            )

    def _mention_changes(self) -> None:
        manifest = read_manifest(self.work)
        if self.name in manifest.variants:
            now = source_hashes(self.work, manifest, Engines.of(manifest, self.name))
            if changed := [
                file for file, found in now.items() if self._head.sources.get(file, found) != found
            ]:
                log.warning(
                    f"{changed[0]} has changed since the shards were made. They are used as they are; "
                    f"`{repair_command(self.work, self.name)}` brings them up to date."
                )

    def split(self, name: str) -> list[Item]:
        items = [item for item in self.items if name in item.splits]
        if not items:
            known = suggest(name, {split for item in self.items for split in item.splits})
            raise InputError(f'{self.work} has no prepared images in a split "{name}". {known}')
        return items

    def item(self, image_id: str | int) -> Item:
        if str(image_id) in self._rows:
            return self.items[self._rows[str(image_id)]]
        for failure in self.failed:
            if str(failure["image_id"]) == str(image_id):
                raise InputError(f"The image {image_id} failed in `prepare`: {failure['reason']}")
        examples = ", ".join(list(self._rows)[:3])
        raise InputError(f'{self.work} has no image "{image_id}". Its ids look like: {examples}')

    def _read(self, stage: str, item: Item) -> Record:
        return self._found[stage][self._rows[str(item.id)]].read()

    def size(self, item: Item) -> Size | None:
        return self._sizes[self._rows[str(item.id)]]

    def words(self, item: Item) -> list[Word]:
        return codec.unpack_words(self._read("tokens", item))

    def regions(self, item: Item) -> Regions | None:
        return codec.unpack_regions(self._read("objects", item)) if "objects" in self._found else None

    def features(self, item: Item) -> Features:
        records = {stage: self._read(stage, item) for stage in NETWORK_INPUTS if stage in self._found}
        if self._word_vectors:
            records["fasttext"] = {
                "features": self._word_vectors.embed(codec.unpack_texts(records["tokens"]))
            }
            if self._head.engines["objects"]["engine"] == "labels":
                labels = list(item.labels)
                records["objects"] = codec.pack_regions(Regions(self._word_vectors.embed(labels), labels))
        return codec.unpack_features(records, self.size(item), self.layout)

    def captions(self, item: Item, rules: CaptionRules = PAPER_RULES) -> list[list[CaptionWord]]:
        if rules == PAPER_RULES:
            return codec.unpack_captions(self._read("captions", item))
        return encode_captions(item.captions, codec.unpack_texts(self._read("tokens", item)), rules)

    def picture(self, item: Item) -> Image | None:
        return open_image(item.path, item.rotation) if item.path and Path(item.path).is_file() else None

    def ocr_seconds(self) -> float | None:
        """Processor seconds an image, over all OCR engines; None if the tokens come from files alone."""
        engines = [
            n.name
            for n in self._head.nodes
            if kind(n.name) == "ocr" and n.recipe["settings"]["engine"] != "file"
        ]
        seconds = [float(each.shard.seconds[each.position]) for name in engines for each in self._found[name]]
        return sum(seconds) / len(self.items) if seconds else None

    def _settings(self) -> dict[str, dict[str, Any]]:
        return {
            node.name: {"stage version": node.recipe["version"], **node.recipe["settings"]}
            for node in self._head.nodes
        }

    def save_recipe(self, run: Path) -> None:
        head, store = self._head, Store(self.work)
        local_model = None
        if head.word_vectors and not head.engines["fasttext"]:
            local_model = store.local_model_with(head.word_vectors)
            if local_model is None:
                raise InputError(
                    f"The FastText model in {self.work} is missing or damaged. "
                    f"`{repair_command(self.work, self.name)}` repairs it."
                )
        paths = {each.shard.path for locations in self._found.values() for each in locations}
        shards = sorted(str(path.relative_to(store.root)) for path in paths)
        recipe = Recipe(
            self.name, str(self.work), head.engines, self._settings(), self.layout, head.word_vectors, shards
        )
        recipe.save(Path(run), local_model)

    def fit_to(self, run: Path) -> None:
        """Refuse features that a run cannot read. The OCR engine may differ."""
        run = Path(run)
        recipe, settings = Recipe.load(run), self._settings()
        trained = recipe.layout

        def refuse(reason: str) -> InputError:
            return InputError(
                f'The variant "{self.name}" of {self.work} does not fit the run {run}: {reason}.'
            )

        has_tokens = self.summary["tokens_per_image"] > 0
        if trained.boxes and has_tokens and not self.layout.boxes:
            raise refuse("the run was trained on tokens with boxes, and these have none")
        for stage, size in (("objects", "object_dim"), ("ocr_appearance", "appearance_dim")):
            if wanted := getattr(trained, size):
                if stage not in settings:
                    raise refuse(
                        f"the run needs {stage} from {recipe.settings[stage]['engine']}, and there are none"
                    )
                if changes := differences(recipe.settings[stage], settings[stage]):
                    raise refuse(f"its {stage} were made otherwise ({changes})")
                if (found := getattr(self.layout, size)) not in (0, wanted) and settings[stage][
                    "engine"
                ] != "labels":
                    raise refuse(f"the run reads {stage} of {wanted} values, and these have {found}")
        if recipe.word_vectors and recipe.word_vectors != self._head.word_vectors:
            if recipe.engines["fasttext"]:
                raise refuse(
                    f"the run needs the FastText model {recipe.engines['fasttext']}; name it in manifest.yaml"
                )
            log.info("These shards have another FastText model, so words are embedded with the run's own.")
            self._word_vectors = recipe.load_word_vectors(run)
        self.layout = replace(trained, boxes=self.layout.boxes)
