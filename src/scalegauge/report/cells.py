"""Numbers and users' text as the strings that people read."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

NO_VALUE = "–"

# Control characters, the marks that reorder a line, and what XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_P_VALUE = re.compile(r"p|p_(?!level).+|.+_p")
_READ_FOR_DIFFERENCES = re.compile(r"(loglik|deviance).*|[ab]ic(_adj)?")  # so they keep their decimals, however large
_SHARES = ("floor", "ceiling")  # of answers: a tiny one needs no more decimals
_IDENTIFIER = re.compile(
    r"(other_)?item|person|cluster|group|versus|level|category|code|answer|row|occasion|time|facet|term|cell|stratum"
    r"|(sub)?scale|name|seed"
)


def printable(text: object) -> str:
    """Text on one line, with each control character spelt out."""
    spaced = re.sub(r"[\t\r\n]+", " ", str(text))
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), spaced)


def _places(size: float) -> int:
    return 3 if size < 100 else 2 if size < 100_000 else 0


def _number(value: float, largest: float) -> str:
    """A number in a column whose largest size is `largest`."""
    if np.isinf(value):
        return "∞" if value > 0 else "-∞"
    if abs(value) >= 1e12 or 0 < largest < 0.0001:
        return f"{value:.2e}" if value else "0"
    # A column shares its decimals, unless that would wipe out its small numbers.
    on_its_own = largest >= 100_000 or (largest >= 100 and abs(value) < 1)
    places = _places(abs(value) if on_its_own else largest) + (0 < largest < 0.01) + 2 * (0 < largest < 0.001)
    return f"{round(value, places) + 0.0:,.{places}f}"


def _p_value(value: float) -> str:
    return "< .001" if value < 0.001 else f"{value:.3f}".removeprefix("0")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def cell(value: Any, name: str = "", largest: float | None = None) -> str:
    """One value of the column or statistic `name`."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return NO_VALUE
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not _is_number(value):
        return printable(value).removesuffix(" 00:00:00" if isinstance(value, pd.Timestamp) else "")
    if _IDENTIFIER.fullmatch(name):
        return str(value).removesuffix(".0")
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if _P_VALUE.fullmatch(name) and 0 <= value <= 1:
        return _p_value(value)
    if _READ_FOR_DIFFERENCES.fullmatch(name):
        return f"{value:,.2f}"
    if name == "z" or name.endswith("_z"):
        return f"{round(value, 2) + 0.0:,.2f}"
    if name == "df":
        return f"{value:,.1f}"
    text = _number(value, abs(value) if largest is None else largest)
    return f"< {text[:-1]}1" if name == "se" and value > 1e-12 and not text.strip("0.") else text


@dataclass(frozen=True)
class Column:
    """A column ready to print."""

    name: str
    cells: tuple[str, ...]
    numeric: bool


def _column(name: str, series: pd.Series, frame: pd.DataFrame, statistics: list[str] | None) -> Column:
    values = series.tolist()
    numbers = [value for value in values if _is_number(value) and np.isfinite(float(value))]
    numeric = (bool(numbers) or pd.api.types.is_float_dtype(series)) and not _IDENTIFIER.fullmatch(name)
    if statistics and name == "value":  # each row is a different statistic
        return Column(name, tuple(map(cell, values, statistics)), numeric)
    if name.endswith("lower") and (upper := name.removesuffix("lower") + "upper") in frame:  # limits share decimals
        numbers += [value for value in frame[upper].tolist() if _is_number(value) and np.isfinite(float(value))]
    largest = 1.0 if name in _SHARES else max(map(abs, numbers), default=0.0)
    if 1 < largest < 1e12 and all(value == int(value) for value in numbers):
        values = [int(value) if _is_number(value) and np.isfinite(value) else value for value in values]
    cells = [cell(value, name, largest) for value in values]
    return Column(name, tuple(text if numeric or text != NO_VALUE else "" for text in cells), numeric)


def columns_of(frame: pd.DataFrame) -> list[Column]:
    """A table's columns, formatted."""
    statistics = [str(name) for name in frame["name"]] if "name" in frame else None
    return [_column(str(name), series, frame, statistics) for name, series in frame.items()]


def panels(columns: list[Column], width: Callable[[Column], float], room: float) -> list[list[Column]]:
    """A wide table in parts that each fit `room`, and repeat the columns that name the rows."""

    def fits(some: list[Column], space: float = room) -> bool:
        return sum(map(width, some)) <= space

    keys = columns[: next((position for position, column in enumerate(columns) if column.numeric), 1) or 1]
    while len(keys) > 1 and not fits(keys, room * 0.6):
        keys.pop()
    parts: list[list[Column]] = [[]]
    for column in columns[len(keys) :]:
        if parts[-1] and not fits([*keys, *parts[-1], column]):
            parts.append([])
        parts[-1].append(column)
    # The last two are evened out, so that no column is left alone.
    while len(parts) > 1 and len(parts[-2]) > len(parts[-1]) + 1 and fits([*keys, parts[-2][-1], *parts[-1]]):
        parts[-1].insert(0, parts[-2].pop())
    return [each for part in parts for each in ([keys + part] if fits(keys + part) else [keys, part]) if each]


def shortened(texts: Sequence[str], longest: int) -> list[str]:
    """Texts of at most `longest` characters. Those that differ still do."""
    tail = longest // 3  # long names tend to differ at their ends
    alike: dict[str, list[str]] = {}
    for text in dict.fromkeys(texts):
        cut = text if len(text) <= longest else f"{text[: longest - tail - 1]}…{text[-tail:]}"
        alike.setdefault(cut, []).append(text)
    short: dict[str, str] = {}
    for cut, group in alike.items():
        start = next((place for place, letters in enumerate(zip_longest(*group)) if len(set(letters)) > 1), 0)
        start = max(group[0].rfind(" ", 0, start) + 1, start - tail // 2)
        for text in group:
            own = cut if len(group) == 1 else f"{text[:tail]}…{text[start:]}"
            own = own if len(own) <= longest else own[: longest - 1] + "…"
            number = f" ({len(short) + 1})"
            short[own[: longest - len(number)] + number if own in short else own] = text
    by_text = {text: own for own, text in short.items()}
    return [by_text[text] for text in texts]
