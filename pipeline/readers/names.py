"""Matching the names that different files give one image: 42, "042", "train/042.JPG"."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import takewhile

from lstmr.manifests.errors import InputError

IMAGE_SUFFIXES = {
    *("jpg", "jpeg", "jpe", "jfif", "jp2", "png", "webp", "avif", "heic", "heif", "hif"),
    *("tif", "tiff", "bmp", "gif", "pgm", "ppm"),
}
PLOT = ".plot.png"  # What `caption --plot` writes, which is no photo.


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


def loose_name(name: str) -> str:
    """What is left of a name without its folder, suffix, letter case and leading zeros."""
    base = _stem(name.rpartition("/")[2]).casefold()
    if base.startswith("coco_"):  # COCO_val2014_000000000042
        base = base.rpartition("_")[2]
    number = base.removesuffix(".0")  # As pandas writes it.
    return number.lstrip("0") if number.isdigit() else base


def _loose_path(name: str) -> str:
    return _stem(name[: name.rfind("/") + 1]).casefold() + loose_name(name)


def _grouped(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return groups


def _endings(path: str) -> Iterator[str]:
    parts = path.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


def match_names(wanted: Iterable[str], offered: Iterable[str], place: object) -> dict[str, str]:
    """Pair names one to one. Either may leave out the other's first folders, but they never differ in one."""
    wanted, offered = set(wanted), set(offered)
    pairs = find_names(wanted, offered, place)
    if len(pairs) < len(wanted):
        shorter = find_names(offered - set(pairs.values()), wanted - pairs.keys())
        pairs |= {name: other for other, name in shorter.items()}
    return pairs


def find_names(wanted: Iterable[str], paths: Iterable[str], place: object = None) -> dict[str, str]:
    """For each name, the one path that ends with it: as it is written, or else in a looser spelling.

    With `place`, a name that fits several paths is an error.
    """
    seeking, free = set(wanted), set(paths)
    pairs = {name: name for name in seeking & free}
    for spelling in (str, _stem, _loose_path):
        if not (seeking := seeking - pairs.keys()):
            break
        free.difference_update(pairs.values())
        whole = _grouped(free, spelling)
        ending_with: dict[str, list[str]] = defaultdict(list)
        for path, same in whole.items():
            for ending in _endings(path):
                ending_with[ending] += same
        # A name with more folders is the more certain, so it chooses first.
        groups = sorted(_grouped(seeking, spelling).items(), key=lambda group: (-group[0].count("/"), group))
        for key, (name, *rivals) in groups:
            found = [path for path in whole.get(key) or ending_with[key] if path in free]
            if len(found) == 1 and not rivals:
                pairs[name] = found[0]
                free.remove(found[0])
            elif len(found) > 1 and not rivals and place:
                first, second, *_ = sorted(found)
                raise InputError(
                    f'{place}: "{name}" could mean "{first}" or "{second}". Name the image by its whole path.'
                )
    return pairs
