"""Captions in files that share an image's name: NAME.caption, NAME.txt or NAME.json."""

import re
from collections.abc import Callable, Container

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.columns import Fields, captions_in
from lstmr.pipeline.readers.names import without_image_suffix
from lstmr.pipeline.readers.values import FENCE, as_texts, encoding_explained, parse_json

MAX_SIDECAR_BYTES = 10**6
SUFFIXES = ("caption", "txt", "json")
METADATA = ("metadata.jsonl", "metadata.csv", "metadata.parquet")  # Hugging Face's names.


def is_metadata(name: str) -> bool:
    return name.rpartition("/")[2].lower() in METADATA


def sidecar_key(name: str) -> str | None:
    """A sidecar's name with its suffix in lower case; None for any other file."""
    stem, _, suffix = name.rpartition(".")
    return f"{stem}.{suffix.lower()}" if suffix.lower() in SUFFIXES else None


def sidecars_of(image: str, keys: Container[str]) -> list[str]:
    """Both shop.jpg.txt and shop.txt go with shop.jpg. The first wins, as shop.png may lie there too."""
    choices = ((f"{image}.{suffix}", f"{without_image_suffix(image)}.{suffix}") for suffix in SUFFIXES)
    return [key for pair in choices if (key := next((each for each in pair if each in keys), None))]


def read_sidecars(places: list[str], read: Callable[[str], bytes | None], fields: Fields) -> tuple[str, ...]:
    """Text has one caption a line. `read` gives None for a file that is too large."""
    lines: tuple[str, ...] = ()
    for place in places:
        is_json, content = place.lower().endswith(".json"), read(place)
        if is_json and (not content or (len(lines) == 1 and not fields.caption)):
            break
        if content is None:
            raise InputError(f"{place} is larger than the limit of 1 MB. Shorten it.")
        with encoding_explained(place):
            text = content.decode("utf-8-sig")
        if "\0" in text:
            raise InputError(f"{place} holds zero bytes, so it is damaged or not UTF-8. Save it again.")
        if is_json:
            row = parse_json(text, place)
            stated = captions_in(row, fields, place) if isinstance(row, dict) else ()
            # img2dataset writes one caption into both files, and it may hold a line break.
            is_one = " ".join(stated).split() == " ".join(lines).split()
            return stated if stated and (fields.caption or not lines or is_one) else lines
        lines += as_texts([line for line in re.split("[\r\n]", text) if not FENCE.fullmatch(line)], place)
    return lines
