"""`caption`."""

import sys
from dataclasses import asdict
from pathlib import Path

import click

from lstmr.cli.common import device_option, echo, json_option, may_exist, print_json


def _existing(
    _context: click.Context, _argument: click.Parameter, values: tuple[str, ...]
) -> tuple[str, ...]:
    if wrong := [value for value in values if not may_exist(value)]:
        raise click.BadParameter(f"{wrong[0]} does not exist.")
    return values


@click.command()
@click.argument("run", type=click.Path(path_type=Path))
@click.argument("images", nargs=-1, required=True, callback=_existing)
@click.option(
    "--ocr", multiple=True, metavar="ENGINE", help="Use this OCR, such as file:PATH, not the run's."
)
@click.option(
    "--label", multiple=True, metavar="NAME", help="A class name, for a run that was trained on labels."
)
@click.option("--plain", is_flag=True, help="Lower case and no full stop, as captions are scored.")
@click.option(
    "--plot", type=click.Path(file_okay=False, path_type=Path), help="Draw each result into this folder."
)
@device_option
@json_option
def caption(
    run: Path,
    images: tuple[str, ...],
    ocr: tuple[str, ...],
    label: tuple[str, ...],
    plain: bool,
    plot: Path | None,
    device: str,
    as_json: bool,
) -> None:
    """Caption images, or folders, archives or URLs of them, with a trained run."""
    import lstmr
    from lstmr.pipeline.files import fitting_name, naming

    errors: list[lstmr.InputError] = []
    captioner = lstmr.Captioner.load(run, device=device, ocr=ocr)
    captions = captioner(images, labels=label, as_scored=plain, on_error=errors.append)
    if as_json:
        print_json(
            [{"image": c.image, "caption": c.caption, "words": list(map(asdict, c.words))} for c in captions]
        )
    else:
        for each in captions:
            echo(f"{each.image}: {each.caption}")
            for word in (word for word in each.words if word.source == "ocr"):
                corners = " ".join(f"{x:.0f},{y:.0f}" for x, y in word.quad or ())
                echo(f"  copied {word.text}" + (f" from {corners}" if corners else ""))
    if plot:
        plot.mkdir(parents=True, exist_ok=True)
        taken: set[str] = set()
        for number, each in enumerate(captions):
            stem = Path(str(each.image)).stem
            stem = f"{stem}.{number}" if stem in taken else stem
            taken.add(stem)
            # A suffix of its own, so that plotting into the images' folder replaces none of them.
            path = plot / f"{fitting_name(stem, len('.plot.png'))}.plot.png"
            with naming(path):
                each.plot().save(path)
    for error in errors:
        echo(f"Error: {error}", err=True)
    if errors:
        sys.exit(1 if captions else 2)
