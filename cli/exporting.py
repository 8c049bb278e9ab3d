"""`lstmr export`."""

from pathlib import Path

import click

from lstmr.cli.common import echo, json_option, print_json, variant_option, work_argument
from lstmr.manifests.errors import counted


@click.command()
@work_argument
@click.option(
    "--format", "kind", type=click.Choice(["mmf", "parquet", "ocr"]), default="mmf", show_default=True
)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    help="For mmf and parquet, a new folder or an earlier export to replace. For ocr, a new .jsonl file.",
)
@variant_option
@json_option
def export(work: Path, kind: str, output: Path, variant: str, as_json: bool) -> None:
    """Write a data set for other models (parquet) or M4C-Captioner (mmf), or the OCR to correct (ocr)."""
    from lstmr.pipeline.prepared.mmf_export import export_mmf
    from lstmr.pipeline.prepared.ocr_export import export_ocr
    from lstmr.pipeline.prepared.parquet_export import export_parquet
    from lstmr.pipeline.prepared.variant import Variant

    if kind != "ocr" and output.is_file():
        raise click.BadParameter(f"{output} is a file, and --format {kind} writes a folder.", param_hint="-o")
    write = {"mmf": export_mmf, "parquet": export_parquet, "ocr": export_ocr}[kind]
    result = write(Variant(work, variant), output)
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
        for path in result.get("files") or filter(
            None, [*result["imdb"], result["object_features"], result["ocr_features"]]
        ):
            echo(f"  {path}")
