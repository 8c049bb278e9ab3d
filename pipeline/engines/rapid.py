"""RapidOCR's PP-OCRv6 networks on OpenVINO.

RapidOCR's own loop pads every line to 320 pixels, prepares pixels in float64, and gives a word the
confidence of some character. So this file calls its parts, and cuts the lines into words itself.
"""

import math
import re
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL.Image import Image
from pydantic import Field

from lstmr.manifests.errors import InputError
from lstmr.manifests.schema import EngineSpec
from lstmr.manifests.validation import Strict
from lstmr.pipeline.engines.base import OcrEngine
from lstmr.pipeline.engines.precision import Hardware, recorded, runnable
from lstmr.pipeline.engines.support import (
    along_text,
    as_quad,
    compile_for_cpu,
    fit,
    lacking,
    openvino_core,
    sides,
    start_opencv,
)
from lstmr.pipeline.files import hash_file
from lstmr.pipeline.records import Word

MODELS = {
    "detector": "PP-OCRv6_det_small.onnx",
    "classifier": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
    "recogniser": "PP-OCRv6_rec_small.onnx",
}
INSTALL = 'pip install "rapidocr==3.10.*" openvino'
# The detector sees a picture at its own size within these areas, times the user's scale.
FEWEST_PIXELS, MOST_PIXELS = 736**2, 1280**2
PIXEL_LIMIT, SIDE_LIMIT = 2048**2, 4096
LINE_HEIGHT, WIDEST_LINE, CLASSIFIER_WIDTH = 48, 3200, 192
COLUMN = 8  # The recogniser gives one character or a blank for so many pixels.
WORD_GAP = 5  # More columns than this between two characters part them like a space.


def model_path(role: str) -> Path:
    package = find_spec("rapidocr")
    assert package and package.origin
    return Path(package.origin).parent / "models" / MODELS[role]


class Reading(NamedTuple):
    """One line's characters, each with its confidence and its centre in pixels along the line."""

    text: str
    confidences: np.ndarray
    centres: np.ndarray
    length: int
    corners: np.ndarray  # (4, 2), clockwise from the text's top left

    @property
    def confidence(self) -> float:
        return float(self.confidences.mean()) if self.text else 0.0


