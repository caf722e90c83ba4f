"""Checks on the answers themselves: missing codes that were not declared, identifiers given as items, half points."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats
from scalegauge.data import limits
from scalegauge.data.cells import written
from scalegauge.errors import InputError
from scalegauge.words import count, listing

_RUNS = [digit * size for digit in "56789" for size in range(2, 9)]
_NEAR_RUNS = ["9" * size + digit for digit in "45678" for size in range(1, 8)]
_HIGH_CODES = np.array([7, 8, 9, *map(int, _RUNS + _NEAR_RUNS)], float)
_LOW_CODES = np.concatenate([-np.arange(1.0, 10), -_HIGH_CODES])
_CODES = frozenset([*_HIGH_CODES, *_LOW_CODES])
_NO_ANSWER = re.compile(
    r"(don.?t|do not|doesn.?t) know|refus(ed|al)|no (answer|response)"
    r"|not (applicable|answered|asked|reached|administered)"
    r"|prefer not|^(missing|n/?a|dk|omitted|skipped|inapplicable|invalid)$",
    re.IGNORECASE,
)
_SAMPLE = 5000


@dataclass(frozen=True)
class ItemAnswers:
    """Each item's answers, NaN among them, with the lowest and the highest (NaN if there are none)."""

    items: Sequence[str]
    columns: Sequence[Floats]
    low: Floats
    high: Floats
    value_labels: Sequence[Mapping[float, str]]

    @classmethod
    def of(
        cls, items: Sequence[str], columns: Sequence[Floats], labels: Sequence[Mapping[float, str]]
    ) -> "ItemAnswers":
        low = np.array([np.fmin.reduce(column, initial=np.nan) for column in columns])
        high = np.array([np.fmax.reduce(column, initial=np.nan) for column in columns])
        for place in np.flatnonzero(np.fmax(-low, high) > limits.MAGNITUDE)[:1].tolist():
            raise InputError(
                f"'{items[place]}' runs from {low[place]:g} to {high[place]:g}, and the limit is "
                f"{limits.MAGNITUDE:g} in size. Leave such cells blank, or use a larger unit."
            )
        return cls(items, columns, low, high, labels)


def means_no_answer(label: str) -> bool:
    """Whether a value label says that its code is no answer."""
    return bool(_NO_ANSWER.search(label.strip()))


def refuse_fractions(answers: ItemAnswers) -> None:
    """Categories are whole numbers."""
    for item, column in zip(answers.items, answers.columns, strict=True):
        if (part := np.floor(column) < column).any():
            values = listing(map(written, np.unique(column[part])[:3].tolist()), quote=False)
            raise InputError(
                f"Item '{item}' holds values such as {values} in "
                f"{count(int(part.sum()), 'row')}, but this model needs categories, coded as whole numbers.\n"
                "If these are half points, double the item's scores. If they are imputed, leave them blank."
            )


def refuse_many_categories(answers: ItemAnswers) -> None:
    for place in np.flatnonzero(answers.high - answers.low >= limits.CATEGORIES)[:1].tolist():
        raise InputError(
            f"Item '{answers.items[place]}' runs from {written(answers.low[place])} to {written(answers.high[place])}, "
            f"and the limit is {limits.CATEGORIES} categories.\nIf it is an identifier or a total, take it out of "
            "--items. If a value means 'no answer', add it to --missing-codes."
        )


def refuse_identifiers(answers: ItemAnswers) -> None:
    """An identifier is far wider than the items beside it, and either counts up or never repeats."""
    width = answers.high - answers.low
    narrowest = width[width > 0].min(initial=np.inf)
    for place in np.flatnonzero((width >= 5 * narrowest) & (width >= 19)).tolist():
        column = answers.columns[place][:_SAMPLE]
        column = column[~np.isnan(column)]
        if len(column) < 20 or (np.floor(column) < column).any():
            continue
        distinct, steps = np.unique(column), np.diff(column)
        counts_up = (steps >= 0).all() and len(distinct) >= 20 and np.median(np.diff(distinct)) == 1
        numbers_rows = len(distinct) == len(column) and (len(column) > 2000 or np.ptp(distinct) < 1.5 * len(column))
        if counts_up or numbers_rows:
            raise InputError(
                f"'{answers.items[place]}' is among the items, but looks like an identifier: it runs from "
                f"{written(answers.low[place])} to {written(answers.high[place])}, and "
                f"{'counts up' if counts_up else 'never repeats'}.\n"
                "Take it out of --items. If these are real answers, add --missing-codes none."
            )


def screen_wide_items(answers: ItemAnswers, aligned: bool) -> tuple[str, ...]:
    """Name an item whose range dwarfs the others'. If the columns are `aligned` row by row, refuse a total score."""
    width = answers.high - answers.low
    varied = width > 0
    if varied.sum() < 3 or not (wide := np.flatnonzero(width > 4 * np.median(width[varied]))).size:
        return ()
    rest = np.setdiff1d(np.flatnonzero(varied), wide).tolist()[:200]
    for place in wide.tolist()[:5] if aligned else ():
        sample = np.column_stack([answers.columns[each][:_SAMPLE] for each in (place, *rest)])
        sample = sample[~np.isnan(sample).any(axis=1)]
        if len(sample) > 5 * len(rest) + 20 and _share_explained(sample[:, 0], sample[:, 1:]) > 0.93:
            raise InputError(
                f"'{answers.items[place]}' is among the items, but looks like a total of them: it runs from "
                f"{written(answers.low[place])} to {written(answers.high[place])}, and they all but fix it.\n"
                "Take it out of --items. If these are real answers, add --missing-codes none."
            )
    ranges = [f"'{answers.items[i]}' ({written(answers.low[i])} to {written(answers.high[i])})" for i in wide.tolist()]
    return (
        f"The range of {listing(ranges, quote=False)} is many times that of the other items. "
        "Look for a mistyped answer, or for a column that is not an item of this scale.",
    )


