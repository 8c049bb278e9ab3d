"""On-demand stages. Each has an inventory of its own, so that it cannot change the variant."""

from contextlib import suppress
from pathlib import Path

from lstmr.manifests.errors import InputError
from lstmr.pipeline.execution.catalog import Catalog, inspect_pixels
from lstmr.pipeline.execution.inventory import Inventory
from lstmr.pipeline.execution.preparation import Cluster, Preparation
from lstmr.pipeline.stages.base import IMAGE, Stage
from lstmr.pipeline.store.requests import save_request
from lstmr.pipeline.store.snapshot import Table, repair_command
from lstmr.pipeline.work import locked


def complete(work: Path, variant: str, table: Table, stage: Stage, label: str, cluster: Cluster) -> Inventory:
    """Compute what a variant's images lack of one stage. `status` and `show` know it as `label`."""
    catalog = Catalog(table.items, table.sizes, {IMAGE: list(table.columns[IMAGE])})
    for row, item in enumerate(catalog.items):
        if item.path is None:
            catalog.fail(row, f'no folder of images is given for the split "{item.split}"')
    inventory = Inventory(work, [stage], catalog)
    request = inventory.nodes[stage.name]._replace(name=label)
    if not inventory.lacking() and not inventory.store.has_parts(request.folder):
        with suppress(OSError):  # A read-only WORK can still be read.
            save_request(work, variant, request)
        return inventory
    with locked(work):
        save_request(work, variant, request)  # First, so that `gc` spares what a killed run has made.
        inventory.refresh(stage.name)  # Whoever held the lock may have done the work.
        for row in inventory.lacking():  # Other pixels must not be stored under the prepared ones' key.
            item = catalog.items[row]
            try:
                if inspect_pixels(item)[0] != catalog.columns[IMAGE][row]:
                    catalog.fail(row, f"{item.path} has changed. Run: {repair_command(work, variant)}")
            except InputError as error:
                catalog.fail(row, str(error))
        inventory.refresh()
        Preparation(inventory, cluster).run()
    return inventory
