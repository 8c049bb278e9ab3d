"""WORK/store/fasttext-model: the FastText models that were trained on this data set, and the current one."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lstmr.manifests.errors import check_format
from lstmr.pipeline.files import write_json
from lstmr.pipeline.records import TRAINING, Item
from lstmr.pipeline.store.folders import Store
from lstmr.pipeline.store.shard import FORMAT
from lstmr.pipeline.store.snapshot import existing_head, read_snapshot, variant_names

MODEL_FOLDER, CURRENT = "fasttext-model", "current.json"
LEAST_SEEN = 2 / 3  # A model is trained anew once it has seen less of the training images than this.


def training_keys(items: Iterable[Item]) -> set[str]:
    """An image counts as new when it gets its first caption."""
    return {f"{item.id}:{bool(item.captions):d}" for item in items if item.is_in(TRAINING)}


def find_model(store: Store, checksum: str) -> Path | None:
    return next(iter(store.intact(MODEL_FOLDER, f"model-{checksum}.bin")), None)


def checksum_of(model: Path) -> str:
    return model.stem.removeprefix("model-")


def current_model(store: Store) -> tuple[Path | None, set[str] | None]:
    """With the training keys that it has seen, if they are known."""
    with suppress(FileNotFoundError, ValueError, KeyError):
        note = json.loads((path := store.root / MODEL_FOLDER / CURRENT).read_bytes())
        check_format(note["format"], FORMAT, path)
        return find_model(store, note["model"]), set(note["images"])
    # Release 0.1 kept one model and no note.
    work = store.root.parent
    prepared = next((name for name in variant_names(work) if existing_head(work, name)), None)
    return find_model(store, "*"), training_keys(read_snapshot(work, prepared)[1].items) if prepared else None


def make_current(store: Store, model: Path, seen: set[str]) -> None:
    note = {"format": FORMAT, "model": checksum_of(model), "images": sorted(seen)}
    write_json(store.root / MODEL_FOLDER / CURRENT, note)
