"""The end of `prepare`: the variant's layout, vocabulary, figures and digest, written as its snapshot."""

import hashlib
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from lstmr.manifests.schema import Manifest
from lstmr.pipeline.collector import uncollected
from lstmr.pipeline.execution.catalog import source_hashes
from lstmr.pipeline.execution.inventory import Inventory
from lstmr.pipeline.execution.planner import Node
from lstmr.pipeline.features.vocabulary import UNK, Vocabulary, target
from lstmr.pipeline.files import hash_bytes, hash_value
from lstmr.pipeline.records import TRAINING, CaptionWord, Layout
from lstmr.pipeline.stages import base as stages
from lstmr.pipeline.store.codec import unpack_captions
from lstmr.pipeline.store.shard import Location, read_each
from lstmr.pipeline.store.snapshot import (
    DamagedSnapshotError,
    Head,
    Table,
    read_head,
    snapshot_path,
    write_snapshot,
)

log = logging.getLogger(__name__)
Found = Mapping[str, Sequence[Location]]  # By stage, one location a prepared image.


def existing_head(work: Path, variant: str) -> Head | None:
    try:
        return read_head(work, variant) if snapshot_path(work, variant).exists() else None
    except DamagedSnapshotError:
        return None


@uncollected()
def conclude(inventory: Inventory, manifest: Manifest, variant: str) -> Head:
    catalog, nodes = inventory.catalog, list(inventory.nodes.values())
    rows = inventory.plan.complete()
    found = {
        name: [each for row in rows if (each := column[row])] for name, column in inventory.plan.found.items()
    }
    table = Table(
        [catalog.items[row] for row in rows],
        [catalog.sizes[row] for row in rows],
        {name: [column[row] for row in rows] for name, column in catalog.columns.items()},
    )
    sources = source_hashes(inventory.work, manifest, inventory.engines)
    failed = catalog.failures()
    inside = f"{inventory.work}/"
    state = hash_value(
        [
            [(item.id, item.splits, item.path and item.path.removeprefix(inside)) for item in table.items],
            [hash_bytes("".join(each.digest for each in column).encode()) for column in found.values()],
            [hash_bytes("".join(map(str, column)).encode()) for column in table.columns.values()],
            nodes,
            sources,
            failed,
        ]
    )
    if (head := existing_head(inventory.work, variant)) and head.state == state:
        return head
    layout = _layout(found)
    vocabulary, summary = _count(table, found)
    head = Head(
        state=state,
        digest=variant_digest(nodes, table, found),
        nodes=nodes,
        layout=layout,
        engines=inventory.engines.model_dump(),
        word_vectors=inventory.word_vectors,
        failed=failed,
        summary=summary,
        vocabulary=vocabulary.words,
        sources=sources,
    )
    write_snapshot(inventory.work, variant, head, table)
    if rows and (absent := layout.absent()):
        log.info(f"Absent, and left out of the model: {', '.join(absent)}.")
    return head


def variant_digest(nodes: Sequence[Node], table: Table, found: Found) -> str:
    """Of inputs, recipes and discrete outputs. Floats stay out: their last bits vary with the threads."""
    digest = hashlib.sha256(hash_value([node.recipe for node in nodes]).encode())
    columns = [column for name, column in sorted(table.columns.items()) if name != stages.WORD_VECTORS]
    texts = [record["text"].tobytes() for record in read_each(found["tokens"])]
    for row in sorted(range(len(table.items)), key=lambda row: str(table.items[row].id)):
        item = table.items[row]
        outputs = (texts[row], found["phoc"][row].digest, found["captions"][row].digest)
        digest.update(ascii((item.id, item.splits, [column[row] for column in columns], outputs)).encode())
    return digest.hexdigest()[:32]


def _layout(found: Found) -> Layout:
    def width(stage: str) -> int:
        return max(
            (shard.width("features") for shard in {each.shard for each in found.get(stage, [])}), default=0
        )

    boxes = any(not np.isnan(each["quad"]).all() for each in read_each(found["tokens"]))
    return Layout(width("objects"), width("ocr_appearance") if boxes else 0, width("fasttext"), boxes)


def _count(table: Table, found: Found) -> tuple[Vocabulary, dict[str, Any]]:
    everywhere: Counter[CaptionWord] = Counter()
    training: Counter[CaptionWord] = Counter()
    for item, record in zip(table.items, read_each(found["captions"]), strict=True):
        words = chain.from_iterable(unpack_captions(record))
        (training if item.is_in(TRAINING) else everywhere).update(words)
    everywhere.update(training)
    vocabulary = Vocabulary.build([word] * count for word, count in training.items())
    kinds: Counter[str] = Counter()
    for word, count in everywhere.items():
        label = target(word, vocabulary)
        kinds["copied"] += count * bool(label.slots)
        kinds["unk"] += count * (label.word_id == UNK)
        kinds["ocrunk"] += count * label.ocr_unknown
    tokens = [each.shard.length("quad", each.position) for each in found["tokens"]]
    return vocabulary, {
        "tokens_per_image": sum(tokens) / max(1, len(tokens)),
        "images_without_text": tokens.count(0),
        "vocabulary": len(vocabulary),
        **{name: kinds[name] / max(1, everywhere.total()) for name in ("copied", "unk", "ocrunk")},
    }
