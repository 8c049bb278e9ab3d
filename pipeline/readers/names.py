"""Matching the names that different files give one image: 42, "042", "train/042.JPG"."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import takewhile

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.splits import folder_split

IMAGE_SUFFIXES = {
    *("jpg", "jpeg", "jpe", "jfif", "jp2", "png", "webp", "avif", "heic", "heif", "hif"),
    *("tif", "tiff", "bmp", "gif", "pgm", "ppm"),
}


def without_image_suffix(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return stem if stem and suffix.lower() in IMAGE_SUFFIXES else name


def is_image(name: str) -> bool:
    return without_image_suffix(name) != name


def shared_folders(paths: Collection[str]) -> str:
    """The folders that all these paths start with, as "a/b/"."""
    first, last = min(paths).split("/")[:-1], max(paths).split("/")[:-1]
    return "".join(
        f"{a}/" for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))
    )


def ids_of_files(files: Iterable[str]) -> dict[str, str]:
    """A file's id is its name without the suffix, unless that is all that tells it from another."""
    ids = {file: without_image_suffix(file) for file in files}
    if len(set(ids.values())) < len(ids):
        for same in _grouped(ids, without_image_suffix).values():
            if len(same) > 1:
                ids.update(zip(same, same, strict=True))
    return ids


def _stem(name: str) -> str:
    return without_image_suffix(unicodedata.normalize("NFC", name))  # macOS stores é as two characters.


def _last_folder_and_stem(name: str) -> str:
    return _stem("/".join(name.split("/")[-2:]))


def _base(name: str) -> str:
    return _stem(name.rpartition("/")[2])


def loose_name(name: str) -> str:
    """What is left of a name without its folder, suffix, letter case and leading zeros."""
    base = _base(name).casefold()
    if base.startswith("coco_"):  # COCO_val2014_000000000042
        base = base.rpartition("_")[2]
    number = base.removesuffix(".0")  # As pandas writes it.
    return number.lstrip("0") if number.isdigit() else base


def _grouped(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return groups


def _ends_alike(name: str, other: str) -> bool:
    """As `train/1.jpg` and `test_data/train/1.jpg` do."""
    return _last_folder_and_stem(name) == _last_folder_and_stem(other)


def match_names(wanted: Iterable[str], offered: Iterable[str], place: object) -> dict[str, str]:
    """Pair names one to one: equal ones first, and what is left by ever looser spellings."""
    seeking, free = set(wanted), set(offered)
    pairs = {name: name for name in seeking & free}
    if len(pairs) == len(seeking):
        return pairs
    folders = {name.rpartition("/")[0] for name in free} - {""}
    for key in (_stem, _last_folder_and_stem, _base, loose_name):
        seeking.difference_update(pairs)
        if not seeking:
            break
        free.difference_update(pairs.values())
        candidates = _grouped(free, key)
        for spelling, (name, *rivals) in _grouped(seeking, key).items():
            found = candidates.get(spelling)
            if not found or rivals:
                continue
            if (folder := name.rpartition("/")[0]) in folders:  # Then b/1.jpg cannot stand in for a/1.jpg.
                found = [other for other in found if other.rpartition("/")[0] == folder]
            if split := folder_split(name):  # Nor val/1.jpg for train/1.jpg, even if there is no train.
                found = [
                    other for other in found if folder_split(other) in ("", split) or _ends_alike(name, other)
                ]
            if len(found) > 1:
                first, second, *_ = sorted(found)
                raise InputError(
                    f'{place}: "{name}" could mean "{first}" or "{second}". Name the image by its whole path.'
                )
            if found:
                pairs[name] = found[0]
    return pairs
