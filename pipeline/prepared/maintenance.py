"""`status`, `verify` and `gc`."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from lstmr.manifests.errors import InputError, counted
from lstmr.pipeline.engines.conversion import remove_damaged_conversions
from lstmr.pipeline.execution.inventory import Inventory
from lstmr.pipeline.execution.planner import Plan, is_outdated, stored_plan
from lstmr.pipeline.execution.summary import variant_digest
from lstmr.pipeline.files import TEMPORARY
from lstmr.pipeline.store.folders import Store
from lstmr.pipeline.store.local_model import MODEL_FOLDER, current_model, find_model
from lstmr.pipeline.store.recipe import RECIPE, Recipe
from lstmr.pipeline.store.requests import read_requests
from lstmr.pipeline.store.snapshot import (
    Columns,
    DamagedSnapshotError,
    Node,
    existing_head,
    read_snapshot,
    snapshot_path,
    variant_names,
)
from lstmr.pipeline.work import locked, read_manifest


def _run_folders(work: Path) -> list[Path]:
    return sorted(path.parent for path in (work / "runs").rglob(RECIPE))


def status(work: Path) -> dict[str, Any]:
    work = work.resolve()
    manifest = read_manifest(work)
    variants: dict[str, Any] = {}
    for name in manifest.variants:
        head = existing_head(work, name)
        entry = variants[name] = {"images": None, "missing": None, "failed": [], "problem": None}
        try:
            inventory = Inventory.of(work, manifest, name)
        except InputError as error:  # One variant's missing engine must not hide the others.
            entry["problem"] = str(error)
            continue
        # What failed last time and is still lacking counts as missing too, as it will be tried again.
        lacking = {str(inventory.catalog.items[row].id) for row in inventory.lacking()}
        earlier = [each for each in (head.failed if head else []) if str(each["image_id"]) in lacking]
        catalog, missing = inventory.catalog, inventory.missing()
        for node in read_requests(work, name):
            found = stored_plan(inventory.store, [node], catalog.columns, parts=True).found[node.name]
            rows = {row for row, item in enumerate(catalog.items) if item.path} - catalog.failed.keys()
            missing[node.name] = sum(is_outdated(node) or not found[row] for row in rows)
        entry |= {"images": len(catalog.items), "missing": missing, "failed": catalog.failures() + earlier}
    runs = [str(folder.relative_to(work / "runs")) for folder in _run_folders(work)]
    size = sum(path.stat().st_size for path in (work / "store").glob("*/[!.]*") if path.exists())
    return {"variants": variants, "runs": runs, "bytes": size}


def verify(work: Path, variant: str) -> dict[str, Any]:
    """Hash every shard of a variant again, and check that each image has all its records."""
    work = work.resolve()
    manifest = read_manifest(work)
    if variant in manifest.variants and not snapshot_path(work, variant).exists():
        return {"ok": False, "digest": None, "problems": ["`prepare` has not finished yet"], "failed": []}
    try:
        head, table = read_snapshot(work, variant)
    except DamagedSnapshotError as error:
        return {"ok": False, "digest": None, "problems": [str(error)], "failed": []}
    store = Store(work, distrust=True)
    stored = stored_plan(store, head.nodes, table.columns)
    lost = {
        node.folder: [table.items[row].id for row in stored.missing(node.name) if stored.keys[node.name][row]]
        for node in head.nodes
    }
    for node in read_requests(work, variant):  # Only damage counts: what is missing is made when needed.
        store.index(node.folder)
    problems = []
    if head.word_vectors and not head.engines["fasttext"] and not find_model(store, head.word_vectors):
        problems.append(f"the FastText model in {store.root / MODEL_FOLDER} is missing or another")
    problems += [f"{path} is truncated or altered" for path in sorted(store.damaged)]
    problems += [
        f"{store.root / folder} lacks the records of {counted(len(ids), 'image')} (the first is {ids[0]})"
        for folder, ids in lost.items()
        if ids
    ]
    digest = None
    if not problems:
        found = {name: list(filter(None, column)) for name, column in stored.found.items()}
        digest = variant_digest(head.nodes, table, found)
        if digest != head.digest:
            problems.append("the records differ from those that the last finished `prepare` made")
    for path in remove_damaged_conversions():
        problems.append(f"the converted model {path} was damaged; it is removed, and made again when needed")
    return {"ok": not problems, "digest": digest, "problems": problems, "failed": head.failed}


def gc(work: Path, dry_run: bool = False) -> dict[str, Any]:
    """Remove the files that no variant or run uses. When in doubt, a stage's folder is kept whole."""
    work = work.resolve()
    read_manifest(work)
    with nullcontext() if dry_run else locked(work):
        manifest, store = read_manifest(work), Store(work)
        recipes = [Recipe.load(folder) for folder in _run_folders(work)]
        wanted = {*manifest.variants, *(recipe.variant for recipe in recipes)}
        used = {store.root / shard for recipe in recipes for shard in recipe.shards}
        whole, models = {MODEL_FOLDER}, {current_model(store)[0]}
        plans: list[tuple[Sequence[Node], Plan]] = []
        for name in wanted:
            tables: list[Columns] = []
            if snapshot_path(work, name).exists():
                head, table = read_snapshot(work, name)
                plans.append((head.nodes, stored_plan(store, head.nodes, table.columns)))
                tables.append(table.columns)
                models.add(find_model(store, head.word_vectors or ""))
            if name in manifest.variants:  # Also the work of a `prepare` that has not finished.
                inventory = Inventory.of(work, manifest, name)
                plans.append((list(inventory.nodes.values()), inventory.plan))
                tables.append(inventory.catalog.columns)
            asked = read_requests(work, name)
            plans += [(asked, stored_plan(store, asked, columns, parts=True)) for columns in tables]
        for stages, each in plans:
            used |= {location.shard.path for column in each.found.values() for location in column if location}
            # Records of images that are out of reach just now, or that wait for an input, cannot be told.
            whole |= {node.folder for node in stages if not all(each.keys[node.name])}
        used |= {path.parent / RECIPE for path in used}
        unused = [
            path
            for pattern in ("*/shard-*.h5", "*/part-*.h5", f"*/{RECIPE}")
            for path in store.root.glob(pattern)
            if path not in used and path.parent.name not in whole
        ]
        unused += set(store.root.glob(f"{MODEL_FOLDER}/model-*.bin")) - models
        unused += store.root.glob(f"*/.*{TEMPORARY}")
        unused += [snapshot_path(work, name) for name in variant_names(work) if name not in wanted]
        unused += [path for path in work.glob("requests/*/*.json") if path.parent.name not in wanted]
        size = sum(path.stat().st_size for path in unused if path.exists())
        for path in [] if dry_run else unused:
            path.unlink()
            if not any(path.parent.iterdir()):
                path.parent.rmdir()
    return {"removed": sorted(str(path.relative_to(work)) for path in unused), "bytes": size}
