"""All images of a manifest: their captions, their files and their splits."""

import logging
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from lstmr.manifests.errors import InputError, counted
from lstmr.manifests.schema import ALL_SPLITS, Manifest
from lstmr.pipeline.memo import Memo, stamp
from lstmr.pipeline.readers.captions import read_captions
from lstmr.pipeline.readers.folders import folder_items, images_in, walk
from lstmr.pipeline.readers.names import match_names
from lstmr.pipeline.readers.rotations import read_rotations
from lstmr.pipeline.records import TRAINING, Item

log = logging.getLogger(__name__)

Parser = Callable[[Path, str, str | None, str | None], list[Item]]


def read_dataset(manifest: Manifest, work: Path, parse: Parser = read_captions) -> list[Item]:
    """The images of every split, each once. `parse` may be a cached `read_captions`."""
    folders = _Folders(manifest, work)
    items = []
    for split, names in manifest.captions.files.items():
        for name in names:
            path = _absolute(work, name)
            if not path.exists():
                raise InputError(f"{path} does not exist. Correct the path.")
            items += folders.locate(
                parse(path, split, manifest.captions.field, manifest.captions.image_field), path
            )
    captioned = {item.split for item in items}
    for split in manifest.images.folders:
        if split not in captioned and not (split == ALL_SPLITS and captioned):
            items += folders.items(split)
    if not items:
        raise InputError("The manifest names no images. Give caption files, image folders or both.")
    items = _each_once(items)
    for name in manifest.images.rotations:
        rotations = _rotations(work, _absolute(work, name))
        for index, item in enumerate(items):
            if degrees := rotations.get(str(item.id).rpartition("/")[2]):
                items[index] = item._replace(rotation=degrees)
    return items


def _rotations(work: Path, path: Path) -> dict[str, int]:
    memo = Memo(work, "rotations")  # Open Images' files have millions of rows.
    rotations = memo.recall(str(path), stamp(path), lambda: read_rotations(path))
    memo.save()
    return rotations


def _absolute(work: Path, name: str) -> Path:
    # A link keeps its name: in Hugging Face's cache, metadata.jsonl leads to a file without a suffix.
    return (work / Path(name).expanduser()).absolute()


class _Folders:
    def __init__(self, manifest: Manifest, work: Path) -> None:
        self.work = str(work)
        self.by_split = {
            split: list(dict.fromkeys(str(_absolute(work, name).resolve()) for name in names))
            for split, names in manifest.images.folders.items()
        }
        self.listings: dict[str, list[str]] = {}

    def listing(self, folder: str) -> list[str]:
        if folder not in self.listings:
            self.listings[folder] = walk(folder, skip=self.work)
        return self.listings[folder]

    def images(self, folders: list[str]) -> dict[str, str]:
        """Paths by relative name. A name that two folders hold starts where their paths part."""
        found = [pair for folder in folders for pair in images_in(folder, self.listing(folder))]
        if len(paths := dict(found)) == len(found):
            return paths
        counts, common = Counter(name for name, _ in found), os.path.commonpath(folders).rstrip("/")
        return {name if counts[name] == 1 else path[len(common) + 1 :]: path for name, path in found}

    def locate(self, items: list[Item], source: Path) -> list[Item]:
        """Give each item the path where its file is, or should have been."""
        paths: dict[str, dict[str, str]] = {}
        for split in dict.fromkeys(item.split for item in items):
            tiers = [self.by_split.get(split, []), self.by_split.get(ALL_SPLITS, [])]
            if source.stem.lower() == "metadata":  # Hugging Face names files relative to this one.
                tiers.insert(0, [str(source.parent)])
            elif source.is_dir():
                tiers.insert(0, [str(source)])
            missing = {item.file or str(item.id) for item in items if item.split == split}
            found = paths.setdefault(split, {})
            for folders in filter(None, tiers):
                if missing:
                    images = self.images(folders)
                    pairs = match_names(missing, images, source)
                    found.update((name, images[match]) for name, match in pairs.items())
                    missing -= found.keys()
            if home := next((folders[0] for folders in tiers if folders), None):
                found.update((name, str(Path(home, name))) for name in missing)
                found.update((name, name) for name in found if name[0] == "/" and Path(name).exists())
        return [item._replace(path=paths[item.split].get(item.file or str(item.id))) for item in items]

    def items(self, split: str) -> list[Item]:
        """Every image in a split's folders, with the captions in the .txt beside it."""
        folders = self.by_split[split]
        images = self.images(folders)
        if not images:
            raise InputError(f"There are no images in {', '.join(folders)}.")
        items = folder_items(images, {folder: self.listing(folder) for folder in folders})
        return [item if split == ALL_SPLITS else item._replace(split=split) for item in items]


def _each_once(items: list[Item]) -> list[Item]:
    if len({str(item.id) for item in items}) == len(items):
        return items
    # What is held out must not be trained on, unless nothing would be left to train on.
    held_out = {(str(item.id), item.path) for item in items if not item.is_in(TRAINING)}
    training = {(str(item.id), item.path) for item in items if item.is_in(TRAINING)}
    train_first = bool(training) and training <= held_out
    kept: dict[str, tuple[int, Item]] = {}
    shared: Counter[tuple[str, str]] = Counter()
    renamed = []
    for position, item in sorted(enumerate(items), key=lambda pair: pair[1].is_in(TRAINING) != train_first):
        first_position, first = kept.setdefault(str(item.id), (position, item))
        if first_position == position:
            continue
        if first.path and item.path and first.path != item.path:
            name = f"{item.split}/{item.id}"
            if first.split == item.split or name in kept:
                raise InputError(
                    f"{first.path} and {item.path} both have the id {item.id}. Give each its own."
                )
            kept[name] = position, item._replace(id=name)
            renamed.append(name)
            continue
        more = tuple(caption for caption in item.captions if caption not in first.captions)
        if first.split != item.split:
            shared[first.split, item.split] += 1
            if train_first:
                first = first._replace(also_in=(*first.also_in, item.split))
            more = () if first.captions else more
        kept[str(item.id)] = (
            first_position,
            first._replace(captions=first.captions + more, path=first.path or item.path),
        )
    for (winner, loser), count in shared.items():
        outcome = (
            f"Scores on {loser} will flatter the model" if train_first else f"Each counts as {winner} only"
        )
        log.warning(f"Both {winner} and {loser} list {counted(count, 'image')}. {outcome}.")
    if renamed:
        log.warning(
            "Different images in two splits have the same id, so the split is put before the id of "
            f'{counted(len(renamed), "image")}, as in "{renamed[0]}".'
        )
    return [item for _, item in sorted(kept.values(), key=lambda pair: pair[0])]
