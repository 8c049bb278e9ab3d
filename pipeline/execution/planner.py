"""Says which records are missing. Pure: `prepare`, `--dry-run`, `status` and the readers all use it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lstmr.pipeline.store.shard import Location

# What comes from outside the store: by name, one digest an image, or None while it is unknown.
Columns = Mapping[str, Sequence[str | None]]


class Node(NamedTuple):
    """A stage, as the store knows it."""

    name: str
    folder: str
    inputs: Sequence[str]  # Names of columns and of earlier nodes.
    recipe: dict[str, Any]


@dataclass
class Plan:
    """By node, one value an image."""

    keys: dict[str, list[str | None]] = field(default_factory=dict)  # None while an input is missing.
    found: dict[str, list[Location | None]] = field(default_factory=dict)

    def missing(self, node: str) -> list[int]:
        return [row for row, location in enumerate(self.found[node]) if location is None]

    def ready(self, node: str) -> list[int]:
        """The missing rows that can be computed now; one for each key, as two ids may share a picture."""
        keys = self.keys[node]
        return sorted({keys[row]: row for row in reversed(self.missing(node)) if keys[row]}.values())

    def complete(self) -> list[int]:
        return [row for row, found in enumerate(zip(*self.found.values(), strict=True)) if all(found)]


def plan(nodes: Sequence[Node], columns: Columns, indexes: Mapping[str, Mapping[Any, Location]]) -> Plan:
    """A record's key is the digests of its inputs, so whatever changes redoes just what follows from it."""
    digests: dict[str, Sequence[Any]] = dict(columns)
    result = Plan()
    for node in nodes:
        inputs = zip(*(digests[name] for name in node.inputs), strict=True)
        keys = result.keys[node.name] = [":".join(row) if all(row) else None for row in inputs]
        found = result.found[node.name] = list(map(indexes[node.name].get, keys))
        digests[node.name] = [location.digest if location else None for location in found]
    return result
