"""Writing the report: one HTML file that holds all that it shows."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from lstmr.manifests.errors import counted
from lstmr.manifests.schema import DEFAULT_VARIANT
from lstmr.model.report import charts, gallery
from lstmr.model.report.figures import MOST_COUNTED, sample, shuffled, variant_figures
from lstmr.model.report.outcomes import fates, pairings
from lstmr.model.report.runs import run_figures
from lstmr.model.report.scene_text import SceneText
from lstmr.pipeline.files import writing_output
from lstmr.pipeline.prepared.variant import Variant, variant_names
from lstmr.pipeline.records import Point
from lstmr.version import __version__


def write_report(
    work: Path | str,
    output: Path | str,
    *,
    runs: Sequence[str] = (),
    variants: Sequence[str] = (),
    split: str | None = None,
    images: int = 300,
    title: str | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    """Write the page, and return the JSON of `lstmr report`.

    The gallery samples `split` first, and then the other splits. Runs are scored on it, or else on "val".
    """
    work, output = Path(work), Path(output)
    names = variants or sorted(variant_names(work), key=lambda name: name != DEFAULT_VARIANT)
    opened = {name: Variant(work, name) for name in names or [DEFAULT_VARIANT]}
    scored = run_figures(work, list(dict.fromkeys(runs)), split or "val", device)
    opened |= {run.variant: Variant(work, run.variant) for run in scored if run.variant not in opened}
    prepared = list(opened.values())
    items = list({str(item.id): item for variant in prepared for item in variant.items}.values())
    if scored:
        wanted = set(scored[0].captions)
    else:
        wanted = {str(item.id) for item in prepared[0].split(split)} if split else set()
    order = sorted(shuffled(items), key=lambda item: str(item.id) not in wanted)
    counted_items = sample(items, MOST_COUNTED)
    scene_text = SceneText(prepared, counted_items)
    figures = [variant_figures(variant, counted_items, scene_text) for variant in prepared]

    templates = _templates()
    templates.globals |= {
        "runs": scored,
        "split": split or "val",
        "engines": {variant.name: variant.ocr for variant in figures},
    }
    chosen = gallery.choose(order, [variant.missed.values() for variant in figures], images)
    cards = gallery.render(chosen, scene_text, scored, templates.get_template("card.html"))
    in_gallery = [item for item in order if str(item.id) in cards.html]
    script = _asset("report.js")
    page = templates.get_template("page.html").render(
        title=title or work.resolve().name,
        version=__version__,
        images=len(items),
        captions=sum(len(item.captions) for item in items),
        splits=Counter(item.split for item in items),
        shown_splits=sorted({item.split for item in in_gallery}),
        variants=figures,
        fates=[fates(run, items, scene_text) for run in scored],
        pairings=pairings(scored),
        charts=charts.training_charts(scored),
        frame=charts,
        gallery=cards,
        cards=[cards.html[str(item.id)] for item in in_gallery],
        style=_asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with writing_output(output) as temporary:
        size = temporary.write_bytes(page.encode(errors="replace"))  # File names need not be Unicode.
    return {"output": str(output), "images": len(items), "shown": len(in_gallery), "bytes": size}


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / name).read_text(encoding="utf-8"))


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: str(_asset(name))),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "thousands": "{:,}".format,
        "counted": counted,
        "percent": "{:.1%}".format,
        "points": _points,
        "clip": _clip,
    }
    return templates


def _points(points: Iterable[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _clip(value: object, length: int = 60) -> str:
    text = str(value)
    return text if len(text) <= length else text[:length] + "…"
