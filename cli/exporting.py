"""`lstmr export`."""

from pathlib import Path

import click

from lstmr.cli.common import echo, json_option, print_json, variant_option, work_argument
from lstmr.manifests.errors import counted


@click.command()
@work_argument
@click.option("--format", "kind", type=click.Choice(["mmf", "ocr"]), default="mmf", show_default=True)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    help="For mmf, a new folder or an earlier export to replace. For ocr, a new .jsonl file.",
)
@variant_option
@json_option
def export(work: Path, kind: str, output: Path, variant: str, as_json: bool) -> None:
    """Write the files that M4C-Captioner reads (mmf), or the tokens, to be corrected and given back (ocr)."""
    from lstmr.pipeline.prepared.mmf_export import export_mmf
    from lstmr.pipeline.prepared.ocr_export import export_ocr
    from lstmr.pipeline.prepared.variant import Variant

    if kind == "mmf" and output.is_file():
        raise click.BadParameter(f"{output} is a file, and --format mmf writes a folder.", param_hint="-o")
    result = (export_mmf if kind == "mmf" else export_ocr)(Variant(work, variant), output)
    if as_json:
        print_json(result)
    elif kind == "ocr":
        echo(
            f"Wrote the tokens of {counted(result['images'], 'image')}. Correct them, and then:\n"
            f"  lstmr prepare {work} --variant corrected --ocr file:{output}",
            err=True,
        )
    else:
        click.echo(f"Exported {counted(result['images'], 'image')}:")
        for path in filter(None, [*result["imdb"], result["object_features"], result["ocr_features"]]):
            click.echo(f"  {path}")
