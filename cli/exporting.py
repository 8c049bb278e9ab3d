"""`lstmr export`."""

from pathlib import Path

import click

from lstmr.cli.common import json_option, print_json, variant_option, work_argument
from lstmr.manifests.errors import counted


@click.command()
@work_argument
@click.option("--format", type=click.Choice(["mmf"]), default="mmf", show_default=True, expose_value=False)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="A new folder, or an earlier export to replace.",
)
@variant_option
@json_option
def export(work: Path, output: Path, variant: str, as_json: bool) -> None:
    """Write tokens, captions and features as the files that M4C-Captioner reads."""
    from lstmr.pipeline.prepared.mmf_export import export_mmf
    from lstmr.pipeline.prepared.variant import Variant

    result = export_mmf(Variant(work, variant), output)
    if as_json:
        return print_json(result)
    click.echo(f"Exported {counted(result['images'], 'image')}:")
    for path in filter(None, [*result["imdb"], result["object_features"], result["ocr_features"]]):
        click.echo(f"  {path}")