def _share_explained(outcome: Floats, predictors: Floats) -> float:
    outcome, predictors = outcome - outcome.mean(), predictors - predictors.mean(axis=0)
    fitted = predictors @ np.linalg.lstsq(predictors, outcome)[0]
    return float(fitted @ fitted / max(outcome @ outcome, 1e-300))


def refuse_missing_codes(answers: ItemAnswers, what: str = "Item") -> None:
    """Refuse 99 or -9 among answers of 1 to 5, and codes that the file's own labels call "Don't know"."""
    found = {}
    for place, column in enumerate(answers.columns):
        labelled = [code for code, label in answers.value_labels[place].items() if means_no_answer(label)]
        codes = {code for code in labelled if isinstance(code, int | float) and (column == code).any()}
        if answers.high[place] in _CODES or answers.low[place] in _CODES:
            codes.update(_stray_codes(answers, place))
        if codes:
            found[place] = codes
    if not found:
        return
    place, *others = found
    column, own = answers.columns[place], sorted(found[place])
    coded = np.isin(column, own)
    rest = column[~coded & ~np.isnan(column)]
    labels = [f"'{answers.value_labels[place][code]}'" for code in own if code in answers.value_labels[place]]
    because = f"which the file labels {listing(labels, quote=False)}"
    if not labels:
        because = f"but its other answers run from {rest.min():.7g} to {rest.max():.7g}"
    also = (
        f" So {'does' if len(others) == 1 else 'do'} {listing(answers.items[each] for each in others)}."
        if others
        else ""
    )
    every = [written(float(code)) for code in sorted(set().union(*found.values()))]
    raise InputError(
        f"{what} '{answers.items[place]}' holds {listing(map(written, own), quote=False)} in "
        f"{count(int(coded.sum()), 'row')}, {because}.{also}\n"
        f"If {listing(every, quote=False)} mean{'s' * (len(every) == 1)} 'no answer', add --missing-codes "
        f"{' '.join(every)}. If these are real answers, add --missing-codes none."
    )


def _stray_codes(answers: ItemAnswers, place: int) -> list[float]:
    """The usual missing codes that lie beyond a gap at either end of an item's answers."""
    values = np.sort(pd.unique(answers.columns[place]))
    values = values[~np.isnan(values)]
    low, high = _low_codes(values), 0
    # From the inside out, so that 8 and 9 are both found beyond 1 to 5, but 7 stays an answer beside 99.
    for size in range(_run(values[::-1], _HIGH_CODES), 0, -1):
        rest = values[low:-size]
        if len(rest) and _beyond(rest, values[-size]) and not _others_fill(answers, place, rest[-1], values[-size]):
            high = size
            break
    if low and _others_fill(answers, place, values[low - 1], values[low]):
        low = 0
    return [*values[:low].tolist(), *values[len(values) - high :].tolist()]


def _run(values: Floats, codes: Floats) -> int:
    """How many of the first values are usual codes."""
    return int(np.cumprod(np.isin(values[:20], codes)).sum())


def _low_codes(values: Floats) -> int:
    for size in range(min(_run(values, _LOW_CODES), len(values) - 1), 0, -1):
        code, rest = values[size - 1], values[size:]
        bipolar = size > 1 and -values[0] in (rest[-1] - 1, rest[-1], rest[-1] + 1) and code == -1
        if rest[0] >= 0 and rest[0] - code > 1 and -values[0] != rest[-1] and not bipolar:
            return size
        if rest[0] - code > max(rest[-1] - rest[0], 3):
            return size
        if code == -1 and rest[0] == 0 and len(rest) > 50:  # beside a slider or a count
            return size
    return 0


def _beyond(rest: Floats, code: float) -> bool:
    gap, width = code - rest[-1], rest[-1] - rest[0]
    if code > 9:
        return bool(gap > 2 * width and gap > 10)
    step = np.diff(rest).max(initial=0)
    if (np.floor(rest) < rest).any():
        return bool(len(rest) > 10 and gap > max(2, width / 2))
    return bool(len(rest) > 1 and gap > max(step, 1 if code == 9 else 2))


def _others_fill(answers: ItemAnswers, place: int, start: float, stop: float) -> bool:
    """Whether the other items have answers well inside the gap, so that this one merely skips a part of the scale."""
    margin = (stop - start) / 5
    others = [column[:_SAMPLE] for other, column in enumerate(answers.columns[:30]) if other != place]
    inside = [column[(column > start + margin) & (column < stop - margin)] for column in others]
    if stop - start > 10:  # another item's 77 is no answer either
        inside = [values[~np.isin(values, [*_CODES])] for values in inside]
    return 3 * sum(len(values) > 0 for values in inside) > len(others)
