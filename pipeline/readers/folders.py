"""The files in users' folders. Paths are strings here, as there may be millions."""

import os
from collections.abc import Iterator
from pathlib import Path

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.names import SPLIT_NAMES, ids_of_files, without_image_suffix
from lstmr.pipeline.readers.text_files import MAX_CAPTION, check_size, read_lines
from lstmr.pipeline.records import Item

MAX_TEXT_FILE_MB = 1


def walk(folder: str, skip: str = "") -> list[str]:
    """The relative paths of all files but the hidden ones and those under `skip`, sorted."""
    seen = {os.path.realpath(skip)} - {os.path.realpath(folder)} if skip else set()

    def visit(directory: str, prefix: str) -> Iterator[str]:
        if (real := os.path.realpath(directory)) in seen:  # Links can lead in a circle.
            return
        seen.add(real)
        with os.scandir(directory) as entries:
            for entry in entries:
                if entry.name.startswith((".", "__MACOSX")) or entry.name in ("Thumbs.db", "desktop.ini"):
                    continue
                if entry.is_dir():
                    yield from visit(entry.path, f"{prefix}{entry.name}/")
                else:
                    yield prefix + entry.name
        seen.remove(real)

    try:
        return sorted(visit(folder, ""))
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{folder} is not a folder. Correct the path.") from None


def images_in(folder: str, files: list[str]) -> list[tuple[str, str]]:
    """The name and the path of each image among a folder's files."""
    return [(name, f"{folder}/{name}") for name in files if without_image_suffix(name) != name]


def folder_items(images: dict[str, str], listings: dict[str, list[str]]) -> Iterator[Item]:
    """Images, with one caption a line from the .txt beside each. A top folder like `val` is their split."""
    texts = {
        f"{folder}/{name[:-4]}": Path(folder, name)
        for folder, names in listings.items()
        for name in names
        if name[-4:].lower() == ".txt"
    }
    for name, image_id in ids_of_files(images).items():
        path = images[name]
        captions: tuple[str, ...] = ()
        if text := texts.get(path) or texts.get(without_image_suffix(path)):
            check_size(text, MAX_TEXT_FILE_MB)
            captions = tuple(filter(None, map(str.strip, read_lines(text, MAX_CAPTION))))
        yield Item(image_id, SPLIT_NAMES.get(name.partition("/")[0].lower(), "train"), captions, name, path)
