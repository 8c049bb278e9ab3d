"""Which split a cell, a folder or a file's name stands for."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_KEYWORDS = SPLIT_NAMES | {"eval": "test", "evaluation": "test"}  # As in Hugging Face's imagefolder.
_FILLER_WORDS = """of set split data image images img imgs photos captions annotations
tar tgz gz xz bz zip parquet pq csv tsv json jsonl xlsx txt"""
_FILLERS = {"", *_FILLER_WORDS.split()}


@lru_cache(maxsize=4096)
def _split_and_rest(name: str) -> tuple[str, tuple[str, ...]]:
    words = re.split(r"[-._ 0-9]+", name.lower().replace("test-dev", "test"))  # COCO's test-dev
    splits = {_KEYWORDS[word] for word in words if word in _KEYWORDS}
    rest = tuple(word for word in words if word not in _KEYWORDS and word not in _FILLERS)
    return splits.pop() if len(splits) == 1 else "", rest  # train_val_images serves both.


def split_mentioned(name: str) -> str:
    """The split among a name's words, as in `COCO_val2014_42.jpg`, but also in `test drive`."""
    return _split_and_rest(name)[0]


def split_named(name: str) -> str:
    """The split of a name that says nothing else, such as `val2017`, `test_images` or `train-00001.tar`."""
    split, rest = _split_and_rest(name)
    return "" if rest else split


def splits_of_names(names: Iterable[str]) -> dict[str, str]:
    """For names that the user lists side by side. `my_train` is a split only beside `my_test` or the like."""
    names = list(names)
    return {name: split_named(name) for name in names} | _in_sets(names)


def splits_of_folders(paths: Iterable[str]) -> dict[str, str]:
    """By folder, if these relative paths are laid out by split. The outermost such folder decides.

    Either several folders differ only in their split, or every folder names one. So neither
    `test drive` nor `test` is a split among albums.
    """
    folders = {folder: folder.split("/") for folder in {folder_of(path) for path in paths} - {""}}
    for depth in range(max(map(len, folders.values()), default=0)):
        names = {folder: parts[depth] for folder, parts in folders.items() if len(parts) > depth}
        found = _in_sets(distinct := set(names.values()))
        is_whole = len(names) == len(folders) and all(map(split_mentioned, distinct))
        if any(map(split_named, found)) or (is_whole and any(map(split_named, distinct))):
            found = {name: split for name in distinct if (split := split_mentioned(name))}
        if found:
            return {folder: found[name] for folder, name in names.items() if name in found}
    return {}


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def _in_sets(names: Iterable[str]) -> dict[str, str]:
    """The names that differ from another only in their split and their numbers."""
    alike: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for name in names:
        split, rest = _split_and_rest(name)
        if split:
            alike[rest][name] = split
    return {name: each[name] for each in alike.values() if len(set(each.values())) > 1 for name in each}
