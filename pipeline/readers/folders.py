"""The files in users' folders. Paths are strings here, as there may be millions."""

import os
from collections.abc import Iterator

from lstmr.manifests.errors import InputError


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
        raise InputError(f"{folder} is not a folder. Correct its path in manifest.yaml.") from None
