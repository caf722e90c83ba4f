"""Plots of item fit, facet levels, and differences in item difficulty between groups."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from scalegauge.report.cells import printable
from scalegauge.report.plots.canvas import (
    BLUE,
    GREY,
    INK,
    MOST_ITEMS,
    PALE,
    ROWS_A_PAGE,
    Plot,
    by,
    intervals,
    label,
    labels,
    legend,
    name_rows,
    pages,
    point_style,
    rows_height,
    single,
)
from scalegauge.report.plots.source import Source

USUAL_FIT = (0.6, 1.4)
FIT_STATISTICS = ("noise", "discrimination", "infit", "outfit")
MOST_GROUPS = 4


def _largest(frame: pd.DataFrame, size: pd.Series, number: int) -> pd.DataFrame:
    return frame.iloc[np.argsort(-size.abs().fillna(0).to_numpy(float), kind="stable")[:number]]


def item_fit(source: Source) -> Iterator[Plot]:
    frame = source["items"].dropna(subset=["infit", "outfit"])
    shown = [name for name in FIT_STATISTICS if name in frame]
    note = f"The band covers {USUAL_FIT[0]} to {USUAL_FIT[1]}. Under the model, noise and discrimination are 1; infit "
    note += "and outfit lie below 1 on a short test."
    if len(frame) > MOST_ITEMS:
        frame = _largest(frame, (frame[shown] - 1).abs().max(axis=1), len(frame))
        note += " The items that fit worst come first."
    limits = min(0.4, frame[shown].min().min() - 0.1), max(1.6, frame[shown].max().max() + 0.1)
    for page in pages(frame, "item"):
        figure, axes = single(rows_height(len(page.keys)))
        axes.axvspan(*USUAL_FIT, color=PALE, alpha=0.6, lw=0)
        axes.axvline(1, color=GREY, lw=0.7)
        rows = np.arange(len(page.keys))
        looks = ({"mfc": "none"} if name.endswith("fit") else {"zorder": 3} for name in shown)
        styles = (point_style(place) | look for place, look in enumerate(looks))
        points = [axes.plot(page.frame[name], rows, **style)[0] for name, style in zip(shown, styles, strict=True)]
        name_rows(axes, labels(page.keys))
        axes.set(xlim=limits, xlabel="Observed over expected")
        axes.grid(axis="y", color="#D8D8D8", lw=0.5)
        legend(figure, points, map(str.capitalize, shown))
        yield page.plot("item_fit", "Item fit", note, figure)


def facet_levels(source: Source) -> Iterator[Plot]:
    for number, (facet, part) in enumerate(by(source["facets"].dropna(subset="estimate"), "facet"), 1):
        if len(part) < 3:
            continue  # the table says it all
        levels = part.sort_values("estimate", ascending=False, kind="stable")
        few = len(levels) <= ROWS_A_PAGE
        figure, axes = single(rows_height(len(levels), 0.6) if few else 2.8)
        if few:
            estimate, se = levels["estimate"], levels["se"].astype(float)
            intervals(axes, levels.assign(lower=estimate - se, upper=estimate + se), np.arange(len(levels)))
            name_rows(axes, labels(levels["level"]))
            axes.grid(axis="y")
        else:
            axes.hist(levels["estimate"], bins=min(50, len(levels) // 5), color=BLUE, ec="white", lw=0.4)
        axes.axvline(0, color=GREY, lw=0.7)
        axes.set(xlabel="Effect (logits)", ylabel=label(facet) if few else "Levels")
        note = "A higher effect means harsher ratings." + " Bars reach one standard error each way." * few
        name = "facet_levels" + f"_{number}" * (number > 1)
        yield Plot(name, f"Effects of the facet '{printable(facet)}'", note, figure)


def _differences(source: Source, frame: pd.DataFrame, name: str, title: str) -> Iterator[Plot]:
    """Items in rows, with a series for each group. Of many groups, only the clearest differences are drawn."""
    frame = frame.dropna(subset="estimate")
    note = "A positive value means that the item is harder for that group or level."
    note += f" Bars show the {source.interval}." * ("lower" in frame)
    if frame["group"].nunique() > MOST_GROUPS or frame["item"].nunique() > MOST_ITEMS:
        note += f" These are the {ROWS_A_PAGE} clearest of {len(frame):,} differences." * (len(frame) > ROWS_A_PAGE)
        frame = _largest(frame, frame["estimate"] / frame["se"], ROWS_A_PAGE).sort_values("estimate", ascending=False)
        frame = frame.assign(item=frame["item"].astype(str) + ", " + frame["group"].astype(str)).drop(columns="group")
    series = len(by(frame, "group"))
    for page in pages(frame, "item", ROWS_A_PAGE if series <= 2 else 24):
        figure, axes = single(rows_height(len(page.keys)) + 0.04 * len(page.keys) * max(0, series - 2))
        row_of, points, names = {item: row for row, item in enumerate(page.keys)}, [], []
        flagged = []
        for position, (group, part) in enumerate(by(page.frame, "group")):
            rows = part["item"].map(row_of).astype(float) + 0.7 * (position - (series - 1) / 2) / series
            points.append(intervals(axes, part, rows, position))
            names.append(label(group))
            if "flagged" in part and (marked := part["flagged"].fillna(False).astype(bool)).any():
                flagged = axes.plot(part["estimate"][marked], rows[marked], "o", color=INK, mfc="none", ms=9.5, mew=0.7)
        name_rows(axes, labels(page.keys))
        axes.axvline(0, color=GREY, lw=0.7)
        axes.set_xlabel("Difference in difficulty (logits)")
        axes.grid(axis="y")
        if any(names):
            legend(figure, points, names)
        yield page.plot(name, title, note + " Rings mark the flagged differences." * bool(flagged), figure)


def dif(source: Source) -> Iterator[Plot]:
    frame = source["dif"]
    if "kind" in frame:  # slopes are not drawn
        frame = frame.assign(flagged=frame["kind"].isin(["uniform", "both"]))
    yield from _differences(source, frame, "dif", "Differential item functioning")


def bias(source: Source) -> Iterator[Plot]:
    for number, (facet, part) in enumerate(by(source["bias"], "facet"), 1):
        frame = part.assign(group=[f"{facet} {level}" for level in part["level"]])
        title = f"Bias of single items by '{printable(facet)}'"
        yield from _differences(source, frame, f"facet_{number}_" * (number > 1) + "bias", title)
