"""On-demand stages. Each has an inventory of its own, so that it cannot change the variant."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lstmr.manifests.errors import InputError
from lstmr.pipeline.execution.catalog import Catalog, pixel_digest
from lstmr.pipeline.execution.inventory import Inventory
from lstmr.pipeline.execution.preparation import Cluster, Preparation
from lstmr.pipeline.stages.base import IMAGE, Stage
from lstmr.pipeline.stages.registry import build_on_demand
from lstmr.pipeline.store.requests import Request, read_requests
from lstmr.pipeline.store.snapshot import Table, repair_command

log = logging.getLogger(__name__)


class Demand:
    """One on-demand stage with its options, for the images of a variant."""

    def __init__(
        self, work: Path, variant: str, stage: Stage, options: Mapping[str, Any], images: Table | Catalog
    ) -> None:
        self.work, self.variant = work, variant
        catalog = Catalog(images.items, images.sizes, {IMAGE: list(images.columns[IMAGE])})
        for row, item in enumerate(catalog.items):
            if item.path is None:
                catalog.fail(row, f'no folder of images is given for the split "{item.split}"')
            elif images.columns[IMAGE][row] is None:
                catalog.fail(row, f"{item.path} cannot be read")
        self.inventory = Inventory(work, [stage], catalog)
        self.request = Request(self.inventory.nodes[stage.name], dict(options))

    def is_met(self) -> bool:
        """Whether all records are there, and sealed."""
        return not self.inventory.lacking() and not self.inventory.store.has_parts(self.request.node.folder)

    def compute(self, cluster: Cluster) -> int:
        """Returns the number of images computed. WORK must be locked."""
        self.request.save(self.work, self.variant)  # First, so that `gc` spares what a killed run has made.
        catalog = self.inventory.catalog
        for row in self.inventory.lacking():  # Other pixels must not be stored under the prepared ones' key.
            item = catalog.items[row]
            try:
                if pixel_digest(item) != catalog.columns[IMAGE][row]:
                    catalog.fail(
                        row, f"{item.path} has changed. Run: {repair_command(self.work, self.variant)}"
                    )
            except (InputError, OSError) as error:
                catalog.fail(row, str(error))
        self.inventory.refresh()
        computed = Preparation(self.inventory, cluster).run()
        self.remember()
        return sum(computed.values())

    def remember(self) -> None:
        self.request.failed = self.inventory.catalog.failures()
        self.request.save(self.work, self.variant)


def demands(work: Path, variant: str, images: Table | Catalog) -> Iterator[Demand]:
    """Those that have been asked of a variant."""
    for request in read_requests(work, variant):
        try:
            (stage,) = build_on_demand({request.node.name: request.options}, work)
        except InputError as error:  # A model that was tried once and is gone must not stop the other stages.
            log.warning(
                f"{request.label} is left out: {error}\nTo drop it, delete {request.path(work, variant)}."
            )
        else:
            yield Demand(work, variant, stage, request.options, images)
