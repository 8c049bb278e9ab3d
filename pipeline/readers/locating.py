"""Finding the images that a caption file names."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path

from lstmr.manifests.errors import counted
from lstmr.manifests.schema import ALL_SPLITS
from lstmr.pipeline.readers.folders import Folders, Listed, NoFolderError
from lstmr.pipeline.readers.names import loose_name, match_names
from lstmr.pipeline.readers.sources import files, stores
from lstmr.pipeline.readers.splits import folder_split, split_named
from lstmr.pipeline.records import Item

log = logging.getLogger(__name__)


class Locator:
    def __init__(self, folders: Folders, roots: Mapping[str, list[str]]) -> None:
        self._folders, self._roots = folders, roots

    def locate(self, items: list[Item], source: str) -> list[Item]:
        """Give each item the path where its file is, or should have been. Its folder may give it a split."""
        found = {
            split: self._find({_name(item) for item in items if item.split == split}, split, source)
            for split in dict.fromkeys(item.split for item in items)
        }
        located = []
        for item in items:
            image = found[item.split].get(_name(item))
            split = item.split or (image and image.split) or "train"
            located.append(
                item._replace(split=split, path=image and image.path, offset=image and image.offset)
            )
        return located

    def without_shared_files(self, items: list[Item]) -> list[Item]:
        """If `train/1.jpg` and `val/1.jpg` both found `photos/1.jpg`, it cannot be told whose it is."""
        claims = defaultdict(set)
        for item in items:
            if item.path and item.file and (split := folder_split(item.file)):
                claims[item.path].add(split)
        return [
            item._replace(path=_expected(str(item.path).rpartition("/")[0], _name(item)), offset=None)
            if len(claims.get(item.path or "", ())) > 1 and not str(item.path).endswith(f"/{item.file}")
            else item
            for item in items
        ]

    def _tiers(self, split: str, source: str) -> list[list[str]]:
        tiers = [self._roots.get(split or "train", []), self._roots.get(ALL_SPLITS, [])]
        if not split:  # Then its image may be in any split's folders.
            tiers += [roots for name, roots in self._roots.items() if name not in ("train", ALL_SPLITS)]
        if stores.file_name(source).lower().partition(".")[0] == "metadata":
            tiers.insert(0, [source.rpartition("/")[0]])  # Hugging Face names files relative to this one.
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
                images = {
                    name: each._replace(split=folder_split(name) or owner) for name, each in images.items()
                }
            yield images

    def _find(self, names: set[str], split: str, source: str) -> dict[str, Listed]:
        tiers = self._tiers(split, source)
        if not tiers:
            if url := min(filter(stores.is_url, names), default=None):
                log.warning(f"{source} has URLs such as {url}, which are not fetched. Give --images.")
            return {}
        found, foreign = self._match(names, split, source, tiers)
        if foreign:
            other = foreign[min(foreign)]
            log.warning(
                f"{source}: for {counted(len(foreign), f'{split} image')}, only another split's folder has "
                f"a file of that name, such as {other}. It is not taken. "
                f"If it is meant, add --images {split}={other.rpartition('/')[0]}"
            )
        home = min(tiers[0], key=lambda root: split_named(stores.file_name(root)) != split_named(split))
        for name in names - found.keys():
            path = _expected(home, name)
            found[name] = Listed(
                name, _expected(home, f"{split}/{name}") if path == foreign.get(name) else path, ""
            )
        for name in names:
            if name[0] == "/" and Path(name).exists():
                found[name] = Listed(name, name, found[name].split)
        return found

    def _match(
        self, names: set[str], split: str, source: str, tiers: list[list[str]]
    ) -> tuple[dict[str, Listed], dict[str, str]]:
        """The images that are found; and for the others, a file of that name in another split's folder."""
        own, wanted = split_named(split), defaultdict(set)
        for name in names:
            # A name may point to another split's folder: Karpathy trains on val2014/COCO_val2014_1.jpg.
            wanted[folder_split(name) or split_named(name.rpartition("/")[2])].add(name)
        found: dict[str, Listed] = {}
        foreign: dict[str, str] = {}
        for images in self._listings(tiers):
            for named, missing in wanted.items():
                splits = {"", own, named, split_named(stores.file_name(source))}
                allowed = {
                    name: each
                    for name, each in images.items()
                    if not own or split_named(each.split) in splits or ("/" in name and name in missing)
                }
                pairs = _match_paths(missing, allowed, tiers)
                taken = set(pairs.values())
                pairs |= match_names(missing - pairs.keys(), allowed.keys() - taken, source)
                found.update((name, allowed[match]) for name, match in pairs.items())
                missing -= pairs.keys()
                if missing:
                    foreign |= {
                        loose_name(name): images[name].path for name in images.keys() - allowed.keys()
                    }
            if len(found) == len(names):
                break
        return found, {
            name: foreign[key] for name in names - found.keys() if (key := loose_name(name)) in foreign
        }


def _match_paths(names: set[str], images: dict[str, Listed], tiers: list[list[str]]) -> dict[str, str]:
    """Names that start above the folder of images, as `caption` writes them: photos/2024/trip/1.jpg."""
    if not (paths := [name for name in names if "/" in name and name not in images]):
        return {}
    roots = (root for roots in tiers for root in roots if not stores.is_url(root))
    starts = ["", *(f"{parent}/".replace("//", "/") for root in roots for parent in Path(root).parents)]
    by_path = {each.path: name for name, each in images.items() if name not in names}
    places = ((name, start + re.sub(r"^(\.\./)+", "", name)) for name in paths for start in reversed(starts))
    return {name: by_path[path] for name, path in places if path in by_path}


def _name(item: Item) -> str:
    return item.file or str(item.id)


def _expected(root: str, name: str) -> str:
    return f"{root}/{name}" if files.is_archive(root) else stores.join(root, name)
