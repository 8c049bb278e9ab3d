"""Finding the images that a caption file names."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path

from lstmr.manifests.errors import counted
from lstmr.manifests.schema import ALL_SPLITS
from lstmr.pipeline.readers.folders import Folders, Listed, NoFolderError
from lstmr.pipeline.readers.names import find_names, loose_name
from lstmr.pipeline.readers.sources import files, stores
from lstmr.pipeline.readers.splits import folder_of, split_mentioned, split_named
from lstmr.pipeline.records import Item

log = logging.getLogger(__name__)
_ABSOLUTE = re.compile(r"/|[a-zA-Z]:/|~/")


class Locator:
    def __init__(self, folders: Folders, roots: Mapping[str, list[str]]) -> None:
        self._folders, self._roots = folders, roots

    def locate(self, items: list[Item], source: str, default_split: str = "train") -> list[Item]:
        """Give each item the path where its file is, or should have been. Its folder may give it a split."""
        found = {
            split: self._find({_name(item) for item in items if item.split == split}, split, source)
            for split in dict.fromkeys(item.split for item in items)
        }
        located = []
        for item in items:
            image = found[item.split].get(_name(item))
            split = item.split or (image and image.split) or default_split
            located.append(
                item._replace(split=split, path=image and image.path, offset=image and image.offset)
            )
        return located

    def _tiers(self, split: str, source: str) -> list[list[str]]:
        """The folders to search, in turn."""
        tiers = [self._roots.get(split or "train", []), self._roots.get(ALL_SPLITS, [])]
        if not split:  # Then its image may be in any split's folders.
            tiers += [roots for name, roots in self._roots.items() if name not in ("train", ALL_SPLITS)]
        if stores.file_name(source).lower().partition(".")[0] == "metadata":
            tiers.insert(0, [folder_of(source)])  # Hugging Face names files relative to this one.
        elif stores.is_folder(source) or (files.is_archive(source) and self._folders.images([source], True)):
            tiers.insert(0, [source])
        return list(filter(None, tiers))

    def _listings(self, tiers: list[list[str]]) -> Iterator[dict[str, Listed]]:
        for roots, packed in product(tiers, (False, True)):
            try:
                images = self._folders.images(roots, packed)
            except (NoFolderError, PermissionError):
                # A web server need not list its files. Each is then asked for by its name.
                if not all(stores.is_web(root) and not files.is_archive(root) for root in roots):
                    raise
                continue
            owner = next((name for name, own in self._roots.items() if own is roots), ALL_SPLITS)
            if owner != ALL_SPLITS:  # The user's word counts, whatever such a folder is called.
                images = {name: each._replace(split=each.split or owner) for name, each in images.items()}
            yield images

    def _find(self, names: set[str], split: str, source: str) -> dict[str, Listed]:
        tiers = self._tiers(split, source)
        if not tiers:
            if url := min(filter(stores.is_url, names), default=None):
                log.warning(f"{source} has URLs such as {url}, which are not fetched. Give --images.")
            return {}
        found = {
            name: Listed(name, name, "") for name in names if Path(name).is_absolute() and Path(name).exists()
        }
        elsewhere: dict[str, str] = {}
        for images in self._listings(tiers):
            splits = {each.path: each.split for each in images.values()}
            found = {
                name: each._replace(split=each.split or splits.get(name, "")) for name, each in found.items()
            }
            found |= _match(names - found.keys(), images, split, source)
            if len(found) == len(names):
                return found
            taken = {each.path for each in found.values()}
            elsewhere |= {
                loose_name(name): each.path for name, each in images.items() if each.path not in taken
            }
        missing = sorted(names - found.keys())
        if near := [name for name in missing if loose_name(name) in elsewhere]:
            other = elsewhere[loose_name(near[0])]
            log.warning(
                f"{source}: for {counted(len(near), 'image')}, only another folder has a file of that name, "
                f'which is not taken. If "{near[0]}" is {other}, name it so'
                + (f", or add --images {split}={folder_of(other)}" if split and "/" not in near[0] else ".")
            )
        home = min(
            tiers[0], key=lambda root: split_mentioned(stores.file_name(root)) != split_mentioned(split)
        )
        for name in missing:
            path = _expected(home, name)
            is_taken = path == elsewhere.get(loose_name(name))  # By another split.
            found[name] = Listed(name, _expected(home, f"{split}/{name}") if is_taken else path, "")
        return found


def without_shared_files(items: list[Item]) -> list[Item]:
    """If `train/1.jpg` and `val/1.jpg` both found `photos/1.jpg`, it cannot be told whose it is."""
    claims = defaultdict(set)
    for item in items:
        if item.path and item.file and (split := split_named(folder_of(item.file))):
            claims[item.path].add(split)
    return [
        item._replace(path=_expected(folder_of(str(item.path)), _name(item)), offset=None)
        if len(claims.get(item.path or "", ())) > 1 and not str(item.path).endswith(f"/{item.file}")
        else item
        for item in items
    ]


def _match(names: set[str], images: dict[str, Listed], split: str, source: str) -> dict[str, Listed]:
    """An image is not taken from another split's folder, unless its name or the caption file's says so."""
    own, by_hint = split_mentioned(split), defaultdict(set)
    for name in names:  # Karpathy trains on val2014/COCO_val2014_1.jpg.
        by_hint[next(filter(None, map(split_mentioned, reversed(name.split("/")))), "")].add(name)
    found: dict[str, Listed] = {}
    for hint, wanted in by_hint.items():
        splits = {"", own, hint, split_mentioned(stores.file_name(source))}
        allowed = {
            name: each
            for name, each in images.items()
            if not own or split_mentioned(each.split) in splits or ("/" in name and name in wanted)
        }
        found |= _match_folders(wanted, allowed, hint, source)
    return found


def _match_folders(names: set[str], images: dict[str, Listed], split: str, source: str) -> dict[str, Listed]:
    """A name that has a folder finds an image in a folder of that name, or nothing."""
    found = {name: images[match] for name, match in find_names(names, images, source).items()}
    for shorten in (_from_above, _from_another_machine, _without_folder):
        if len(found) == len(names):
            break
        taken = {each.path for each in found.values()}
        free = {name: each for name, each in images.items() if each.path not in taken}
        if shorten is _without_folder:
            free = {
                name: each
                for name, each in free.items()
                if "/" not in name or split_named(folder_of(name)) == split != ""
            }
        else:
            free = {each.path.replace(os.sep, "/"): each for each in free.values()}
        short = defaultdict(list)
        for name in names - found.keys():
            if "/" in name and (key := shorten(name)):
                short[key].append(name)
        pairs = find_names((key for key, same in short.items() if len(same) == 1), free, source)
        found |= {short[key][0]: free[match] for key, match in pairs.items()}
    return found


def _from_above(name: str) -> str:
    """As `caption` writes them: photos/2024/1.jpg for 2024/1.jpg in the folder photos."""
    return re.sub(r"^(\.\./)+", "", name)


def _from_another_machine(name: str) -> str | None:
    return "/".join(name.split("/")[-2:]) if _ABSOLUTE.match(name) or stores.is_url(name) else None


def _without_folder(name: str) -> str | None:
    """Downloads have none. TextCaps names train/1.jpg what it unpacks as train_images/1.jpg."""
    return stores.file_name(name) if stores.is_url(name) or split_named(folder_of(name)) else None


def _name(item: Item) -> str:
    return item.file or str(item.id)


def _expected(root: str, name: str) -> str:
    return f"{root}/{name}" if files.is_archive(root) else stores.join(root, name)
