"""A grid of small panels, one for each item, all drawn on one pair of axes.

Matplotlib takes far longer to set up a pair of axes than to draw a few curves on it, and a test may have 200 items.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from scalegauge.arrays import Floats
from scalegauge.report.plots.canvas import WIDTH, NotebookFigure, labels

Range = tuple[float, float]

# In inches.
LEFT, RIGHT, TOP, BOTTOM = 0.62, 0.1, 0.25, 0.5
GAP = 0.3
TICK = 0.03
ROW_HEIGHTS = {1: 2.6, 2: 2.0, 3: 1.6, 4: 1.2}  # by the number of columns


@dataclass(frozen=True)
class Panel:
    """One item's part of the page."""

    axes: Axes
    corner: tuple[float, float]  # lower left, in inches
    size: tuple[float, float]
    x_range: Range
    y_range: Range

    def at(self, x: ArrayLike, y: ArrayLike) -> Floats:
        """Where points of the panel lie on the page: points x 2."""
        low, high = np.transpose([self.x_range, self.y_range])
        return self.corner + (np.column_stack(np.broadcast_arrays(x, y)) - low) / (high - low) * self.size

    def curves(self, curves: Sequence[tuple[ArrayLike, ArrayLike]], **style: Any) -> None:
        self.axes.add_collection(LineCollection([self.at(x, y) for x, y in curves], **style), autolim=False)

    def band(self, x: ArrayLike, lower: ArrayLike, upper: ArrayLike, **style: Any) -> None:
        self.axes.fill(*np.vstack([self.at(x, lower), self.at(x, upper)[::-1]]).T, lw=0, **style)

    def points(self, x: ArrayLike, y: ArrayLike, **style: Any) -> None:
        self.axes.plot(*self.at(x, y).T, "o", **style)

    def text(self, x: float, y: float, text: str, shift: tuple[float, float] = (0, 0), **style: Any) -> None:
        across, up = self.at(x, y)[0] + shift
        self.axes.text(across, up, text, **style)

    def frame(self, title: str, x_ticks: Mapping[float, str], y_ticks: Mapping[float, str]) -> None:
        """The title, two rules, and ticks. A tick's name may be empty."""
        (left, right), (bottom, top) = self.x_range, self.y_range
        rules = [self.at([left, left, right], [top, bottom, bottom])]
        rules += [self.at(x, bottom) - [(0, 0), (0, TICK)] for x in x_ticks]
        rules += [self.at(left, y) - [(0, 0), (TICK, 0)] for y in y_ticks]
        self.axes.add_collection(LineCollection(rules, colors="black", linewidths=0.7), autolim=False)
        self.text((left + right) / 2, top, title, (0, 0.04), size=8, ha="center")
        for x in filter(x_ticks.get, x_ticks):
            self.text(x, bottom, x_ticks[x], (0, -2 * TICK), size=7, ha="center", va="top")
        for y in filter(y_ticks.get, y_ticks):
            self.text(left, y, y_ticks[y], (-2 * TICK, 0), size=7, ha="right", va="center_baseline")


def ticks_within(limits: Range, most: int, integer: bool = False) -> dict[float, str]:
    """Round values with their names."""
    values = MaxNLocator(most, steps=[1, 2, 5, 10], integer=integer).tick_values(*limits)
    return {value: f"{value + 0.0:g}".replace("-", "−") for value in values if limits[0] <= value <= limits[1]}


def panel_grid(
    items: Sequence[object], x_range: Range, y_scales: Sequence[tuple[Range, Mapping[float, str]]], y_name: str
) -> tuple[Figure, list[Panel]]:
    """A panel for each item, given its range and ticks. Ticks that all panels share are named at the edge only."""
    columns = len(items) if len(items) <= 3 else 2 if len(items) == 4 else 3 if len(items) <= 9 else 4
    rows = -(-len(items) // columns)
    height = TOP + BOTTOM - GAP + rows * ROW_HEIGHTS[columns]
    figure = NotebookFigure(figsize=(WIDTH, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(0, height))
    axes.set_axis_off()
    step = ((WIDTH - LEFT - RIGHT + GAP) / columns, ROW_HEIGHTS[columns])
    x_ticks, alike = ticks_within(x_range, 5 if columns > 2 else 9), all(each == y_scales[0] for each in y_scales)
    panels = []
    for place, (title, (y_range, y_ticks)) in enumerate(zip(labels(items, 84 // columns), y_scales, strict=True)):
        row, column = divmod(place, columns)
        corner = (LEFT + column * step[0], BOTTOM + (rows - 1 - row) * step[1])
        panels.append(Panel(axes, corner, (step[0] - GAP, step[1] - GAP), x_range, y_range))
        panels[-1].frame(
            title,
            x_ticks if place >= len(items) - columns else dict.fromkeys(x_ticks, ""),
            y_ticks if column == 0 or not alike else dict.fromkeys(y_ticks, ""),
        )
    figure.supxlabel("Measure (logits)", y=0.06 / height)
    figure.supylabel(y_name, x=0.008)
    return figure, panels
