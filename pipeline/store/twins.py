"""Records that another variant has made from the same inputs.

A stage's folder is named after its parents' recipes too, so with other OCR all later stages have other
folders. But a key is the digests of the inputs' content: equal tokens give equal keys, and equal records.
"""

import json
from collections.abc import Iterable
from contextlib import suppress

from lstmr.pipeline.files import hash_value
from lstmr.pipeline.store.folders import RECIPE, Index, Store
from lstmr.pipeline.store.snapshot import Node


def twin_index(store: Store, nodes: Iterable[Node], node: Node) -> Index:
    """Of the folders that differ from the node's in nothing but the OCR that their tokens came from."""
    recipes = {each.folder: each.recipe for each in nodes}
    for path in store.root.glob(f"*/{RECIPE}"):
        with suppress(FileNotFoundError, ValueError):
            recipes.setdefault(path.parent.name, json.loads(path.read_bytes()))

    def lineage(folder: str) -> object:
        if not (recipe := recipes.get(folder)):
            return folder
        parents = [lineage(each) for each in recipe.get("inputs", ()) if not each.startswith("ocr-")]
        return [*map(recipe.get, ("stage", "version", "settings")), parents]

    own = hash_value(lineage(node.folder))
    index: Index = {}
    for folder in sorted(recipes.keys() - {node.folder}, reverse=True):
        if hash_value(lineage(folder)) == own:
            index |= store.index(folder)
    return index
