"""Training curves, laid out for an SVG of 360 by 190."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lstmr.model.report.runs import RunFigures
from lstmr.pipeline.records import Point

LEFT, RIGHT, TOP, BOTTOM = 44, 348, 10, 156

Series = dict[int, list[Point]]  # Epochs and values, by the run's number.


@dataclass
class Chart:
    title: str
    lines: Series  # In the SVG's coordinates.
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def training_charts(runs: Sequence[RunFigures]) -> list[Chart]:
    """Validation CIDEr-D, and a chart for each kind of loss, as their scales do not compare."""
    charts: dict[str, Series] = {}
    for run in runs:
        for entry in run.log:
            values = {"Validation CIDEr-D": entry["CIDEr-D"], f"Loss ({entry['objective']})": entry["loss"]}
            for title, value in values.items():
                if value is not None:
                    charts.setdefault(title, {}).setdefault(run.number, []).append((entry["epoch"], value))
    return [_chart(title, series) for title, series in charts.items()]


def _chart(title: str, series: Series) -> Chart:
    epochs, values = zip(*(point for points in series.values() for point in points), strict=True)
    x_ticks = _ticks(min(epochs), max(epochs), least_step=1)
    y_ticks = _ticks(min(0, *values), max(values), least_step=1e-4)

    def x(epoch: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (epoch - x_ticks[0]) / (x_ticks[-1] - x_ticks[0]), 1)

    def y(value: float) -> float:
        return round(BOTTOM + (TOP - BOTTOM) * (value - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]), 1)

    lines = {run: [(x(epoch), y(value)) for epoch, value in points] for run, points in series.items()}
    return Chart(title, lines, [(x(at), f"{at:g}") for at in x_ticks], [(y(at), f"{at:g}") for at in y_ticks])


def _ticks(low: float, high: float, least_step: float) -> list[float]:
    """Two to seven round numbers that span the range."""
    rough = max((high - low) / 5, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    first = math.floor(low / step)
    return [at * step for at in range(first, max(math.ceil(high / step), first + 1) + 1)]
