"""Amazon Textract's replies. A job's result may come in several, which a NextToken links."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.ocr_files.formats import JSON_FORMATS, has_keys
from lstmr.pipeline.readers.ocr_files.record import Page, RawWord, polygon_corners, sized_box_corners

Block = dict[str, Any]
OPEN_TOKEN = (
    "the last reply has a NextToken, but no block seems to be missing. Check that all replies were saved"
)


def _is_result(value: Any) -> bool:
    return has_keys(value[0] if isinstance(value, list) and value else value, "Blocks", "JobStatus")


@JSON_FORMATS.register("Textract", _is_result)
def textract_pages(result: Any, place: str) -> Iterator[Page]:
    replies = result if isinstance(result, list) else [result]
    for reply in replies:
        if (status := reply.get("JobStatus") or "SUCCEEDED").upper() != "SUCCEEDED":
            cause = f" ({reply['StatusMessage']})" if reply.get("StatusMessage") else ""
            raise InputError(
                f'{place} is from a job whose status was "{status}"{cause}. Save the finished result.'
            )
    listed = (block for reply in replies for block in reply["Blocks"])
    blocks = list({block.get("Id", number): block for number, block in enumerate(listed)}.values())
    pages: dict[int, list[Block]] = defaultdict(list)
    for block in blocks:
        pages[block.get("Page") or 1].append(block)
    _check_complete(replies, blocks, len(pages), place)
    for page in pages.values() or [[]]:
        if Counter(block["BlockType"] for block in page)["PAGE"] > 1:
            raise InputError(f"{place} has the results of several images. Give each a file, named by its id.")
        lines = {
            child: each.get("Id") for each in page if each["BlockType"] == "LINE" for child in _children(each)
        }
        words = (_word(block, lines.get(block.get("Id"))) for block in page if block["BlockType"] == "WORD")
        yield Page(None, place, words, fractions=True, warning=OPEN_TOKEN if _ends_open(replies) else "")


def _children(block: Block) -> list[Any]:
    return [child for link in block.get("Relationships") or [] for child in link.get("Ids", [])]


def _ends_open(replies: list[dict[str, Any]]) -> bool:
    return all(reply.get("NextToken") for reply in replies)


def _check_complete(replies: list[dict[str, Any]], blocks: list[Block], pages: int, place: str) -> None:
    children = {child for block in blocks for child in _children(block)}
    lacking = children - {block.get("Id") for block in blocks}
    # Some programs append the later replies' blocks to the first, and leave its token in.
    if _ends_open(replies) and (lacking or not children):
        cause = "its last reply has a NextToken"
    elif lacking and "JobStatus" in replies[0]:
        cause = f"{len(lacking):,} of the blocks that it refers to are not there"
    elif (stated := (replies[0].get("DocumentMetadata") or {}).get("Pages", 1)) > max(pages, 1):
        cause = f"it has {pages} of {stated} pages"
    else:
        return
    raise InputError(
        f"{place} lacks a part of the job's result: {cause}. "
        "Ask again with each NextToken until there is none, and save all replies as one list."
    )


def _word(block: Block, line: str | None) -> RawWord:
    geometry = block.get("Geometry") or {}
    corners = polygon_corners([(point["X"], point["Y"]) for point in geometry.get("Polygon") or []])
    if corners is None and (box := geometry.get("BoundingBox")):
        corners = sized_box_corners(box["Left"], box["Top"], box["Width"], box["Height"])
    percent = block.get("Confidence")
    return block["Text"], None if percent is None else float(percent) / 100, corners, line