class RapidOcr(OcrEngine):
    """PP-OCRv6, whose weights come with the package. `rapidocr:2x` looks at twice the size."""

    class Options(Strict):
        min_confidence: float = Field(0.5, ge=0, le=1)
        bfloat16: bool = False  # For finding lines. The recogniser would misread more letters in it.

    uses_gpu = False

    def __init__(self, spec: EngineSpec, base: Path) -> None:
        super().__init__(spec, base)
        number = re.fullmatch(r"(\d*\.?\d+)x?", self.argument or "1", re.IGNORECASE)
        self.scale = float(number[1]) if number else 0.0
        if not 0.25 <= self.scale <= 4:
            raise InputError(f'"{spec}": the argument is a scale from 0.25x to 4x, as in rapidocr:2x.')

    def missing(self) -> str | None:
        if problem := lacking(["rapidocr", "openvino"], INSTALL):
            return problem
        absent = [MODELS[role] for role in MODELS if not model_path(role).is_file()]
        return f"the installed rapidocr lacks {', '.join(absent)}. Get it with: {INSTALL}" if absent else None

    def recipe(self) -> dict[str, Any]:
        weights = {role: hash_file(model_path(role)) for role in MODELS}
        return {"version": 1, "weights": weights, "scale": self.scale, **recorded(self.options)}

    def precision_options(self, hardware: Hardware) -> dict[str, bool]:
        return {"bfloat16": hardware.cpu_bfloat16}

    def alphabet(self) -> set[str]:
        return set(_characters(openvino_core().read_model(model_path("recogniser"))))

    def load(self, device: str, threads: int) -> None:
        start_opencv(threads)
        from rapidocr.ch_ppocr_det.utils import DBPostProcess

        networks = {role: openvino_core().read_model(model_path(role)) for role in MODELS}
        self._alphabet = ["", *_characters(networks["recogniser"]), " "]
        halved = self.options.bfloat16 and runnable("bfloat16", "cpu") == "bfloat16"
        self._networks = {
            role: compile_for_cpu(network, threads, halved and role == "detector")
            for role, network in networks.items()
        }
        # RapidOCR's own settings.
        self._outline = DBPostProcess(thresh=0.3, box_thresh=0.5, unclip_ratio=1.6, use_dilation=True)

    def read(self, image: Image) -> list[Word]:
        import cv2

        pixels = cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2BGR)
        lines = [self._read_line(pixels, along_text(corners)) for corners in self._find_lines(pixels)]
        return [
            word for line in lines if line.confidence >= self.options.min_confidence for word in _words(line)
        ]

    def _run(self, role: str, pixels: np.ndarray, width: int) -> np.ndarray:
        """One network's output for BGR pixels, padded with grey to `width`. Valid until its next run."""
        batch = np.zeros((1, 3, len(pixels), width), np.float32)
        filled = batch[0, :, :, : pixels.shape[1]]
        np.multiply(pixels.transpose(2, 0, 1), np.float32(2 / 255), out=filled)
        filled -= 1
        return self._networks[role](batch, share_outputs=True)[0]

    def _find_lines(self, pixels: np.ndarray) -> np.ndarray:
        import cv2
        from rapidocr.ch_ppocr_det import TextDetector

        height, width = pixels.shape[:2]
        area = min(max(width * height, FEWEST_PIXELS), MOST_PIXELS) * self.scale**2
        size = fit((width, height), min(area, PIXEL_LIMIT), SIDE_LIMIT)
        shrinks = size[0] < width * 0.7
        scaled = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
        lines, _ = self._outline(self._run("detector", scaled, size[0]), (height, width))
        return TextDetector.sorted_boxes(lines)

    def _read_line(self, pixels: np.ndarray, corners: np.ndarray) -> Reading:
        import cv2

        strip = _straighten(pixels, corners)
        reading = self._recognise(strip, corners)
        squeezed = cv2.resize(strip, (min(strip.shape[1], CLASSIFIER_WIDTH), LINE_HEIGHT))
        if self._run("classifier", squeezed, CLASSIFIER_WIDTH)[0, 1] < 0.5:
            return reading
        # The classifier often errs, so the recogniser has the last word on what is upside down.
        turned = self._recognise(strip[::-1, ::-1], np.roll(corners, 2, axis=0))
        return max(reading, turned, key=lambda candidate: candidate.confidence)

    def _recognise(self, strip: np.ndarray, corners: np.ndarray) -> Reading:
        length = strip.shape[1]
        # Few distinct widths, since OpenVINO prepares its kernels anew for each.
        chances = self._run("recogniser", strip, math.ceil(length / 32) * 32)[0]  # (columns, alphabet)
        best = chances.argmax(axis=1)
        columns = np.flatnonzero((best != 0) & (np.diff(best, prepend=0) != 0))  # CTC: no blanks or repeats
        text = "".join(self._alphabet[index] for index in best[columns])
        return Reading(text, chances[columns, best[columns]], (columns + 0.5) * COLUMN, length, corners)


def _characters(recogniser: Any) -> list[str]:
    return recogniser.get_rt_info(["framework", "character"]).astype(str).splitlines()


def _straighten(pixels: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The line as a level strip of the recogniser's height."""
    import cv2

    width, height = sides(corners)
    level = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    transform = cv2.getPerspectiveTransform(corners, level)
    strip = cv2.warpPerspective(
        pixels, transform, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    return cv2.resize(strip, (min(math.ceil(LINE_HEIGHT * width / height), WIDEST_LINE), LINE_HEIGHT))


def _words(line: Reading) -> list[Word]:
    """Cut a line at its spaces and gaps. A word's box reaches half a character beyond its outer ones."""
    steps = np.diff(line.centres)
    pitch = float(np.median(steps)) if len(steps) else 2.0 * line.length
    gaps = np.flatnonzero(steps > max(WORD_GAP * COLUMN, 1.8 * pitch)) + 1
    top_left, top_right, bottom_right, bottom_left = line.corners
    words = []
    for run in re.finditer(r"\S+", line.text):
        cuts = [run.start(), *(gap for gap in gaps if run.start() < gap < run.end()), run.end()]
        for first, end in pairwise(cuts):
            span = np.array([line.centres[first] - pitch * 0.6, line.centres[end - 1] + pitch * 0.6])
            shares = (span / line.length).clip(0, 1)[:, None]
            top = top_left + shares * (top_right - top_left)
            bottom = bottom_left + shares * (bottom_right - bottom_left)
            confidence = float(line.confidences[first:end].mean())
            words.append(Word(line.text[first:end], confidence, as_quad([*top, *bottom[::-1]])))
    return words
