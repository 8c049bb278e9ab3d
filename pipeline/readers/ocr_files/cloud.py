"""The JSON answers of Google Vision, Azure Read and Amazon Textract."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.ocr_files.record import Page, RawWord, box_corners, polygon_corners

GOOGLE_KEYS = {
    "responses",
    "textAnnotations",
    "fullTextAnnotation",
    "text_annotations",
    "full_text_annotation",
    "error",
}
AZURE_KEYS = {"analyzeResult", "readResult", "readResults", "recognitionResults", "createdDateTime"}
TEXTRACT_KEYS = {"Blocks", "JobStatus"}


def google_pages(answer: dict[str, Any], place: str) -> Iterator[Page]:
    for response in answer.get("responses", [answer]):
        if response.get("error"):
            raise InputError(
                f"{place} holds an error, not a result: {response['error']!s:.200}. Run the OCR again."
            )
        name = (response.get("context") or {}).get("uri")
        document = response.get("fullTextAnnotation") or response.get("full_text_annotation") or {}
        for page in document.get("pages", []):
            yield _google_page(page, name, place)
        if not document.get("pages"):
            # The first annotation is the whole text.
            words = (response.get("textAnnotations") or response.get("text_annotations") or [])[1:]
            yield Page(name, place, ((word["description"], None, _google_box(word)) for word in words))


def _google_page(page: dict[str, Any], name: str | None, place: str) -> Page:
    frame = page.get("width"), page.get("height")
    words = (
        # A confidence of 0 is what the Python client writes where the answer has none.
        (
            "".join(symbol["text"] for symbol in word["symbols"]),
            word.get("confidence") or None,
            _google_box(word, frame),
        )
        for block in page.get("blocks", [])
        for paragraph in block.get("paragraphs", [])
        for word in paragraph.get("words", [])
    )
    return Page(name, place, words, frame)


def _google_box(word: dict[str, Any], frame: tuple[Any, Any] = (None, None)) -> list[Any] | None:
    keys = ("boundingBox", "bounding_box", "boundingPoly", "bounding_poly")
    box: dict[str, Any] = next((word[key] for key in keys if key in word), {})
    # Google leaves out every coordinate that is 0.
    if vertices := box.get("vertices"):
        return polygon_corners([(vertex.get("x", 0), vertex.get("y", 0)) for vertex in vertices])
    vertices = box.get("normalizedVertices") or box.get("normalized_vertices") or []
    return polygon_corners(
        [(float(v.get("x", 0)) * frame[0], float(v.get("y", 0)) * frame[1]) for v in vertices]
    )


def azure_pages(answer: dict[str, Any], place: str) -> Iterator[Page]:
    _check_status(answer.get("status"), place)
    if "readResult" in answer:  # Image Analysis 4
        lines = [line for block in answer["readResult"]["blocks"] for line in block["lines"]]
        pages = [{**answer["metadata"], "lines": lines}]
    else:
        result = answer.get("analyzeResult", answer)
        pages = result.get("readResults") or result.get("recognitionResults") or result["pages"]
    for page in pages:
        frame = page["width"], page["height"]
        if page.get("unit", "pixel") == "pixel":
            yield Page(None, place, _azure_words(page, 1, 1), frame)
        else:  # A PDF is measured in inches.
            yield Page(None, place, _azure_words(page, *frame), fractions=True)


def _azure_words(page: dict[str, Any], width: float, height: float) -> Iterator[RawWord]:
    # Document Intelligence lists a page's words; Read lists them by line.
    for word in page.get("words") or (word for line in page.get("lines", []) for word in line["words"]):
        box = word.get("boundingBox") or word.get("polygon") or word.get("boundingPolygon") or []
        if box and isinstance(box[0], dict):
            box = [point[axis] for point in box for axis in "xy"]
        points = [(float(x) / width, float(y) / height) for x, y in zip(box[::2], box[1::2], strict=True)]
        confidence = word.get("confidence")
        text = word["text"] if "text" in word else word["content"]
        yield text, None if confidence in ("Low", "High") else confidence, polygon_corners(points)


def textract_pages(answer: dict[str, Any], place: str) -> Iterator[Page]:
    _check_status(answer.get("JobStatus"), place)
    pages: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for block in answer["Blocks"]:
        pages[block.get("Page") or 1] += [block] if block["BlockType"] == "WORD" else []
    for blocks in pages.values() or [[]]:
        yield Page(None, place, map(_textract_word, blocks), fractions=True)


def _textract_word(block: dict[str, Any]) -> RawWord:
    geometry = block.get("Geometry") or {}
    corners = polygon_corners([(point["X"], point["Y"]) for point in geometry.get("Polygon") or []])
    if corners is None and (box := geometry.get("BoundingBox")):
        left, top = float(box["Left"]), float(box["Top"])
        corners = box_corners(left, top, left + float(box["Width"]), top + float(box["Height"]))
    percent = block.get("Confidence")
    return block["Text"], None if percent is None else float(percent) / 100, corners


def _check_status(status: str | None, place: str) -> None:
    if status and status.lower() != "succeeded":
        raise InputError(f'{place} is from a job whose status was "{status}". Save the finished result.')
