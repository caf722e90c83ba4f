"""Curves of an item response model against the measure."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from scalegauge.report.plots.canvas import (
    BLUE,
    GREY,
    RED,
    SKY,
    Plot,
    by,
    label,
    legend,
    ordered_colours,
    pages,
    single,
)
from scalegauge.report.plots.panels import Panel, Range, panel_grid, ticks_within
from scalegauge.report.plots.source import Source

PANELS_A_PAGE = 24
_PROBABILITY_SCALE = (0.0, 1.13), {0.0: "0", 0.5: ".5", 1.0: "1"}


def _measures(*frames: pd.DataFrame) -> Range:
    measures = pd.concat([frame["measure"] for frame in frames])
    return measures.min(), measures.max()


def _categories(panel: Panel, frame: pd.DataFrame) -> None:
    codes, categories = pd.factorize(frame["category"])
    measures, probabilities = frame["measure"].to_numpy(), frame["probability"].to_numpy()
    curves = [(measures[codes == code], probabilities[codes == code]) for code in range(len(categories))]
    panel.curves(curves, colors=ordered_colours(len(curves)), linewidths=1.1)
    for category, (measure, probability) in zip(categories, curves, strict=True):
        inset = len(measure) // 15
        peak = np.clip(probability.argmax(), inset, len(measure) - 1 - inset)
        if probability.max() > 0:
            panel.text(measure[peak], probability[peak] + 0.02, label(category, 8), size=6.5, ha="center")


def category_curves(source: Source) -> Iterator[Plot]:
    for page in pages(source["category_curves"], "item", PANELS_A_PAGE):
        scales = [_PROBABILITY_SCALE] * len(page.keys)
        figure, panels = panel_grid(page.keys, _measures(page.frame), scales, "Probability")
        for panel, (_, frame) in zip(panels, by(page.frame, "item"), strict=True):
            _categories(panel, frame)
        note = "Each curve is the probability of the answer that is printed at its peak."
        yield page.plot("category_curves", "Category response curves", note, figure)


def distractors(source: Source) -> Iterator[Plot]:
    for page in pages(source["distractor_curves"], "item", PANELS_A_PAGE):
        low, high = _measures(page.frame)
        scales, span = [_PROBABILITY_SCALE] * len(page.keys), max(high - low, 1)
        figure, panels = panel_grid(page.keys, (low - 0.12 * span, high + 0.12 * span), scales, "Share")
        for panel, (_, frame) in zip(panels, by(page.frame, "item"), strict=True):
            ends: dict[bool, list[float]] = {False: [], True: []}
            for choice, own in sorted(by(frame, "choice"), key=lambda each: each[1]["share"].max()):
                is_key, rises = own["key"].iloc[0], own["share"].iloc[-1] > own["share"].iloc[0]
                colour, (x, y) = BLUE if is_key else GREY, own[["measure", "share"]].iloc[-1 if rises else 0]
                panel.curves([(own["measure"], own["share"])], colors=colour, linewidths=1.8 if is_key else 0.9)
                ends[rises].append(y := max(y, *(below + 0.08 for below in ends[rises][-1:]), 0.03))
                shift, side = (0.03, "left") if rises else (-0.03, "right")
                panel.text(x, y, label(choice, 6), (shift, 0), size=6.5, va="center", ha=side, color=colour)
        note = "Persons are in up to five groups by their score on the other items. The thick line is the key."
        yield page.plot("distractors", "Choices of the keyed items", note, figure)


def _score_scale(scores: list[float]) -> tuple[Range, dict[float, str]]:
    low = np.floor(np.nanmin(scores))
    high = max(np.ceil(np.nanmax(scores)), low + 1)
    limits = low - 0.05 * (high - low), high + 0.05 * (high - low)
    return limits, ticks_within(limits, 5, integer=True)


def expected_scores(source: Source) -> Iterator[Plot]:
    observed = dict(by(source["observed_scores"], "item"))
    for page in pages(source["expected_scores"], "item", PANELS_A_PAGE):
        curves = by(page.frame, "item")
        measures = _measures(page.frame, *(observed[item] for item in page.keys if item in observed))
        scales = [
            _score_scale([*curve["expected"], *(observed[item]["observed"] if item in observed else ())])
            for item, curve in curves
        ]
        figure, panels = panel_grid(page.keys, measures, scales, "Item score")
        for panel, (item, curve) in zip(panels, curves, strict=True):
            panel.curves([(curve["measure"], curve["expected"])], colors=BLUE, linewidths=1.2)
            if item in observed:
                own = observed[item]
                panel.band(own["measure"], own["lower"], own["upper"], color=SKY, alpha=0.45)
                panel.points(own["measure"], own["observed"], color=RED, ms=3)
        note = "The line is what the model expects. " + (
            "Each point is the mean score of persons whose other answers are alike. Under the model, 95% of the points "
            "lie in the band."
            if observed.keys() & set(page.keys)
            else "There are too few answers to draw observed means."
        )
        yield page.plot("expected_scores", "Expected and observed item scores", note, figure)


def information(source: Source) -> Iterator[Plot]:
    frame = source["information"]
    figure, left = single(3.0)
    right = left.twinx()
    lines = left.plot(frame["measure"], frame["information"], color=BLUE)
    lines += right.plot(frame["measure"], frame["se"], color=RED, linestyle="--")
    left.set(xlabel="Measure (logits)", ylabel="Information", ylim=(0, None))
    left.margins(x=0)
    right.set(ylabel="Standard error (logits)", ylim=(0, min(1.05 * frame["se"].max(), 5 * frame["se"].min())))
    right.spines["right"].set_visible(True)
    legend(figure, lines, ["Information (left)", "Standard error (right)"])
    yield Plot("information", "Test information and standard error", "For a person who answers each item once.", figure)
