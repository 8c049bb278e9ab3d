"""Engines by name: lstmr's own, and those that other packages add through entry points."""

from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, TypeVar

from lstmr.manifests.errors import InputError, suggest
from lstmr.manifests.schema import EngineSpec
from lstmr.pipeline.engines.base import Engine, ObjectEngine, OcrEngine
from lstmr.pipeline.engines.devices import resolve_device as resolve_device

E = TypeVar("E", bound=Engine)

OCR = "lstmr.ocr_engines"
OBJECTS = "lstmr.object_engines"

_OWN = {
    OCR: {"rapidocr": "rapid:RapidOcr", "paddleocr": "paddle:PaddleOcr", "tesseract": "tesseract:Tesseract"},
    OBJECTS: {"detr": "detr:Detr", "detectron2": "faster_rcnn:FasterRcnn"},
}
# These read what the user already has, so they are sources for a stage and not engines.
SOURCES = {OCR: ("file",), OBJECTS: ("labels", "mmf", "none")}


def ocr_engine(spec: EngineSpec, base: Path) -> OcrEngine:
    return _find(spec.engine, OCR, OcrEngine, "OCR engine")(spec, base)  # type: ignore[type-abstract]


def object_engine(spec: EngineSpec, base: Path) -> ObjectEngine:
    return _find(spec.engine, OBJECTS, ObjectEngine, "detector")(spec, base)  # type: ignore[type-abstract]


def engine_names(group: str) -> list[str]:
    """lstmr's own engines and then the plug-ins, which cannot take over a name."""
    plugged = entry_points(group=group).names - {*_OWN[group], *SOURCES[group]}
    return [*_OWN[group], *sorted(plugged)]


def check_engines() -> list[dict[str, Any]]:
    """For every engine whether it is installed, and if not, how to get it. Nothing is downloaded."""
    rows = []
    for group, kind, build in ((OCR, "ocr", ocr_engine), (OBJECTS, "objects", object_engine)):
        for name in engine_names(group):
            try:
                engine = build(EngineSpec(engine=name), Path())
                about, missing = (type(engine).__doc__ or "").strip().partition("\n")[0], engine.missing()
            except Exception as error:  # One broken plug-in must not hide the other engines.
                about, missing = "", str(error) or repr(error)
            rows.append({"name": name, "kind": kind, "ok": not missing, "missing": missing, "about": about})
    return rows


def _find(name: str, group: str, interface: type[E], noun: str) -> type[E]:
    if name in _OWN[group]:
        return EntryPoint(name, f"{__package__}.{_OWN[group][name]}", group).load()
    names = engine_names(group)
    if name not in names:
        raise InputError(f'There is no {noun} "{name}". {suggest(name, [*names, *SOURCES[group]])}')
    entry = entry_points(group=group)[name]
    try:
        found = entry.load()
    except Exception as error:
        raise InputError(f'The plug-in "{name}" ({entry.value}) cannot be imported: {error}') from None
    if not (isinstance(found, type) and issubclass(found, interface)):
        raise InputError(f'The plug-in "{name}" ({entry.value}) is not a subclass of {interface.__name__}.')
    return found
