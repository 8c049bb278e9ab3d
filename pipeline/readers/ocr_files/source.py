"""Reading the file or folder of a `file:` source, and matching its records to images."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.folders import walk
from lstmr.pipeline.readers.names import match_names
from lstmr.pipeline.readers.ocr_files.formats import UnknownFormatError, read_pages
from lstmr.pipeline.readers.ocr_files.record import OcrRecord, Page, make_record
from lstmr.pipeline.readers.text_files import check_size

__all__ = ["OcrRecord", "read_ocr_source"]

MAX_ONE_IMAGE_MB = 50
MAX_COLLECTIONS = 100  # More files than this in a folder are one an image.
_SUFFIXES = re.compile(r"(\.(json|jsonl|txt|hocr|html|htm|xhtml|xml|ocr))+$", re.IGNORECASE)
_PREFIX = re.compile(r"(?<![^/])(gt|res)_(?!.*/)", re.IGNORECASE)  # ICDAR's truth and results.


def read_ocr_source(path: Path | str, image_ids: Collection[str]) -> dict[str, OcrRecord]:
    """The records of those images that the source has."""
    path = Path(path)
    if path.is_dir():
        return _read_folder(path, image_ids)
    pages = read_pages(path)
    if len(pages) == 1 or not all(page.name for page in pages):
        page = _only_page(pages, path)
        owners = list(_match_files([path.name], image_ids, path))
        if page.name:
            owners = list(match_names(image_ids, [_slashed(page.name)], path)) or owners
        if not owners and len(image_ids) == 1 and not page.names_are_ids:
            owners = list(image_ids)
        if not owners:
            raise _no_match(path, [page.name or path.name], image_ids)
        return {owners[0]: make_record(page)}
    return _match_pages(pages, image_ids, path)


def _read_folder(folder: Path, image_ids: Collection[str]) -> dict[str, OcrRecord]:
    everything = walk(str(folder))
    files = [name for name in everything if _SUFFIXES.search(name)]
    records = {}
    for image_id, name in _match_files(files, image_ids, folder).items():
        check_size(folder / name, MAX_ONE_IMAGE_MB)
        records[image_id] = make_record(_only_page(read_pages(folder / name), folder / name))
    if records:
        return records
    # Then its files may each hold many images, as Rosetta's for train and val do.
    files += [name for name in everything if name.startswith("imdb") and name.endswith(".npy")]
    pages: list[Page] = []
    for name in files if len(files) <= MAX_COLLECTIONS else []:
        with contextlib.suppress(UnknownFormatError):
            pages += [page for page in read_pages(folder / name) if page.name]
    if not pages:
        raise _no_match(folder, files or everything, image_ids)
    return _match_pages(pages, image_ids, folder)


def _match_files(files: list[str], image_ids: Collection[str], place: Path) -> dict[str, str]:
    named = defaultdict(list)
    for file in files:
        named[_SUFFIXES.sub("", file)].append(file)
    pairs = match_names(image_ids, named, place)
    bare = {
        _PREFIX.sub("", name): name for name in sorted(named.keys() - pairs.values()) if _PREFIX.search(name)
    }
    rest = (image_id for image_id in image_ids if image_id not in pairs)
    pairs |= {image_id: bare[name] for image_id, name in match_names(rest, bare, place).items()}
    for name in pairs.values():
        if len(named[name]) > 1:
            raise InputError(
                f"{place}: {' and '.join(named[name])} are for the same image. Keep one of them."
            )
    return {image_id: named[pairs[image_id]][0] for image_id in image_ids if image_id in pairs}


def _match_pages(pages: list[Page], image_ids: Collection[str], place: Path) -> dict[str, OcrRecord]:
    named = defaultdict(list)
    for page in pages:
        named[_slashed(page.name or "")].append(page)
    pairs = match_names(image_ids, named, place)
    if not pairs:
        raise _no_match(place, named, image_ids)
    records = {}
    for image_id in filter(pairs.__contains__, image_ids):
        first, *repeats = map(make_record, named[pairs[image_id]])
        if other := next((record for record in repeats if record.digest != first.digest), None):
            raise InputError(
                f"{first.place} and {other.place} give image {image_id} different words. Keep one."
            )
        records[image_id] = first
    return records


def _slashed(name: str) -> str:
    return name.replace("\\", "/")


def _only_page(pages: list[Page], path: Path) -> Page:
    if len(pages) != 1:
        raise InputError(
            f"{path} has {len(pages)} pages. Give a folder with one file an image, named by its id."
        )
    return pages[0]


def _no_match(place: Path, names: Iterable[str], image_ids: Iterable[str]) -> InputError:
    theirs, ours = (", ".join(sorted(each)[:3]) or "nothing" for each in (names, image_ids))
    return InputError(
        f"{place} matches no image: it has {theirs}, and the data set's ids look like {ours}. "
        "Name each record or file by its image's id."
    )
