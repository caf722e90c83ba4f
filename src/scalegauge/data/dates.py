"""Dates and times in their usual spellings."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)?"
_TIME = rf"(?:(?:T|,? +){_CLOCK} ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?"
_YEAR_LAST = re.compile(rf"(\d{{1,2}})([/.-])(\d{{1,2}})\2(\d{{4}}|\d\d)({_TIME})", re.IGNORECASE)
_PLAIN = re.compile(
    rf"(?:\d{{4}}([/.-])\d{{1,2}}\1\d{{1,2}}"
    rf"|\d{{1,2}}[ -]?{_MONTH}[ -]?(?:\d{{4}}|\d\d)|{_MONTH} \d{{1,2}},? \d{{4}}){_TIME}"
    rf"|{_CLOCK}|{_MONTH} \d{{4}}",
    re.IGNORECASE,
)


def readings(labels: Sequence[str]) -> list[Floats]:
    """The labels as days since 1970, in each way that all of them can be read: none, one, or day and month first."""
    if not len(labels) or not all(_PLAIN.fullmatch(label) or _YEAR_LAST.fullmatch(label) for label in labels):
        return []
    found: list[Floats] = []
    for day_first in (True, False):
        spelt = [_year_first(label, day_first) for label in labels]
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(spelt, format="mixed", utc=True, errors="coerce")
        if not times.hasnans and not any(np.array_equal(days(times), other) for other in found):
            found.append(days(times))
    return found


def days(times: pd.DatetimeIndex) -> Floats:
    """Days since 1970."""
    return np.asarray(
        (times.tz_convert(None) if times.tz else times).to_numpy() - np.datetime64(0, "D")
    ) / np.timedelta64(1, "D")


def _year_first(label: str, day_first: bool) -> str:
    parts = _YEAR_LAST.fullmatch(label)
    if not parts:
        return f"1970-01-01 {label}" if re.fullmatch(_CLOCK, label, re.IGNORECASE) else label
    first, mark, second, year, time = parts.groups()
    day, month = (first, second) if day_first or mark == "." else (second, first)  # nobody writes month.day.year
    century = "" if len(year) == 4 else "20" if int(year) < 69 else "19"
    return f"{century}{year}-{month:0>2}-{day:0>2}{time.lstrip(',')}" if int(month) <= 12 else ""
