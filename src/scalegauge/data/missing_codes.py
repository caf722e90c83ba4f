"""Codes for "no answer" that the user has not declared, found by their labels, a gap before them, or who gives them."""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats
from scalegauge.data.cells import written
from scalegauge.data.end_codes import codes_off_the_trend
from scalegauge.data.screening import SAMPLE, SAMPLE_ITEMS, ItemAnswers, spaced
from scalegauge.errors import InputError
from scalegauge.words import command_line, count, listing

_RUNS = [digit * size for digit in "56789" for size in range(2, 9)]
_NEAR_RUNS = ["9" * size + digit for digit in "45678" for size in range(1, 8)]
_HIGH_CODES = np.array([7, 8, 9, *map(int, _RUNS + _NEAR_RUNS)], float)
_LOW_CODES = np.concatenate([-np.arange(1.0, 10), -_HIGH_CODES])
_LONGEST_STEP = 4  # between two answers of one rating scale
_CODES = frozenset([*_HIGH_CODES, *_LOW_CODES])
_NO_ANSWER = re.compile(
    r"(don.?t|do not|doesn.?t) know|refus(ed|al)|no (answer|response)"
    r"|not (applicable|answered|asked|reached|administered)"
    r"|prefer not|^(missing|n/?a|dk|omitted|skipped|inapplicable|invalid)$",
    re.IGNORECASE,
)


def means_no_answer(label: str) -> bool:
    """Whether a value label says that its code is no answer."""
    return bool(_NO_ANSWER.search(label.strip()))


def refuse_missing_codes(answers: ItemAnswers) -> None:
    """Refuse 99 or -9 among answers of 1 to 5, codes labelled "Don't know", and end codes that break the trend."""
    if found := _usual_codes(answers) or _far_from_the_shared_scale(answers):
        raise _undeclared(answers, found, "Item")
    if found := codes_off_the_trend(answers):
        raise _undeclared(answers, found, "Item", "; those who gave it lie near the middle on the other items")


def refuse_codes_in_column(name: str, values: Floats, labels: Mapping[float, str], smallest: float) -> None:
    """The same for a column on its own, and for codes from the `smallest` in size up."""
    answers = ItemAnswers.of([name], [values], [labels])
    if codes := {code for code in _usual_codes(answers).get(0, ()) if abs(code) >= smallest}:
        raise _undeclared(answers, {0: codes}, "Column")


def _usual_codes(answers: ItemAnswers) -> dict[int, set[float]]:
    found = {}
    for place, column in enumerate(answers.columns):
        labelled = [code for code, label in answers.value_labels[place].items() if means_no_answer(label)]
        codes = {code for code in labelled if isinstance(code, int | float) and (column == code).any()}
        if answers.high[place] in _CODES or answers.low[place] in _CODES:
            codes.update(_stray_codes(answers, place))
        if codes:
            found[place] = codes
    return found


def _far_from_the_shared_scale(answers: ItemAnswers) -> dict[int, set[float]]:
    """Any value, such as a typed 44 or a program's 255, that lies far from a rating scale which most items share."""
    wide = np.flatnonzero(answers.high - answers.low > 2 * _LONGEST_STEP).tolist()
    if not wide or len(answers.items) < 3 or (np.floor(answers.sample) < answers.sample).any(axis=0).all():
        return {}
    [(scale, n_items)] = Counter(map(_rating_scale, answers.columns[:SAMPLE_ITEMS])).most_common(1)
    if scale is None or 3 * n_items < 2 * min(len(answers.items), SAMPLE_ITEMS):
        return {}
    (low, high), found = scale, {}
    for place in wide:
        column = answers.columns[place]
        outside = column[(column < low) | (column > high)]
        distance = np.maximum(low - outside, outside - high)
        if 0 < len(outside) < np.isfinite(column).sum() / 3 and distance.min() > max(high - low, _LONGEST_STEP):
            found[place] = set(outside.tolist())
    return found


def _rating_scale(column: Floats) -> tuple[float, float] | None:
    """The ends of the run of whole numbers that holds the middle answer, if it has no more than eleven."""
    given = column[spaced(len(column), SAMPLE)]
    if (np.floor(given) < given).any() or not len(given := np.sort(given[~np.isnan(given)])):
        return None
    run = np.cumsum(np.diff(given, prepend=given[0]) > _LONGEST_STEP)
    low, high = given[run == run[len(run) // 2]][[0, -1]].tolist()
    return (low, high) if 0 < high - low <= 10 else None


def _undeclared(answers: ItemAnswers, found: Mapping[int, set[float]], what: str, sign: str = "") -> InputError:
    place, *others = found
    column, own = answers.columns[place], sorted(found[place])
    coded = np.isin(column, own)
    rest = column[~coded & ~np.isnan(column)]
    labels = [f"'{answers.value_labels[place][code]}'" for code in own if code in answers.value_labels[place]]
    because = f"which the file labels {listing(labels, quote=False)}"
    if not labels and len(rest):
        because = f"but its other answers run from {rest.min():.7g} to {rest.max():.7g}"
    names = listing(answers.items[each] for each in others)
    also = f" The same holds for {names}." * bool(others)
    every = sorted(set().union(*found.values()))
    spelt = [written(float(code)) for code in every]
    # A code that is an answer to another item, or a value in another column, is declared for its own columns alone.
    is_shared = any(np.isin(each, every).any() for own, each in enumerate(answers.columns) if own not in found)
    if is_shared and answers.units is None:
        words = [
            f"{answers.items[own]}={written(float(code))}" for own, codes in found.items() for code in sorted(codes)
        ]
    else:
        words = spelt
    return InputError(
        f"{what} '{answers.items[place]}' holds {listing(map(written, own), quote=False)} in "
        f"{count(int(coded.sum()), 'row')}, {because}{sign}.{also}\n"
        f"If {listing(spelt, quote=False)} mean{'s' * (len(every) == 1)} 'no answer', add --missing-codes "
        f"{command_line(words)}. If these are real answers, add --missing-codes none."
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
    others = [column[:SAMPLE] for other, column in enumerate(answers.columns[:30]) if other != place]
    inside = [column[(column > start + margin) & (column < stop - margin)] for column in others]
    if stop - start > 10:  # another item's 77 is no answer either
        inside = [values[~np.isin(values, [*_CODES])] for values in inside]
    return 3 * sum(len(values) > 0 for values in inside) > len(others)
