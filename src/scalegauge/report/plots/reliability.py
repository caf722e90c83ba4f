"""Plots of a sum score's reliability."""

import re
from collections.abc import Iterator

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
    single,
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


def _reliability_axis(axes: Axes) -> None:
    drawn = np.ravel([own.dataLim.intervaly for own in axes.get_shared_y_axes().get_siblings(axes)])
    axes.set_ylim(drawn[np.isfinite(drawn)].min(initial=0), drawn[np.isfinite(drawn)].max(initial=1))
    _as_coefficients(axes.yaxis)
    axes.grid(axis="y")


def _whole_numbers(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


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
        figure, axes = single(rows_height(len(names), 0.6 + 0.3 * (len(others) > 0)))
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


def _analyses(frame: pd.DataFrame) -> tuple[list[tuple[str, pd.DataFrame]], str]:
    """Each scale's or group's name and part of a stacked table, and a note if they are too many to draw."""
    keys = [key for key in ("scale", "group") if key in frame]
    parts = list(frame.groupby(keys, sort=False, observed=True, dropna=False)) if keys else [((), frame)]
    cut = f" The first {MOST_SCALES} of {len(parts):,} analyses are drawn; the tables have them all."
    return [(", ".join(map(str, which)), part) for which, part in parts[:MOST_SCALES]], cut * (len(parts) > MOST_SCALES)


def _panels(frame: pd.DataFrame, within: str = "") -> tuple[Figure, list[tuple[Axes, pd.DataFrame]], str]:
    """One figure, with a panel for each scale or group and each value of `within`; and the note of `_analyses`."""
    analyses, cut = _analyses(frame)
    names, inner = labels((name for name, _ in analyses), 24), [key for key, _ in by(frame, within)]
    cells = [
        (", ".join(filter(None, [name, statistic(key) * (len(inner) > 1)])), own)
        for name, (_, part) in zip(names, analyses, strict=True)
        for key, own in by(part, within)
    ]
    columns = len(inner) if len(inner) > 1 else 2 if len(cells) == 4 else min(len(cells), 3)
    rows = -(-len(cells) // columns)
    figure = blank(3.0 if rows == 1 else min(0.8 + 1.5 * rows, 8.5))
    panels = figure.subplots(rows, columns, squeeze=False, sharey=True).ravel()
    for axes in panels[len(cells) :]:
        axes.remove()
    for axes, (title, _) in zip(panels, cells, strict=False):
        axes.set_title(title)
    return figure, [(axes, part) for axes, (_, part) in zip(panels, cells, strict=False)], cut


def _name_axes(figure: Figure, across: str, up: str = "Reliability") -> None:
    if len(figure.axes) == 1:
        figure.axes[0].set(xlabel=across, ylabel=up)
    else:
        figure.supxlabel(across)
        figure.supylabel(up)


def variance_by_level(source: Source) -> Iterator[Plot]:
    """Of several scales or groups, only the sums are drawn."""
    shares, (analyses, cut) = source["variance_by_level"], _analyses(source["variance_by_level"])
    if analyses[0][0]:
        shares = pd.concat(part[part["item"] == part["item"].iloc[-1]].assign(item=name) for name, part in analyses)
    for page in pages(shares, "item"):
        frame = page.frame.assign(level=page.frame["level"].map(heading))
        colours = [*(BLUE, ORANGE, GREEN)[: frame["level"].nunique() - 1], "#D5D5D5"]
        figure = stacked_shares(frame, "item", "share", colours, "Share of variance")
        note = f"Each bar is the whole observed variance.{cut}"
        yield page.plot("variance_by_level", "Variance by level", note, figure)


def loadings(source: Source) -> Iterator[Plot]:
    note = f"Standardised loadings. Those below {decimal(SALIENT)} are shown by their shade alone."
    analyses, cut = _analyses(source["loadings"])
    for number, (name, frame) in enumerate(analyses, 1):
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
        more = f" {len(first) - len(items):,} more items are in the table." * (len(first) > len(items))
        title = printable("Which items go together" + f", {name}" * bool(name))
        yield Plot("loadings" + f"_{number}" * (number > 1), title, note + cut + more, figure)


def parallel_analysis(source: Source) -> Iterator[Plot]:
    note = "A component counts while its eigenvalue lies above the threshold."
    if source["parallel_analysis"]["component"].max() > MOST_COMPONENTS:
        note += f" The first {MOST_COMPONENTS} components are drawn."
    figure, panels, cut = _panels(source["parallel_analysis"], "level")
    for axes, part in panels:
        first = part.head(MOST_COMPONENTS)
        lines = axes.plot(first["component"], first["observed"], color=BLUE, marker="o")
        lines += axes.plot(first["component"], first["threshold"], color=GREY, linestyle="--")
        axes.axhline(0, color=PALE, lw=0.8, zorder=0)
        _whole_numbers(axes)
    _name_axes(figure, "Component", "Eigenvalue")
    legend(figure, lines, ["Observed", "Threshold from simulated data"])
    yield Plot("parallel_analysis", "Parallel analysis", note + cut, figure)


def by_size(source: Source) -> Iterator[Plot]:
    figure, axes = single(3.5)
    lines, names, (analyses, cut) = [], [], _analyses(source["reliability_by_size"])
    iccs = [] if analyses[0][0] else by(source["reliability_by_size"].sort_values("icc", kind="stable"), "icc")
    for position, (name, part) in enumerate([] if iccs else analyses):
        present = part[part["current"]].sort_values("size")
        lines += axes.plot(present["size"], present["reliability"], **line_style(position))
        names.append(label(name, 24))
    for position, ((icc, part), colour) in enumerate(zip(iccs, ordered_colours(len(iccs)), strict=True)):
        current = "current" in part and bool(part["current"].any())
        style = {"color": INK, "lw": 2.2} if current else line_style(position) | {"color": colour}
        part = part.sort_values("size")
        lines += axes.plot(part["size"], part["reliability"], **style)
        names.append(f"ICC {decimal(icc, 3 if icc < 0.01 else 2)}" + " (present)" * current)
    if source.has("design_point", "size", "reliability"):
        point = source["design_point"].head(MOST_SCALES)
        lines += axes.plot(point["size"], point["reliability"], "o", color=INK, ms=7, mfc="white", mew=1.8)
        names.append("Present design")
    _whole_numbers(axes)
    _reliability_axis(axes)
    _name_axes(figure, "Cluster size", "Reliability of cluster means")
    axes.set_xlim(left=0)
    legend(figure, lines, names)
    note = f"Each line holds the latent intraclass correlation (ICC) at one value.{cut}"
    yield Plot("reliability_by_size", "Reliability of cluster means against cluster size and ICC", note, figure)


def _lines(frame: pd.DataFrame, x: str, y: str) -> tuple[Figure, str]:
    """In each panel, one line for each coefficient, with its interval as a band if it has one."""
    figure, panels, cut = _panels(frame)
    for axes, own in panels:
        lines = []
        for position, (_, part) in enumerate(by(own, "name")):
            style, marker = line_style(position), MARKERS[position % len(MARKERS)] * (len(part) <= 30 // len(panels))
            lines += axes.plot(part[x], part[y], **style, marker=marker, ms=4, mfc="none")
            if "lower" in part:
                limits = part["lower"].astype(float), part["upper"].astype(float)
                axes.fill_between(part[x], *limits, color=style["color"], alpha=0.15, lw=0)
        _reliability_axis(axes)
    if "name" in frame:  # which, where the panels quote different omegas, tells only the score
        names = own["name"].unique()
        plain = [re.sub("_total|_unrestricted", "", name) for name in names]
        legend(figure, lines, map(statistic, plain if frame["name"].nunique() > len(names) else names))
    return figure, cut


def by_items(source: Source) -> Iterator[Plot]:
    figure, cut = _lines(source["reliability_by_items"], "items", "reliability")
    for axes in figure.axes:
        _whole_numbers(axes)
    _name_axes(figure, "Number of items")
    note = f"Items that are added or removed are taken to be like the present ones.{cut}"
    yield Plot("reliability_by_items", "Reliability against the number of items", note, figure)


def by_nuisance_icc(source: Source) -> Iterator[Plot]:
    note = "The data cannot tell which value on the horizontal axis is right."
    note += f" The band is the {source.interval}." * source.has("nuisance_icc", "lower")
    figure, cut = _lines(source["nuisance_icc"], "nuisance_icc", "estimate")
    for axes in figure.axes:
        axes.locator_params(axis="x", nbins=6 if len(figure.axes) == 1 else 4, steps=[1, 2, 5, 10])
    _name_axes(figure, "Assumed ICC of the individual (nuisance) factor")
    yield Plot("nuisance_icc", "Reliability against the assumed ICC", note + cut, figure)


def over_time(source: Source) -> Iterator[Plot]:
    frame = source["reliability_over_time"]
    places, occasions = pd.factorize(frame["occasion"])
    figure, cut = _lines(frame.assign(place=places), "place", "estimate")
    names = [label(each, 20) for each in occasions]
    step = -(-len(names) * (max(map(len, names)) + 3) * min(len(figure.axes), 3) // 80)
    for axes in figure.axes:
        axes.set_xticks(range(0, len(names), step), names[::step])
    _name_axes(figure, "Occasion")
    note = f"Omega among the persons who answered at each occasion. The band is the {source.interval}.{cut}"
    yield Plot("reliability_over_time", "Reliability over time", note, figure)


def decision_study(source: Source) -> Iterator[Plot]:
    study = source["decision_study"]
    (figure, panels, cut), lines = _panels(study, "name"), {}
    lengths, is_long = np.unique(study["items"]).tolist(), study["days"].max() > 40
    for axes, frame in panels:
        for length, part in by(frame, "items"):
            position = lengths.index(length)
            style = line_style(position) | {"color": ordered_colours(len(lengths))[position]}
            (lines[length],) = axes.plot(part["days"], part["reliability"], **style)
        _reliability_axis(axes)
        _whole_numbers(axes)
        if is_long:  # the first few occasions matter most
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
    _name_axes(figure, "Occasions" + " (log scale)" * bool(is_long))
    legend(figure, [lines[own] for own in sorted(lines)], labels(sorted(lines)), "Items")
    note = f"What the variance components predict for other numbers of occasions and items.{cut}"
    yield Plot("decision_study", "Decision study", note, figure)
