"""The files that `caption` writes for each photo: a .txt beside it, and a plot."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lstmr.manifests.errors import InputError
from lstmr.model.captioning.photos import Photo
from lstmr.model.captioning.results import Caption
from lstmr.pipeline.files import create, fitting_name, naming
from lstmr.pipeline.readers.sources.files import local_file

log = logging.getLogger(__name__)
PLOT = ".plot.png"  # A suffix of its own, so that plotting into the images' folder replaces none of them.


class Sidecars:
    def __init__(self, photos: Sequence[Photo]) -> None:
        if packed := next((each.name for each in photos if local_file(each.name) != each.name), None):
            raise InputError(
                f"--sidecar cannot write beside {packed}, in an archive or at a URL. Use -o FILE."
            )
        owners: dict[str, str] = {}
        if shared := [each for each in photos if owners.setdefault(each.id, each.name) != each.name]:
            first, name = owners[shared[0].id], shared[0].id
            more = f" {len(shared) - 1:,} more images share a name." if len(shared) > 1 else ""
            log.warning(
                f"{first} and {shared[0].name} share {name}.txt, which gets the caption of the first.{more}"
            )

    def has(self, photo: Photo) -> bool:
        """Also under the other names from which `init` takes captions."""
        return any(map(os.path.lexists, (f"{photo.id}.txt", f"{photo.id}.TXT", f"{photo.name}.txt")))

    def add(self, photo: Photo, caption: Caption) -> None:
        with suppress(FileExistsError):
            create(Path(f"{photo.id}.txt"), f"{caption.caption}\n".encode())


class Plots:
    def __init__(self, folder: Path, photos: Sequence[Photo]) -> None:
        self._folder = folder
        self._first = {Path(photo.name).stem: photo.number for photo in reversed(photos)}

    def add(self, photo: Photo, caption: Caption) -> None:
        stem = Path(photo.name).stem
        stem = stem if self._first[stem] == photo.number else f"{stem}.{photo.number}"
        self._folder.mkdir(parents=True, exist_ok=True)
        with naming(path := self._folder / (fitting_name(stem, len(PLOT)) + PLOT)):
            caption.plot().save(path)
