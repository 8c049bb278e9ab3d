"""WORK/requests/VARIANT/: one file for each on-demand stage that has been asked of a variant.

They are kept out of the snapshot, so that asking changes neither it nor its digest.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from lstmr.manifests.errors import InputError, check_format
from lstmr.pipeline.files import hash_value, write_json
from lstmr.pipeline.store.shard import FORMAT
from lstmr.pipeline.store.snapshot import Node


@dataclass
class Request:
    node: Node
    options: dict[str, Any]
    failed: list[dict[str, Any]] = field(default_factory=list)

    @property
    def label(self) -> str:
        return label(self.node.name, self.options)

    def path(self, work: Path, variant: str) -> Path:
        return work / "requests" / variant / f"{self.node.name}-{hash_value(self.options)[:12]}.json"

    def save(self, work: Path, variant: str) -> None:
        path, fields = self.path(work, variant), {"format": FORMAT, **asdict(self)}
        if not path.exists() or path.read_text("utf-8", "replace") != json.dumps(fields) + "\n":
            write_json(path, fields)


def label(name: str, options: Mapping[str, Any]) -> str:
    """How a stage with options is named to the user, such as visual_tokens:MODEL."""
    return ":".join([name, *(str(options[key]) for key in sorted(options))])


def read_requests(work: Path, variant: str) -> list[Request]:
    requests = []
    for path in sorted((work / "requests" / variant).glob("*.json")):
        try:
            fields = json.loads(path.read_bytes())
            check_format(fields.pop("format"), FORMAT, path)
            requests.append(Request(**fields | {"node": Node(*fields["node"])}))
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged. Delete it; the next training writes it again.") from None
    return requests
