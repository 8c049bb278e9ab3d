"""Which split a cell, a folder or a file's name stands for."""

import re
from functools import lru_cache

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_KEYWORDS = SPLIT_NAMES | {"eval": "test", "evaluation": "test"}


@lru_cache(maxsize=4096)
def split_named(name: str) -> str:
    """The split in a name like `val2017` or `my_test-1`, by the keywords and separators of Hugging Face."""
    splits = {_KEYWORDS[word] for word in re.split(r"[-._ 0-9]+", name.lower()) if word in _KEYWORDS}
    if splits == {"test", "val"} and "dev" in name.lower():  # COCO's test-dev
        return "test"
    return splits.pop() if len(splits) == 1 else ""  # train_val_images serves both.


def folder_split(path: str) -> str:
    """That of the outermost folder which names one. An absolute path may start anywhere, as in /home/dev."""
    folders = path.split("/")[:-1]
    if path.startswith(("/", "..")) or ":/" in path:
        folders = folders[-1:]
    return next(filter(None, map(split_named, folders)), "")
