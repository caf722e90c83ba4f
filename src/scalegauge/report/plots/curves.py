"""Curves of an item response model against the measure."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from scalegauge.report.plots.canvas import (
    BLUE,
    RED,
    WIDTH,
    NotebookFigure,
    Page,
    Plot,
    blank,
    by,
    label,
    legend,
    ordered_colours,
    pages,
)
from scalegauge.report.plots.source import Source

PANELS_A_PAGE = 24


def _panels(page: Page, y_name: str) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """A panel for each item. Laid out by hand: an automatic layout of 200 panels takes many seconds."""
    items = len(page.keys)
    columns = items if items <= 3 else 2 if items == 4 else 3 if items <= 9 else 4
    rows = -(-items // columns)
    height = 0.45 + rows * {1: 2.6, 2: 2.0, 3: 1.6, 4: 1.2}[columns]
    figure = NotebookFigure(figsize=(WIDTH, height))
    margins = {"left": 0.095, "right": 0.985, "bottom": 0.5 / height, "top": 1 - 0.25 / height}
    grid = figure.add_gridspec(rows, columns, hspace=0.12 * columns - 0.1, wspace=0.2, **margins)
    panels = []
    for position, (item, part) in enumerate(by(page.frame, "item")):
        axes = figure.add_subplot(grid[position])
        axes.set_title(label(item, 84 // columns), size=8, pad=3, y=1)
        axes.set_xlim(page.frame["measure"].min(), page.frame["measure"].max())
        axes.tick_params(labelsize=7, length=2, pad=2)
        # Ticks are most of the time that a panel takes, so only the outer panels have them.
        lowest = position >= items - columns
        axes.xaxis.set_major_locator(
            MaxNLocator(5 if columns > 2 else 9, steps=[1, 2, 5, 10]) if lowest else NullLocator()
        )
        axes.xaxis.set_label_coords(0, 0)
        axes.yaxis.set_label_coords(0, 0)
        panels.append((axes, part))
    figure.supxlabel("Measure (logits)", y=0.06 / height)
    figure.supylabel(y_name, x=0.008)
    return figure, panels


def _is_leftmost(axes: Axes) -> bool:
    return axes.get_position().x0 < 0.1


def category_curves(source: Source) -> Iterator[Plot]:
    for page in pages(source["category_curves"], "item", PANELS_A_PAGE):
        figure, panels = _panels(page, "Probability")
        for axes, frame in panels:
            categories = by(frame, "category")
            for (category, part), colour in zip(categories, ordered_colours(len(categories)), strict=True):
                measure, probability = part["measure"].to_numpy(), part["probability"].to_numpy()
                axes.plot(measure, probability, color=colour, lw=1.1)
                inset = len(measure) // 15
                peak = np.clip(probability.argmax(), inset, len(measure) - 1 - inset)
                if probability.max() > 0:
                    axes.text(measure[peak], probability[peak] + 0.02, label(category, 8), size=6.5, ha="center")
            axes.set_ylim(0, 1.13)
            ticks = {0: "0", 0.5: ".5", 1: "1"} if _is_leftmost(axes) else {}
            axes.set_yticks(list(ticks), list(ticks.values()))
        note = "Each curve is the probability of the answer that is printed at its peak."
        yield page.plot("category_curves", "Category response curves", note, figure)


def expected_scores(source: Source) -> Iterator[Plot]:
    observed = dict(by(source["observed_scores"], "item"))
    for page in pages(source["expected_scores"], "item", PANELS_A_PAGE):
        figure, panels = _panels(page, "Item score")
        for item, (axes, part) in zip(page.keys, panels, strict=True):
            axes.plot(part["measure"].to_numpy(), part["expected"].to_numpy(), color=BLUE, lw=1.2)
            if item in observed:
                points = observed[item]
                axes.plot(points["measure"].to_numpy(), points["observed"].to_numpy(), "o", color=RED, ms=3)
            low, high = np.floor(axes.dataLim.ymin), np.ceil(axes.dataLim.ymax)
            axes.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
        alike = len({axes.get_ylim() for axes, _ in panels}) == 1
        for axes, _ in panels:
            named = _is_leftmost(axes) or not alike
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True) if named else NullLocator())
        note = "The line is what the model expects. " + (
            "Each point is the mean score of persons with similar measures."
            if observed.keys() & set(page.keys)
            else "There are too few answers to draw observed means."
        )
        yield page.plot("expected_scores", "Expected and observed item scores", note, figure)


def information(source: Source) -> Iterator[Plot]:
    frame = source["information"]
    figure = blank(3.0)
    left = figure.subplots()
    right = left.twinx()
    lines = left.plot(frame["measure"], frame["information"], color=BLUE)
    lines += right.plot(frame["measure"], frame["se"], color=RED, linestyle="--")
    left.set(xlabel="Measure (logits)", ylabel="Information", ylim=(0, None))
    left.margins(x=0)
    right.set(ylabel="Standard error (logits)", ylim=(0, min(1.05 * frame["se"].max(), 5 * frame["se"].min())))
    right.spines["right"].set_visible(True)
    legend(figure, lines, ["Information (left)", "Standard error (right)"])
    yield Plot("information", "Test information and standard error", "For a person who answers each item once.", figure)
