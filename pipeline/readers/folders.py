"""The images in what `--images` names: a folder, an archive, a folder of archives, or the URL of one."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lstmr.manifests.errors import InputError, counted
from lstmr.pipeline.memo import Memo
from lstmr.pipeline.readers.columns import MAX_SIDECAR_MB, Fields, caption_lines
from lstmr.pipeline.readers.names import ids_of_files, is_image, shared_folders, without_image_suffix
from lstmr.pipeline.readers.sources import files, stores
from lstmr.pipeline.readers.sources.archive import Member
from lstmr.pipeline.readers.splits import folder_split, split_named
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
    sidecar: str | None = None  # The .txt beside a loose file.

    @property
    def offset(self) -> int | None:
        return self.member.offset if self.member else None

    def captions(self) -> tuple[str, ...]:
        if self.member and self.member.problem:
            raise InputError(self.member.problem)
        if not self.sidecar:
            return tuple(self.member.captions) if self.member else ()
        with files.open_file(self.sidecar) as file:
            return caption_lines(file.read(MAX_SIDECAR_MB * 10**6 + 1), self.sidecar)


class Folders:
    """Lists each place once. With `work`, an unchanged archive is not read again in later runs either."""

    def __init__(self, work: Path | None = None, fields: Fields | None = None) -> None:
        self._work, self._fields = work, fields or Fields()
        self._files: dict[str, list[str]] = {}
        self._listed: dict[tuple[str, bool], list[Listed]] = {}

    def images(self, roots: Sequence[str], packed: bool) -> dict[str, Listed]:
        """The loose images, or those in archives."""
        return self._by_name(roots, [packed] * len(roots))

    def _by_name(self, roots: Sequence[str], kinds: Sequence[bool]) -> dict[str, Listed]:
        """A name that repeats starts where the paths part."""
        found = []
        for root, packed in zip(roots, kinds, strict=True):
            if (root, packed) not in self._listed:
                self._listed[root, packed] = list(self._packed(root) if packed else self._loose(root))
            listed = self._listed[root, packed]
            # The name of a single folder says nothing, as it may hold all splits.
            split = split_named(stores.file_name(root)) if len(roots) > 1 else ""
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
            if closed := next(filter(files.is_archive, self._walk(root)), None):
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
        for name, image_id in ids_of_files(images).items():
            image = images[name]
            split = (image.member and image.member.split) or image.split or "train"
            items.append(Item(image_id, split, image.captions(), name, image.path, offset=image.offset))
        return items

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
        texts = {name[:-4]: name for name in names if name[-4:].lower() == ".txt"}
        for name in filter(is_image, names):
            text = texts.get(name) or texts.get(without_image_suffix(name))
            yield Listed(name, _join(root, name), folder_split(name), None, text and _join(root, text))

    def _packed(self, root: str) -> Iterator[Listed]:
        if inside := files.archive_around(f"{root.rstrip('/')}/"):
            for member in self._members(inside.archive):
                if member.name.startswith(inside.name):
                    name = member.name.removeprefix(inside.name)
                    yield Listed(name, f"{inside.archive}/{member.name}", folder_split(name), member)
        for relative in filter(files.is_archive, self._walk(root)):
            archive, folder = _join(root, relative), relative[: relative.rfind("/") + 1]
            for member in self._members(archive):
                split = folder_split(f"{relative}/{member.name}")
                yield Listed(folder + member.name, f"{archive}/{member.name}", split, member)

    def _members(self, archive: str) -> list[Member]:
        if self._work is None:
            rows = files.members(archive, self._fields)
        else:
            memo = Memo.of_one(self._work, "archive", archive, self._fields)
            rows = memo.recall(archive, stores.stamp(archive), lambda: files.members(archive, self._fields))
            memo.save()
        members = {row[0]: Member(*row) for row in rows}
        if repeats := len(rows) - len(members):
            log.warning(
                f"{archive} repeats the name of {counted(repeats, 'image')}. The last of each counts."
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
