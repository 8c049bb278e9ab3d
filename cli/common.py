"""Options and printing that several commands share."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

work_argument = click.argument("work", type=click.Path(exists=True, file_okay=False, path_type=Path))
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
variant_option = click.option(
    "--variant", default="default", metavar="NAME", help="A named choice of engines."
)
device_option = click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True
)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(name, overflow="fold") for name in header), box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*("–" if cell is None else str(cell) for cell in row))
    # Cells hold users' text, which must not be read as markup.
    Console(markup=False, emoji=False, highlight=False).print(table)
