"""Getting a run its inputs: stages that are missing are computed first, and then the variant is only read."""

from collections.abc import Sequence
from pathlib import Path

from lstmr.pipeline.execution.on_demand import complete
from lstmr.pipeline.execution.preparation import Cluster
from lstmr.pipeline.prepared.run_inputs import RunInputs
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.records import Item
from lstmr.pipeline.stages.base import Wanted


def open_inputs(
    variant: Variant,
    stages: Wanted,
    cluster: Cluster,
    run: Path | None = None,
    only: Sequence[Item] | None = None,
) -> RunInputs:
    """`run` is the folder of the run that must be able to read them. `only` spares the other images."""
    ids = None if only is None else {item.id for item in only}
    return RunInputs(
        variant, stages, complete(variant.work, variant.name, stages, cluster.checked(), ids), run
    )
