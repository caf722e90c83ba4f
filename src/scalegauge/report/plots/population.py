"""Plots of population estimates."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from scalegauge.report.plots.canvas import (
    COLOURS,
    INK,
    Plot,
    blank,
    by,
    intervals,
    label,
    labels,
    legend,
    line_style,
    name_rows,
    ordered_colours,
    pages,
    rows_height,
    single,
    stacked_shares,
    statistic,
)
from scalegauge.report.plots.source import Source

MOST_PANELS = 9
MOST_NAMED_CUTS = 10


def _side_by_side(frame: pd.DataFrame, key: str, are_shares: bool = False) -> Figure:
    """A panel for each statistic, with a row for each value of `key`."""
    panels, keys = by(frame, "name")[:MOST_PANELS], frame[key].unique().tolist()
    columns = 2 if len(panels) == 4 else min(3, len(panels))
    rows = -(-len(panels) // columns)
    figure = blank(rows * rows_height(len(keys), 0.65))
    figure.set_layout_engine("constrained", wspace=0.08, hspace=0.08)
    row_of = {each: row for row, each in enumerate(keys)}
    for position, (name, part) in enumerate(panels):
        axes = figure.add_subplot(rows, columns, position + 1)
        intervals(axes, part, part[key].map(row_of).to_numpy(float))
        name_rows(axes, [each * (position % columns == 0) for each in labels(keys)])
        axes.set_xlabel(textwrap.fill(statistic(name, 44), 72 // columns, break_long_words=False))
        axes.locator_params(axis="x", nbins=8 if columns == 1 else 4)
        axes.ticklabel_format(axis="x", useOffset=False)
        axes.margins(x=0.08)
        if are_shares:
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.grid()
    return figure


def estimates(source: Source) -> Iterator[Plot]:
    frame = source["estimates"]
    frame = frame[frame["name"].isin(["mean", "expected_score"])]
    frame = frame.assign(name=frame["outcome"]) if "outcome" in frame else frame
    frame = frame.drop_duplicates(["name", "group"])
    if frame["group"].nunique() > 1:
        for page in pages(frame, "group"):
            note = f"Bars show the {source.interval}."
            yield page.plot("estimates", "Estimates by group", note, _side_by_side(page.frame, "group"))


def _cut_points(axes: Axes, cuts: pd.DataFrame) -> str:
    """Draw them, and return what the note says of them."""
    style: dict[str, Any] = {"color": INK, "lw": 0.8, "linestyle": (0, (2, 2))}
    if len(cuts) > MOST_NAMED_CUTS:
        axes.vlines(cuts["measure"], 0, axes.dataLim.ymax * 1.08, **style)
        return f" The vertical lines are the {len(cuts)} cut points, too many to name here."
    # Each label stands above the curves, and a line lower than the last, so that none can cover another.
    top, bottom = axes.dataLim.ymax * (1.08 + 0.09 * len(cuts)), axes.dataLim.ymax * 1.08
    heights = np.linspace(top, bottom, len(cuts), endpoint=False)
    axes.vlines(cuts["measure"], 0, heights, **style)
    for measure, height, name in zip(cuts["measure"], heights, cuts["label"], strict=True):
        axes.annotate(f"{label(name, 30)} →", (measure, height), (3, 0), textcoords="offset points", va="top", size=8)
    return " Each vertical line is a cut point, named for the level that begins there."


def distribution(source: Source) -> Iterator[Plot]:
    figure, axes = single(3.2)
    every = by(source["population"], "group")
    groups, lines = every[: len(COLOURS)], []
    for position, (_, part) in enumerate(groups):
        lines += axes.plot(part["measure"], part["density"], **line_style(position))
    axes.fill_between(groups[0][1]["measure"], groups[0][1]["density"], color=COLOURS[0], alpha=0.12, lw=0)
    note = "The estimated distribution of true measures, without measurement error."
    note += f" The first {len(groups)} of {len(every):,} groups are drawn." * (len(groups) < len(every))
    if source.has("cut_points", "measure", "label"):
        note += _cut_points(axes, source["cut_points"])
    axes.set(xlabel="Measure (logits)", ylabel="Density", ylim=(0, 1.03 * axes.dataLim.ymax))
    axes.margins(x=0)
    if len(groups) > 1:
        legend(figure, lines, labels(group for group, _ in groups))
    yield Plot("population", "The population's distribution", note, figure)


def level_shares(source: Source) -> Iterator[Plot]:
    for page in pages(source["level_shares"], "group"):
        colours = ordered_colours(page.frame["level"].nunique())
        figure = stacked_shares(page.frame, "group", "estimate", colours, "Share of the population")
        note = f"The table of estimates gives each share's {source.interval}."
        yield page.plot("level_shares", "Share of the population at each level", note, figure)


def subscale_shares(source: Source) -> Iterator[Plot]:
    for page in pages(source["subscale_shares"], "subscale"):
        # Levels that are named for their scores have other names on each subscale, so the panels number them.
        levels, numbers = page.frame["level"], page.frame.groupby("subscale").cumcount() + 1
        are_shared = levels.nunique() == numbers.max()
        frame = page.frame.assign(name="share=" + (levels if are_shared else "level " + numbers.astype(str)))
        note = f"Bars show the {source.interval}." + " Level 1 is the lowest." * (not are_shared)
        yield page.plot(
            "subscale_shares", "Share at each level, by subscale", note, _side_by_side(frame, "subscale", True)
        )


def correction(source: Source) -> Iterator[Plot]:
    figure, statistics = _side_by_side(source["correction"], "step"), source["correction"]["name"].nunique()
    note = f"Bars show the {source.interval}."
    note += f" The first {MOST_PANELS} of {statistics:,} statistics are drawn." * (statistics > MOST_PANELS)
    yield Plot("correction", "The correction, step by step", note, figure)
