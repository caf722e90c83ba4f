"""Plots of a sum score's reliability."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from scalegauge.report.cells import printable
from scalegauge.report.headings import heading
from scalegauge.report.plots.canvas import (
    BLUE,
    GREEN,
    GREY,
    INK,
    MARKERS,
    ORANGE,
    PALE,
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
    stacked_shares,
    statistic,
)
from scalegauge.report.plots.source import Source
from scalegauge.words import decimal

MOST_SCALES = 12
MOST_COMPONENTS = 20
MOST_LOADED = 50
SALIENT = 0.2


def _as_coefficients(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: decimal(value).replace("-", "−"))


def _reliability_axis(axes: Axes, name: str = "Reliability") -> None:
    axes.set(ylim=(min(0, axes.dataLim.ymin), max(1, axes.dataLim.ymax)), ylabel=name)
    _as_coefficients(axes.yaxis)
    axes.grid(axis="y")


def _whole_numbers(axes: Axes, name: str) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.set_xlabel(name)


def coefficients(source: Source) -> Iterator[Plot]:
    """The quoted ones first. Of several scales or groups, only they are drawn."""
    frame = source["coefficients"].dropna(subset="estimate").query("name != 'autocorrelation'")
    keys = [key for key in ("scale", "group") if key in frame and frame[key].nunique() > 1]
    quoted = source["headline"].dropna(subset="estimate") if source.has("headline", "name", "estimate") else frame
    others = frame[~frame["name"].isin(quoted["name"]) & (not keys)]
    frame = pd.concat([quoted, others], ignore_index=True).reset_index(names="line")
    for page in pages(frame, "line"):
        names = [
            ", ".join([*(label(row[key], 20) for key in keys), statistic(row["name"])])
            for _, row in page.frame.iterrows()
        ]
        figure = blank(rows_height(len(names), 0.6 + 0.3 * (len(others) > 0)))
        axes = figure.subplots()
        is_quoted = (page.frame["line"] < len(quoted)).to_numpy()
        kinds = [own for own in (is_quoted, ~is_quoted) if own.any()]
        marks = [intervals(axes, page.frame[own], np.flatnonzero(own), int(own is not is_quoted)) for own in kinds]
        if len(marks) > 1:
            legend(figure, marks, ["Quoted", "For comparison"])
        name_rows(axes, names)
        axes.set(xlim=(min(0, axes.dataLim.xmin - 0.02), max(1, axes.dataLim.xmax)), xlabel="Coefficient")
        _as_coefficients(axes.xaxis)
        axes.grid()
        note = f"Points are estimates; bars show the {source.interval}."
        yield page.plot("coefficients", "Coefficients with their intervals", note, figure)


def variance_by_level(source: Source) -> Iterator[Plot]:
    for page in pages(source["variance_by_level"], "item"):
        frame = page.frame.assign(level=page.frame["level"].map(heading))
        colours = [*(BLUE, ORANGE, GREEN)[: frame["level"].nunique() - 1], "#D5D5D5"]
        figure = stacked_shares(frame, "item", "share", colours, "Share of variance")
        yield page.plot("variance_by_level", "Variance by level", "Each bar is the whole observed variance.", figure)


def _each_scale(
    frame: pd.DataFrame, name: str, title: str, note: str
) -> Iterator[tuple[pd.DataFrame, Callable[[Figure], Plot]]]:
    """Each scale's or group's part of a stacked table, and a function from its figure to its plot."""
    keys = [key for key in ("scale", "group") if key in frame]
    parts = list(frame.groupby(keys, sort=False, observed=True, dropna=False)) if keys else [((), frame)]
    if len(parts) > MOST_SCALES:
        note += f" The first {MOST_SCALES} of {len(parts):,} analyses are drawn; the tables have them all."
    for number, (which, part) in enumerate(parts[:MOST_SCALES], 1):
        own_title = printable(", ".join([title, *map(str, which)]))
        yield part, partial(Plot, name + f"_{number}" * (number > 1), own_title, note)


def loadings(source: Source) -> Iterator[Plot]:
    note = f"Standardised loadings. Those below {decimal(SALIENT)} are shown by their shade alone."
    for frame, plot in _each_scale(source["loadings"], "loadings", "Which items go together", note):
        # Items of one factor of the innermost level stand together.
        first = frame[frame["level"] == frame["level"].iloc[0]]
        items = first["item"].to_numpy()[np.argsort(pd.factorize(first["factor"])[0], kind="stable")][:MOST_LOADED]
        grids = {
            level: part.set_index("item").filter(regex="^loading_").dropna(axis=1, how="all").reindex(items)
            for level, part in by(frame, "level")
        }
        figure, widths = blank(rows_height(len(items))), [max(grid.shape[1], 1) for grid in grids.values()]
        panels = figure.subplots(1, len(grids), squeeze=False, sharey=True, width_ratios=widths)[0]
        for axes, (level, grid) in zip(panels, grids.items(), strict=True):
            values = grid.to_numpy(float)
            axes.imshow(values, cmap="RdBu", vmin=-1.6, vmax=1.6, aspect="auto")
            for row, column in np.argwhere(np.abs(values) >= SALIENT):
                axes.text(column, row, decimal(values[row, column]).replace("-", "−"), ha="center", va="center")
            axes.set_xticks(range(grid.shape[1]), labels([name.removeprefix("loading_") for name in grid], 12))
            axes.set(xlabel="Factor", title=statistic(level) * (len(grids) > 1))
            name_rows(axes, labels(items))
        left = len(first) - len(items)
        yield replace(drawn := plot(figure), note=drawn.note + f" {left:,} more items are in the table." * (left > 0))


def parallel_analysis(source: Source) -> Iterator[Plot]:
    note = "A component counts while its eigenvalue lies above the threshold."
    if source["parallel_analysis"]["component"].max() > MOST_COMPONENTS:
        note += f" The first {MOST_COMPONENTS} components are drawn."
    for frame, plot in _each_scale(source["parallel_analysis"], "parallel_analysis", "Parallel analysis", note):
        levels = by(frame, "level")
        figure = blank(2.8)
        panels = figure.subplots(1, len(levels), squeeze=False, sharey=True)[0]
        for axes, (level, part) in zip(panels, levels, strict=True):
            first = part.head(MOST_COMPONENTS)
            lines = axes.plot(first["component"], first["observed"], color=BLUE, marker="o")
            lines += axes.plot(first["component"], first["threshold"], color=GREY, linestyle="--")
            axes.axhline(0, color=PALE, lw=0.8, zorder=0)
            axes.set_title(statistic(level) * (len(levels) > 1))
            _whole_numbers(axes, "Component")
        panels[0].set_ylabel("Eigenvalue")
        legend(figure, lines, ["Observed", "Threshold from simulated data"])
        yield plot(figure)


def by_size(source: Source) -> Iterator[Plot]:
    figure = blank(3.5)
    axes = figure.subplots()
    lines, names = [], []
    iccs = by(source["reliability_by_size"].sort_values("icc", kind="stable"), "icc")
    for position, ((icc, part), colour) in enumerate(zip(iccs, ordered_colours(len(iccs)), strict=True)):
        current = "current" in part and bool(part["current"].any())
        style = {"color": INK, "lw": 2.2} if current else line_style(position) | {"color": colour}
        part = part.sort_values("size")
        lines += axes.plot(part["size"], part["reliability"], **style)
        names.append(f"ICC {decimal(icc, 3 if icc < 0.01 else 2)}" + " (present)" * current)
    if source.has("design_point", "size", "reliability"):
        point = source["design_point"]
        lines += axes.plot(point["size"], point["reliability"], "o", color=INK, ms=7, mfc="white", mew=1.8)
        names.append("Present design")
    _whole_numbers(axes, "Cluster size")
    _reliability_axis(axes, "Reliability of cluster means")
    axes.set_xlim(left=0)
    legend(figure, lines, names)
    note = "Each line holds the latent intraclass correlation (ICC) at one value."
    yield Plot("reliability_by_size", "Reliability of cluster means against cluster size and ICC", note, figure)


def _lines(frame: pd.DataFrame, x: str, y: str, axes: Axes) -> None:
    """One line for each coefficient, with its interval as a band if it has one."""
    groups, lines = by(frame, "name"), []
    for position, (_, part) in enumerate(groups):
        style = line_style(position)
        lines += axes.plot(
            part[x], part[y], **style, marker=MARKERS[position % len(MARKERS)] * (len(part) <= 30), ms=4, mfc="none"
        )
        if "lower" in part:
            limits = part["lower"].astype(float), part["upper"].astype(float)
            axes.fill_between(part[x], *limits, color=style["color"], alpha=0.15, lw=0)
    _reliability_axis(axes)
    if "name" in frame:
        legend(axes.get_figure(), lines, [statistic(name) for name, _ in groups])  # type: ignore[arg-type]


def by_items(source: Source) -> Iterator[Plot]:
    figure = blank(3.0)
    _lines(source["reliability_by_items"], "items", "reliability", axes := figure.subplots())
    _whole_numbers(axes, "Number of items")
    note = "Items that are added or removed are taken to be like the present ones."
    yield Plot("reliability_by_items", "Reliability against the number of items", note, figure)


def by_nuisance_icc(source: Source) -> Iterator[Plot]:
    note = "The data cannot tell which value on the horizontal axis is right."
    note += f" The band is the {source.interval}." * source.has("nuisance_icc", "lower")
    for frame, plot in _each_scale(source["nuisance_icc"], "nuisance_icc", "Reliability against the assumed ICC", note):
        figure = blank(3.0)
        _lines(frame, "nuisance_icc", "estimate", axes := figure.subplots())
        axes.set_xlabel("Assumed ICC of the individual (nuisance) factor")
        axes.locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])
        yield plot(figure)


def over_time(source: Source) -> Iterator[Plot]:
    frame = source["reliability_over_time"]
    places, occasions = pd.factorize(frame["occasion"])
    figure = blank(3.0)
    _lines(frame.assign(place=places), "place", "estimate", axes := figure.subplots())
    names = [label(each, 20) for each in occasions]
    step = -(-len(names) * (max(map(len, names)) + 3) // 80)
    axes.set_xticks(range(0, len(names), step), names[::step])
    axes.set_xlabel("Occasion")
    note = f"Omega among the persons who answered at each occasion. The band is the {source.interval}."
    yield Plot("reliability_over_time", "Reliability over time", note, figure)


def decision_study(source: Source) -> Iterator[Plot]:
    panels = by(source["decision_study"], "name")
    figure = blank(3.1)
    for axes, (name, frame) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        lengths, lines = by(frame, "items"), []
        for position, ((_, part), colour) in enumerate(zip(lengths, ordered_colours(len(lengths)), strict=True)):
            lines += axes.plot(part["days"], part["reliability"], **line_style(position) | {"color": colour})
        _reliability_axis(axes, "Reliability" * (axes is figure.axes[0]))
        _whole_numbers(axes, "Occasions")
        if frame["days"].max() > 40:  # the first few occasions matter most
            axes.set(xscale="log", xlabel="Occasions (log scale)")
            axes.xaxis.set_major_formatter("{x:g}")
        axes.set_title(statistic(name))
    legend(figure, lines, [label(items) for items, _ in lengths], "Items")
    note = "What the variance components predict for other numbers of occasions and items."
    yield Plot("decision_study", "Decision study", note, figure)
