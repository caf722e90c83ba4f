"""Dates and times in their usual spellings, as days since 1970."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats
from scalegauge.errors import InputError

_CLOCK = re.compile(r"(?<!\d)(?=\d\d?:\d\d)")
_MAY_BE_DAY = re.compile(r"\d\D+\d|[^\W\d]{3} \d{4}")
_YEARS = range(1900, 2100)  # the parser also finds dates, in the year 1 or 345, in ids such as 1-2 and 12-345
_COMPACT = {"%Y%m": 6, "%Y%m%d": 8, "%d%m%Y": 8, "%m%d%Y": 8, "%Y%m%d%H%M": 12, "%Y%m%d%H%M%S": 14}


class Reading(NamedTuple):
    days: Floats
    meaning: str


def readings(labels: Sequence[str]) -> list[Floats]:
    """The labels in each way that all of them can be read: none, one, or day first and month first."""
    # Time stamps are many, and their days few: each part is parsed once.
    parts = [_CLOCK.split(label, maxsplit=1) for label in labels]
    day, spelt = pd.factorize(pd.Series([own[0].rstrip(" ,T") or "1970-01-01" for own in parts], dtype=object))
    if not len(spelt) or not all(map(_MAY_BE_DAY.search, spelt)):
        return []
    clock = days(_parsed([f"1970-01-01 {''.join(own[1:])}" for own in parts]))
    by_month, by_day = _parsed(spelt), _parsed(spelt, day_first=True)
    lead = np.array([float(re.findall(r"\d+", each)[0]) for each in spelt])
    if not (by_month.year.isin(_YEARS) & ((lead <= 31) | (lead == by_month.year))).all() or np.isnan(clock).any():
        return []
    by_day = by_day.where(lead <= 31, by_month)  # after a year, the month comes first
    # The parser takes 13/01 and 01/13 alike, so the dates past the twelfth must show the order.
    telling, dotted = by_month.day > 12, any(re.search(r"\d\.\d", each) for each in spelt)
    ruled_out = (telling & (lead == by_month.month)).any(), dotted or (telling & (lead == by_month.day)).any()
    found = [each for each, is_out in zip((by_day, by_month), ruled_out, strict=True) if not is_out]
    return [days(each)[day] + clock for each in found[: 1 if by_day.equals(by_month) else 2]]


def _parsed(texts: Any, day_first: bool = False) -> pd.DatetimeIndex:
    with warnings.catch_warnings(action="ignore"):
        return pd.to_datetime(texts, format="mixed", dayfirst=day_first, utc=True, errors="coerce")


def days(times: pd.DatetimeIndex) -> Floats:
    return np.asarray(
        (times.tz_convert(None) if times.tz else times).to_numpy() - np.datetime64(0, "D")
    ) / np.timedelta64(1, "D")


def are_dates(column: pd.Series, some_labels: Sequence[object]) -> bool:
    return column.dtype.kind in "mM" or (column.dtype.kind == "O" and bool(readings(list(map(str, some_labels)))))


def in_numbers(numbers: Floats, name: str) -> Reading | None:
    """The dates that distinct numbers spell, if they do: 20240331, 31032024, 31.03, or seconds since 1970."""
    low, high, whole = numbers.min(initial=np.inf), numbers.max(initial=-np.inf), not (numbers % 1).any()
    if not len(numbers) or low < 1:
        return None
    found = []
    for form, size in _COMPACT.items():
        if whole and 10 ** (size - 2) <= low and high < 10**size:
            times = pd.to_datetime([f"{each:0{size}.0f}" for each in numbers], format=form, errors="coerce")
            if times.year.isin(_YEARS).all():
                found.append(Reading(days(times), f"dates: {numbers[0]:.0f} is {times[0]:%Y-%m-%d}"))
    if len({each.days.tobytes() for each in found}) > 1:
        raise InputError(f"The dates in '{name}' can be read day first or month first. Write them as 2024-03-01.")
    if found:
        return found[0]
    for unit, per_day in (("seconds", 86_400), ("milliseconds", 86_400_000)):
        if low / per_day > 7000 and high / per_day < 47_000:
            return Reading(numbers / per_day, f"{unit} since 1970 (UTC)")
    if not whole and low > 20_000 and high < 80_000:
        return Reading(numbers - 25_569, "a spreadsheet's dates and times")
    return None if whole or high >= 32 else _day_and_month(numbers)


def _day_and_month(numbers: Floats) -> Reading | None:
    """31.03, in a study that starts after its longest break."""
    year = 2024 if np.isclose(numbers, 29.02).any() else 2023
    times = pd.to_datetime([f"{each:.2f}.{year}" for each in numbers], format="%d.%m.%Y", errors="coerce")
    if times.hasnans or not np.allclose(numbers, numbers.round(2), rtol=0):
        return None
    found, length = days(times), 365 + (year == 2024)
    ordered = np.sort(found)
    start = ordered[np.diff(ordered, prepend=ordered[-1] - length).argmax()]
    return Reading(start + (found - start) % length, f"day and month: {numbers[0]:.2f} is {times[0].day} {times[0]:%B}")
