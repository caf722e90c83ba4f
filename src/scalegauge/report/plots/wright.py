"""The Wright map: persons, facet levels and items on one scale."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from scalegauge.report.plots.canvas import (
    BLUE,
    GREY,
    RED,
    SKY,
    Page,
    Plot,
    blank,
    by,
    label,
    labels,
    name_rows,
    pages,
    rows_height,
)
from scalegauge.report.plots.source import Source

MOST_NAMED_LEVELS, AT_EACH_END = 25, 6
PERSONS_HEIGHT = 1.1


def _facet_rows(source: Source) -> list[tuple[str, pd.Series]]:
    """A row for each level. In a large facet, those between the harshest and the most lenient share one."""
    if not source.has("facets", "facet", "level", "estimate"):
        return []
    rows = []
    for facet, part in by(source["facets"].dropna(subset="estimate"), "facet"):
        ordered = part.sort_values("estimate", ascending=False, kind="stable")
        names = (f"{label(facet, 16)} {own}" for own in labels(ordered["level"], 20))
        own = [(name, ordered["estimate"].iloc[[place]]) for place, name in enumerate(names)]
        if len(own) > MOST_NAMED_LEVELS:
            rest = ordered["estimate"].iloc[AT_EACH_END:-AT_EACH_END]
            own[AT_EACH_END:-AT_EACH_END] = [(f"{label(facet, 16)}: {len(rest):,} more", rest)]
        rows += own
    return rows


def _persons(axes: Axes, bins: pd.DataFrame) -> None:
    axes.bar(bins["lower"], bins["count"], bins["upper"] - bins["lower"], align="edge", color=SKY, ec="white", lw=0.4)
    axes.locator_params(axis="y", nbins=3, integer=True)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set_ylabel("Persons")


def _facets(axes: Axes, rows: list[tuple[str, pd.Series]]) -> None:
    for row, (_, estimates) in enumerate(rows):
        look = {"marker": "s"} if len(estimates) == 1 else {"marker": "|", "ms": 8, "alpha": 0.6}
        axes.plot(estimates, np.full(len(estimates), row), ls="", color=RED, rasterized=len(estimates) > 500, **look)
    name_rows(axes, [name for name, _ in rows])
    axes.set_ylabel("Facets" * (len(rows) > 1))


def _items(axes: Axes, page: Page, thresholds: pd.DataFrame) -> None:
    row_of = {item: row for row, item in enumerate(page.keys)}
    steps = thresholds[thresholds["item"].isin(page.keys) & thresholds["item"].duplicated(keep=False)]
    for item, part in by(steps[np.isfinite(steps["measure"].astype(float))], "item"):
        row = row_of[item]
        axes.plot(part["measure"], np.full(len(part), row), "o-", color=GREY, lw=0.7, ms=8.5, mfc="white", mew=0.6)
        for measure, category in zip(part["measure"], part["category"], strict=True):
            axes.text(measure, row, label(category, 3), size=5.5, ha="center", va="center_baseline", in_layout=False)
    axes.plot(page.frame["estimate"], page.frame["item"].map(row_of), "|", color=BLUE, ms=12, mew=2.2, zorder=1.9)
    name_rows(axes, labels(page.keys))
    axes.set_ylabel("Items" * (len(row_of) > 1))


def wright_map(source: Source) -> Iterator[Plot]:
    items = source["items"].dropna(subset="estimate").sort_values("estimate", ascending=False, kind="stable")
    bins, thresholds, facets = source["person_distribution"], source["thresholds"], _facet_rows(source)
    placed = pd.concat([bins["lower"], bins["upper"], thresholds["measure"], *(row for _, row in facets)]).astype(float)
    low, high = placed[np.isfinite(placed)].agg(["min", "max"])
    note = "Upright bars are item locations, the hardest on top."
    if thresholds["item"].duplicated().any():
        note += " A circle marks the measure at which the chance of reaching the numbered answer is one half."
    note += " A facet level further right is harsher." * bool(facets)
    for page in pages(items, "item"):
        heights = [PERSONS_HEIGHT, *[0.1 + 0.17 * len(facets)] * bool(facets), rows_height(len(page.keys), 0.1)]
        figure = blank(sum(heights) + 0.6)
        panels = figure.subplots(len(heights), 1, sharex=True, height_ratios=heights)
        _persons(panels[0], bins)
        if facets:
            _facets(panels[1], facets)
        _items(panels[-1], page, thresholds)
        panels[-1].set(xlim=(low - 0.03 * (high - low), high + 0.03 * (high - low)), xlabel="Measure (logits)")
        for axes in panels:
            axes.grid(axis="x" if axes is panels[0] else "both")
        yield page.plot("wright_map", "Wright map", note, figure)
