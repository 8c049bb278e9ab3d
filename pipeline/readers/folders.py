"""The images in what `--images` names: a folder, an archive, a folder of archives, or the URL of one."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lstmr.manifests.errors import InputError
from lstmr.pipeline.memo import Memo
from lstmr.pipeline.readers.columns import Fields
from lstmr.pipeline.readers.names import PLOT, ids_of_files, is_image, shared_folders
from lstmr.pipeline.readers.sources import files, remote, sidecars, stores
from lstmr.pipeline.readers.sources.archive import Member
from lstmr.pipeline.readers.splits import folder_of, splits_of_folders, splits_of_names
from lstmr.pipeline.records import Item

log = logging.getLogger(__name__)


class NoFolderError(InputError):
    pass


class Listed(NamedTuple):
    """An image that a folder or an archive holds."""

    name: str  # Relative to the folder, and without the name of an archive.
    path: str
    split: str  # What the folders and the archive around it are named after, if anything.
    member: Member | None = None
    sidecars: Sequence[str] = ()  # The files beside a loose image that may hold its captions.

    @property
    def offset(self) -> int | None:
        return self.member.offset if self.member else None

    def captions(self, fields: Fields) -> tuple[str, ...]:
        if self.member and self.member.problem:
            raise InputError(self.member.problem)
        if self.member:
            return tuple(self.member.captions)
        # Loose JSON files may be another program's, such as OCR results, whose "text" is no caption.
        return sidecars.read_sidecars(list(self.sidecars), _read_sidecar, Fields(fields.caption or "caption"))


def _read_sidecar(path: str) -> bytes | None:
    with files.open_file(path) as file:
        content = file.read(sidecars.MAX_SIDECAR_BYTES + 1)
    return content if len(content) <= sidecars.MAX_SIDECAR_BYTES else None


class Folders:
    """Lists each place once. With `work`, an unchanged archive is not read again in later runs either."""

    def __init__(self, work: Path | None = None, fields: Fields | None = None) -> None:
        self._work, self._fields = work, fields or Fields()
        self._files: dict[str, list[str]] = {}
        self._listed: dict[tuple[str, bool], list[Listed]] = {}
        self._metadata: dict[str, list[str]] = {}
        remote.forget()

    def images(self, roots: Sequence[str], packed: bool) -> dict[str, Listed]:
        """The loose images, or those in archives."""
        return self._by_name(roots, [packed] * len(roots))

    def _by_name(self, roots: Sequence[str], kinds: Sequence[bool]) -> dict[str, Listed]:
        """A name that repeats starts where the paths part."""
        found = []
        # The name of a single folder says nothing, as it may hold all splits.
        splits = splits_of_names(map(stores.file_name, roots)) if len(roots) > 1 else {}
        for root, packed in zip(roots, kinds, strict=True):
            if (root, packed) not in self._listed:
                self._listed[root, packed] = list(self._packed(root) if packed else self._loose(root))
            listed = self._listed[root, packed]
            split = splits.get(stores.file_name(root))
            found += [each._replace(split=each.split or split) for each in listed] if split else listed
        counts = Counter(each.name for each in found)
        if len(counts) == len(found):
            return {each.name: each for each in found}
        start = len(shared_folders([f"{root.rstrip('/')}/" for root in roots]))
        return {each.name if counts[each.name] == 1 else each.path[start:]: each for each in found}

    def everything(self, roots: Sequence[str]) -> dict[str, Listed]:
        """An archive that lies beside loose images is mostly their copy, and stays closed."""
        with_loose = [root for root in roots if self.images([root], packed=False)]
        for root in with_loose:
            if closed := next(iter(self._archives(root)), None):
                log.warning(
                    f"{root} has loose images, so its {closed} is not opened. To read it, name it too."
                )
        images = self._by_name(roots, [root not in with_loose for root in roots])
        if not images:
            raise InputError(f"There are no images in {', '.join(roots)}.")
        return images

    def items(self, roots: Sequence[str]) -> list[Item]:
        """Every image, with the captions that lie beside it."""
        images = self.everything(roots)
        items = []
        for name, named_id in ids_of_files(images).items():
            image = images[name]
            member = image.member or Member(name)
            image_id = named_id if member.image_id is None else member.image_id
            split, captions = member.split or image.split or "train", image.captions(self._fields)
            items.append(Item(image_id, split, captions, name, image.path, offset=image.offset))
        return items

    def metadata_files(self, roots: Sequence[str]) -> list[str]:
        """Hugging Face's caption files among the images that `everything` has listed."""
        return [path for root in roots for path in self._metadata.get(root, ())]

    def _archives(self, root: str) -> list[str]:
        return [
            name for name in self._walk(root) if files.is_archive(name) and not sidecars.is_metadata(name)
        ]

    def _walk(self, root: str) -> list[str]:
        if root not in self._files:
            try:
                self._files[root] = (
                    [] if files.archive_around(f"{root}/") else stores.walk(root, str(self._work or ""))
                )
            except (FileNotFoundError, NotADirectoryError):
                kinds = ", ".join(files.ARCHIVES.titles())
                raise NoFolderError(
                    f"{root} is not a folder or an archive ({kinds}). Correct the path."
                ) from None
        return self._files[root]

    def _loose(self, root: str) -> Iterator[Listed]:
        names = self._walk(root)
        keys = {key: name for name in names if (key := sidecars.sidecar_key(name))}
        images = [name for name in names if is_image(name) and not name.endswith(PLOT)]
        splits = splits_of_folders(images)
        self._metadata.setdefault(root, []).extend(
            _join(root, name) for name in names if sidecars.is_metadata(name)
        )
        for name in images:
            beside = [_join(root, keys[key]) for key in sidecars.sidecars_of(name, keys)] if keys else []
            yield Listed(name, _join(root, name), splits.get(folder_of(name), ""), None, beside)

    def _packed(self, root: str) -> Iterator[Listed]:
        found: list[tuple[str, Listed]] = []  # With its path from the root, in which an archive is a folder.
        if inside := files.archive_around(f"{root.rstrip('/')}/"):
            for member in self._members(inside.archive):
                if member.name.startswith(inside.name):
                    name = member.name.removeprefix(inside.name)
                    found.append((name, Listed(name, f"{inside.archive}/{member.name}", "", member)))
        for relative in self._archives(root):
            archive, folder = _join(root, relative), relative[: relative.rfind("/") + 1]
            for member in self._members(archive):
                listed = Listed(folder + member.name, f"{archive}/{member.name}", "", member)
                found.append((f"{relative}/{member.name}", listed))
        splits = splits_of_folders(path for path, _ in found)
        for path, listed in found:
            if sidecars.is_metadata(path):
                self._metadata.setdefault(root, []).append(listed.path)
            else:
                yield listed._replace(split=splits.get(folder_of(path), ""))

    def _members(self, archive: str) -> list[Member]:
        if self._work is None:
            rows = files.members(archive, self._fields)
        else:
            memo = Memo.of_one(self._work, "archive", archive, self._fields)
            rows = memo.recall(archive, stores.stamp(archive), lambda: files.members(archive, self._fields))
            memo.save()
        members = {row[0]: Member(*row) for row in rows}
        if len(members) < len(rows):
            ((name, _),) = Counter(row[0] for row in rows).most_common(1)
            raise InputError(
                f'{archive} has several images named "{name}", so their captions cannot be told apart. '
                "Give the archives that it was joined from, or unpack it."
            )
        if outside := [name for name in members if ".." in name.split("/")]:
            log.warning(
                f'{archive}: names that lead outside the archive are left out, such as "{outside[0]}".'
            )
        return [each for name, each in members.items() if not any(map(stores.is_hidden, name.split("/")))]


def holds_images(location: str) -> bool:
    """Whether it stands for a folder, an archive or a range of them, and not for one image."""
    if stores.is_folder(location):
        return True
    is_packed = len(stores.expand(location)) > 1 or files.archive_around(f"{location}/")
    return bool(is_packed) and not is_image(stores.file_name(location))


def images_at(location: str) -> list[Listed]:
    """The image at a path or URL, or all that it holds."""
    if not holds_images(location):
        return [Listed(stores.file_name(location), location, "")]
    roots = [each if stores.is_url(each) else str(Path(each)) for each in stores.expand(location)]
    return list(Folders().everything(roots).values())


def _join(root: str, name: str) -> str:
    return stores.join(root, name) if stores.is_url(root) else f"{root}/{name}"
