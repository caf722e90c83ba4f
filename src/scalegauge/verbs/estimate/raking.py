"""The raking and trimming options to checked adjustments, and their description."""

from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Mask
from scalegauge.contents import Section
from scalegauge.data import Table, limits
from scalegauge.data.cells import number, written
from scalegauge.data.names import NameIndex
from scalegauge.errors import InputError
from scalegauge.sampling.options import WeightOptions
from scalegauge.survey.raking import Margin
from scalegauge.survey.weighting import Weighting
from scalegauge.verbs.part import Part
from scalegauge.words import count, listing

MOST_MARGINS = 2_000


def read_margins(table: Table, options: WeightOptions, weighted: Mask) -> list[Margin]:
    """The margins of --rake, matched with the levels of the units that carry weight."""
    found = [_margin(table, column, given, weighted) for column, given in options.rake.items()]
    limits.at_most(MOST_MARGINS, sum(len(each.levels) for each in found), "levels to rake to", "Merge levels.")
    totals = {each.variable: each.values.sum() for each in found if each.is_counts}
    if totals and max(totals.values()) > 1.005 * min(totals.values()):
        sums = listing((f"'{name}' to {total:,.6g}" for name, total in totals.items()), quote=False)
        raise InputError(f"The margins of --rake add up differently: {sums}. Give counts of one population, or shares.")
    for each in found:
        if each.is_counts and each.values.sum() < weighted.sum():
            raise InputError(
                f"The margins of '{each.variable}' add up to {each.values.sum():g}. Give shares that add up to 1, "
                "percentages that add up to 100, or the population's counts."
            )
    return found


def _pairs(column: str, given: Any) -> list[tuple[str, float]]:
    if hasattr(given, "items"):
        pairs = list(given.items())
    else:
        words = given if isinstance(given, list | tuple) else str(given).split(",")
        pairs = [str(word).rpartition(":")[::2] for word in words]
    values = [number(value) or 0 for _, value in pairs]
    for (level, value), parsed in zip(pairs, values, strict=True):
        if level == "" or not 0 < parsed < np.inf:
            raise InputError(
                f"--rake takes a positive number for each level, as in {column}=a:0.4,b:0.6; it got '{level}:{value}'."
            )
    return [(written(level), value) for (level, _), value in zip(pairs, values, strict=True)]


def _margin(table: Table, column: str, given: Any, weighted: Mask) -> Margin:
    name, groups = table.name(column), table.groups(column)
    if blank := int((groups.codes[weighted] < 0).sum()):
        raise InputError(
            f"The raking variable '{name}' is blank for {count(blank, 'unit')} with weight. "
            "Fill it in, or leave it out of --rake."
        )
    present, places = np.unique(groups.codes[weighted], return_inverse=True)
    levels = [written(label) for label in groups.labels[present]]
    index, values = NameIndex(levels, "level"), dict.fromkeys(levels, 0.0)
    for level, value in _pairs(name, given):
        if len(matches := index.matching(level)) != 1 or values[matches[0]]:
            raise InputError(
                f"--rake gives a margin for '{name}={level}' twice, or no respondent has that level. The respondents' "
                f"levels are {listing(levels)}. Correct it, or merge it with another level."
            )
        values[matches[0]] = value
    if absent := [level for level in levels if not values[level]]:
        raise InputError(f"--rake gives no margin for {listing(absent)} of '{name}'. Give one for every level.")
    codes = np.zeros(len(table), np.intp)
    codes[weighted] = places
    return Margin(name, levels, codes, np.array(list(values.values())))


def adjustments(weighting: Weighting) -> Part:
    """On raking and trimming."""
    found, trim = weighting.plan.margins, weighting.plan.trim
    before, after, capped = weighting.base * weighting.plan.responded, weighting.final, int(weighting.capped.sum())
    rows = [
        (each.variable, *row)
        for each in found
        for row in zip(each.levels, each.shares_of(before), each.shares_of(after), each.shares, strict=True)
    ]
    frame = pd.DataFrame(rows, columns=["variable", "level", "before", "after", "target"])
    raked = f"Weights were raked to the margins of {listing((each.variable for each in found), quote=False)}."
    trimmed = (
        f"Weights were capped at {trim or 0:g} times their mean, which {capped:,} reached, with their "
        f"{'margins' if found else 'sum'} preserved."
    )
    caution = (
        f"Trimming capped {count(capped, 'weight')}. It lowers the variance at the price of some bias, which the "
        "intervals do not include."
    )
    return Part(
        sections=[Section("margins", "Shares before and after raking", frame, "detail")] * bool(found),
        methods=[raked * bool(found), trimmed * bool(trim)],
        cautions=[caution] * bool(capped),
    )
