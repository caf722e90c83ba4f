"""Columns among the items that are none: identifiers, totals and means, and a form's status."""

import re
from collections.abc import Collection, Sequence
from statistics import median

import numpy as np

from scalegauge.arrays import Floats, Mask
from scalegauge.data.cells import written
from scalegauge.data.screening import SAMPLE, ItemAnswers, standardised
from scalegauge.errors import InputError
from scalegauge.numerics.inverses import inverse
from scalegauge.words import listing


def odd_names(names: Sequence[str]) -> list[str]:
    """Of the names that a pattern caught, those that lack the others' numbers, and REDCap's status of a form."""
    numbers = [len(re.findall(r"\d+", name)) for name in names]
    usual = sorted(numbers)[(len(names) - 1) // 2] if len(names) > 3 else 0
    return [name for name, own in zip(names, numbers, strict=True) if own < usual or name.endswith("_complete")]


def refuse_non_items(answers: ItemAnswers, odd: Collection[str]) -> None:
    """A column with an `odd` name must behave like the others. Any column must not be made of them."""
    _refuse_identifiers(answers)
    places = np.flatnonzero(~np.isnan(answers.sample).all(axis=0))
    sample = answers.sample[:, places]
    width = (answers.high - answers.low)[places]
    is_odd = np.array([item in odd for item in answers.items])[places]
    complete = sample.T.compress(~np.isnan(sample).any(axis=1), axis=1).T
    if len(places) > 3 and len(complete) > 5 * len(places) + 20:
        is_wide = width > 4 * median(width.tolist())
        for place in places[_made_of_the_rest(complete, is_odd, is_wide)][:1]:
            raise _no_item(answers, place, "a total or a mean of them", "they all but fix it")
    for own in np.flatnonzero(is_odd) if (~is_odd).sum() > 1 else ():
        if why := _unlike(sample[:, own], sample[:, ~is_odd]):
            fix = "Name the items one by one, or as a range first:last. If it is an item, name it too."
            raise _no_item(answers, places[own], "another kind of column that the pattern caught", why, fix)


def _no_item(answers: ItemAnswers, place: int, kind: str, why: str, fix: str = "") -> InputError:
    return InputError(
        f"'{answers.items[place]}' is among the items, but looks like {kind}: it runs from "
        f"{written(answers.low[place])} to {written(answers.high[place])}, and {why}.\n"
        + (fix or "Take it out of --items. If these are real answers, add --missing-codes none.")
    )


def _refuse_identifiers(answers: ItemAnswers) -> None:
    """An identifier is far wider than the items beside it, and either counts up or never repeats."""
    width = answers.high - answers.low
    narrowest = width[width > 0].min(initial=np.inf)
    for place in np.flatnonzero((width >= 5 * narrowest) & (width >= 19)).tolist():
        column = answers.columns[place][:SAMPLE]
        column = column[~np.isnan(column)]
        if len(column) < 20 or (np.floor(column) < column).any():
            continue
        distinct, steps = np.unique(column), np.diff(column)
        counts_up = (steps >= 0).all() and len(distinct) >= 20 and np.median(np.diff(distinct)) == 1
        numbers_rows = len(distinct) == len(column) and (len(column) > 2000 or np.ptp(distinct) < 1.5 * len(column))
        if counts_up or numbers_rows:
            raise _no_item(answers, place, "an identifier", "counts up" if counts_up else "never repeats")


def _made_of_the_rest(values: Floats, is_odd: Mask, is_wide: Mask) -> list[int]:
    """The columns that several others fix, up to rounding. A total fixes its items too, so the likeliest is first."""
    centred = values - values.sum(axis=0) / len(values)
    products = centred.T @ centred
    scale = np.sqrt(products.diagonal()) + 1e-150
    correlations = products / np.outer(scale, scale)
    precision = inverse(correlations + 1e-8 * np.eye(len(scale)))
    unexplained = 1 / precision.diagonal()
    found = []
    for place in np.flatnonzero((unexplained < 0.3) & (correlations.diagonal() > 0.5)).tolist():
        slopes = np.abs(precision[place] * unexplained[place])
        residuals = centred @ (precision[place] / scale) * unexplained[place] * scale[place]
        distinct = np.unique(values[:, place])
        is_rounded = len(distinct) > 2 and np.mean(np.abs(residuals) > 0.62 * np.diff(distinct).min()) < 0.01
        is_fixed = unexplained[place] < (0.07 if is_wide[place] or is_odd[place] else 1e-3)
        # The parts of a total each have a small slope on it; an item of that total has a steep one.
        if (is_fixed or is_rounded) and (slopes > 0.03).sum() > 3 and np.delete(slopes, place).max() < 0.7:
            found.append(place)
    return sorted(found, key=lambda place: (not is_odd[place], unexplained[place]))


def _unlike(column: Floats, others: Floats) -> str:
    """How a column differs from the other items, if it does."""
    own, rest = column[~np.isnan(column)], others[~np.isnan(others)]
    if np.ptp(own) == 0:
        return "never varies"
    if not (rest % 1).any() and ((own % 1).any() or own.min() < rest.min() or own.max() > rest.max()):
        return "holds values that the others do not"
    values = np.column_stack([column, others])
    scores = standardised(values, ~np.isnan(values))
    closest = np.abs(scores.T @ scores - np.eye(values.shape[1])).max(axis=0)
    return "has nothing to do with the others" * bool(closest[0] < np.median(closest[1:]) / 2)


def wide_items_note(answers: ItemAnswers) -> tuple[str, ...]:
    """Name an item whose range dwarfs the others'."""
    width = answers.high - answers.low
    if (width > 0).sum() < 3 or not (wide := np.flatnonzero(width > 4 * median(width[width > 0].tolist()))).size:
        return ()
    ranges = [f"'{answers.items[i]}' ({written(answers.low[i])} to {written(answers.high[i])})" for i in wide.tolist()]
    return (
        f"The range of {listing(ranges, quote=False)} is many times that of the other items. "
        "Look for a mistyped answer, or for a column that is not an item of this scale.",
    )
