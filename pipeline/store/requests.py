"""WORK/requests/VARIANT/: one file for each on-demand stage that has been asked of a variant.

They are kept out of the snapshot, so that asking changes neither it nor its digest.
"""

import json
from pathlib import Path

from lstmr.manifests.errors import InputError, check_format
from lstmr.pipeline.files import hash_value, write_json
from lstmr.pipeline.store.shard import FORMAT
from lstmr.pipeline.store.snapshot import Node


def save_request(work: Path, variant: str, node: Node) -> None:
    path = work / "requests" / variant / f"{node.recipe['stage']}-{hash_value(node.name)[:12]}.json"
    write_json(path, {"format": FORMAT, **node._asdict()})


def read_requests(work: Path, variant: str) -> list[Node]:
    nodes = []
    for path in sorted((work / "requests" / variant).glob("*.json")):
        try:
            fields = json.loads(path.read_bytes())
            check_format(fields.pop("format"), FORMAT, path)
            nodes.append(Node(**fields))
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged. Delete it; the next training writes it again.") from None
    return nodes
