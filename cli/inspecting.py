"""`status`, `show`, `verify` and `gc`."""

import sys
from pathlib import Path

import click

from lstmr.cli.common import json_option, print_json, print_table, variant_option, work_argument
from lstmr.manifests.errors import counted

OBJECTS_SHOWN = 10


@click.command()
@work_argument
@json_option
def status(work: Path, as_json: bool) -> None:
    """Say what is done and what is missing."""
    from lstmr.pipeline.prepared import maintenance

    report = maintenance.status(work)
    if as_json:
        return print_json(report)
    rows = []
    for name, variant in report["variants"].items():
        missing = ", ".join(
            f"{stage} {count}" for stage, count in (variant["missing"] or {}).items() if count
        )
        rows.append(
            [name, variant["images"], len(variant["failed"]), variant["problem"] or missing or "nothing"]
        )
    print_table(["variant", "images", "failed", "missing"], rows)
    click.echo(f"Store: {report['bytes'] / 1e6:,.0f} MB. Runs: {', '.join(report['runs']) or 'none'}.")


@click.command()
@work_argument
@click.argument("image_id")
@variant_option
@click.option(
    "--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw the boxes into this picture."
)
@json_option
def show(work: Path, image_id: str, variant: str, plot: Path | None, as_json: bool) -> None:
    """Show all that is stored for one image."""
    from lstmr.pipeline.prepared.describe import describe
    from lstmr.pipeline.prepared.variant import Variant

    prepared = Variant(work, variant)
    item = prepared.item(image_id)
    if plot:
        from lstmr.model.report import plot as plots

        if plot.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp", ".pdf"):
            raise click.BadParameter("name a .png, .jpg, .webp or .pdf file.", param_hint="--plot")
        plot.parent.mkdir(parents=True, exist_ok=True)
        plots.plot(
            prepared.picture(item), prepared.size(item), prepared.words(item), prepared.regions(item)
        ).save(plot)
    stored = describe(prepared, item)
    if as_json:
        return print_json(stored)
    size = f"{stored['width']}×{stored['height']}" if stored["width"] else "size unknown"
    click.echo(f"{item.id} ({item.split}, {size}) {item.path or ''}")
    tokens = (
        [n, t["text"], _rounded(t["confidence"]), _corners(t["quad"])] for n, t in enumerate(stored["ocr"])
    )
    print_table(["token", "text", "confidence", "corners"], tokens)
    objects = sorted(stored["objects"], key=lambda each: -(each["score"] or 0))[:OBJECTS_SHOWN]
    boxes = (
        [o["label"], _rounded(o["score"]), _corners(o["box"] and [o["box"][:2], o["box"][2:]])]
        for o in objects
    )
    print_table([f"object ({len(objects)} of {len(stored['objects'])})", "score", "box"], boxes)
    for caption in stored["captions"]:
        click.echo(
            " ".join(w["word"] + (str(w["ocr_matches"]) if w["type"] == "ocr" else "") for w in caption)
        )
    if stored["captions"]:
        click.echo("word[n] is copied from token n; word[] is text that the OCR missed.")


def _rounded(value: float | None) -> str | None:
    return None if value is None else f"{value:.2f}"


def _corners(points: list[list[float]] | None) -> str | None:
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in points) if points else None


@click.command()
@work_argument
@variant_option
@json_option
def verify(work: Path, variant: str, as_json: bool) -> None:
    """Check that a variant's shards are complete and unaltered."""
    from lstmr.pipeline.prepared import maintenance
    from lstmr.pipeline.store.snapshot import repair_command

    report = maintenance.verify(work, variant)
    if as_json:
        print_json(report)
    elif report["ok"]:
        failed = f" {len(report['failed'])} failed images are not in it." if report["failed"] else ""
        click.echo(f"Intact. Digest: {report['digest']}.{failed}")
    if not report["ok"]:
        click.echo("\n".join([*report["problems"], f"To repair: {repair_command(work, variant)}"]), err=True)
        sys.exit(1)


@click.command()
@work_argument
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@json_option
def gc(work: Path, dry_run: bool, as_json: bool) -> None:
    """Remove the shards that no variant or run uses."""
    from lstmr.pipeline.prepared import maintenance

    report = maintenance.gc(work, dry_run)
    if as_json:
        return print_json(report)
    verb = "Would remove" if dry_run else "Removed"
    click.echo(f"{verb} {counted(len(report['removed']), 'file')}, {report['bytes'] / 1e6:,.1f} MB.")
