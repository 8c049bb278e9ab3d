"""Writing the report: one HTML file that holds all that it shows."""

import base64
import hashlib
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from lstmr.manifests.errors import counted
from lstmr.manifests.schema import DEFAULT_VARIANT
from lstmr.model.report import charts
from lstmr.model.report.cards import make_card
from lstmr.model.report.figures import shuffled, variant_figures
from lstmr.model.report.runs import RunFigures, run_figures
from lstmr.pipeline.files import writing_output
from lstmr.pipeline.prepared.variant import Variant, variant_names
from lstmr.pipeline.progress import shown
from lstmr.pipeline.records import Item, Point
from lstmr.version import __version__

GALLERY_BYTES = 17_000_000  # Mail adds a third, and most mailboxes take 25 MB.

log = logging.getLogger(__name__)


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
    chosen = sorted(shuffled(items), key=lambda item: str(item.id) not in wanted)[:images]

    templates = _templates()
    cards = _gallery(chosen, prepared, scored, templates.get_template("card.html"))
    script = _asset("report.js")
    page = templates.get_template("page.html").render(
        title=title or work.resolve().name,
        version=__version__,
        images=len(items),
        captions=sum(len(item.captions) for item in items),
        splits=Counter(item.split for item in items),
        shown_splits=sorted({item.split for item in chosen[: len(cards)]}),
        variants=[variant_figures(variant) for variant in prepared],
        runs=scored,
        split=split or "val",
        charts=charts.training_charts(scored),
        frame=charts,
        cards=cards,
        style=_asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with writing_output(output) as temporary:
        size = temporary.write_bytes(page.encode(errors="replace"))  # File names need not be Unicode.
    return {"output": str(output), "images": len(items), "shown": len(cards), "bytes": size}


def _gallery(
    items: list[Item], variants: list[Variant], runs: list[RunFigures], template: jinja2.Template
) -> list[Markup]:
    cards: list[Markup] = []
    known = [{str(item.id) for item in variant.items} for variant in variants]
    room = GALLERY_BYTES
    for item in shown(items, "Drawing", len(items)):
        having = [variant for variant, ids in zip(variants, known, strict=True) if str(item.id) in ids]
        card = template.render(card=make_card(item, having, runs), number=len(cards), named=len(variants) > 1)
        room -= len(card.encode(errors="replace"))
        if room < 0:
            log.info(
                "The gallery ends after %d images, so that the page stays small enough to mail.", len(cards)
            )
            break
        cards.append(Markup(card))  # The template has escaped what it was given.
    return cards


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
