"""Google Vision's replies: for an image, for a batch, and for a file's pages."""

from collections.abc import Iterator
from typing import Any

from lstmr.pipeline.readers.ocr_files.formats import JSON_FORMATS, is_reply_with
from lstmr.pipeline.readers.ocr_files.record import Page, RawWord, failed_page, guarded, polygon_corners

KEYS = ("responses", "textAnnotations", "fullTextAnnotation", "text_annotations", "full_text_annotation")


def _is_reply(value: Any) -> bool:
    """That for a picture without text is empty. Azure words its errors as Google does."""
    if isinstance(value, dict) and value.keys() <= {"context"}:
        return True
    return is_reply_with(value, *KEYS) or (is_reply_with(value, "error") and bool(value["error"]))


@JSON_FORMATS.register("Google Vision", _is_reply)
def google_pages(reply: dict[str, Any], place: str) -> Iterator[Page]:
    return _reply_pages(reply, place, None)


def _reply_pages(reply: dict[str, Any], place: str, name: str | None) -> Iterator[Page]:
    config = reply.get("inputConfig") or reply.get("input_config") or {}
    source = config.get("gcsSource") or config.get("gcs_source") or {}
    name = (reply.get("context") or {}).get("uri") or source.get("uri") or name
    error = reply.get("error")
    if any(error.values()) if isinstance(error, dict) else error:
        yield failed_page(
            name, place, f"{place} holds an error, not a result: {error!s:.200}. Run the OCR again."
        )
    elif "responses" in reply:
        for number, response in enumerate(reply["responses"], 1):
            own_place = f"{place}, response {number}" if len(reply["responses"]) > 1 else place
            yield from _reply_pages(response, own_place, name)
    else:
        yield from guarded(_image_pages(reply, name, place), name, place)


def _image_pages(reply: dict[str, Any], name: str | None, place: str) -> Iterator[Page]:
    document = reply.get("fullTextAnnotation") or reply.get("full_text_annotation") or {}
    for page in document.get("pages") or []:
        yield _page(page, name, place)
    if not document.get("pages"):
        yield Page(
            name, place, _annotated_words(reply.get("textAnnotations") or reply.get("text_annotations") or [])
        )


def _annotated_words(annotations: list[Any]) -> Iterator[RawWord]:
    for word in annotations[1:]:  # The first is the whole text.
        yield word["description"], None, _box(word)


def _page(page: dict[str, Any], name: str | None, place: str) -> Page:
    frame = page.get("width"), page.get("height")
    words = (
        # A confidence of 0 is what the Python client writes where the answer has none.
        (
            "".join(symbol["text"] for symbol in word["symbols"]),
            word.get("confidence") or None,
            _box(word, frame),
        )
        for block in page.get("blocks", [])
        for paragraph in block.get("paragraphs", [])
        for word in paragraph.get("words", [])
    )
    return Page(name, place, words, frame)


def _box(word: dict[str, Any], frame: tuple[Any, Any] = (None, None)) -> list[Any] | None:
    keys = ("boundingBox", "bounding_box", "boundingPoly", "bounding_poly")
    box: dict[str, Any] = next((word[key] for key in keys if key in word), {})
    # Google leaves out every coordinate that is 0.
    if vertices := box.get("vertices"):
        return polygon_corners([(vertex.get("x", 0), vertex.get("y", 0)) for vertex in vertices])
    vertices = box.get("normalizedVertices") or box.get("normalized_vertices") or []
    return polygon_corners(
        [(float(v.get("x", 0)) * frame[0], float(v.get("y", 0)) * frame[1]) for v in vertices]
    )
