"""SPSS, Stata and SAS files, with their labels and user-missing codes."""

import codecs
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyreadstat

from scalegauge.data.declared_codes import without_user_missing
from scalegauge.data.readers.frames import Chooser
from scalegauge.data.table import SpssVariables, Table
from scalegauge.errors import InputError

_PROGRAMS = {"sav": "SPSS", "por": "SPSS", "dta": "Stata", "sas7bdat": "SAS", "xport": "SAS"}
# Formats of dates, with the day from which they count and their unit. pyreadstat converts only the commonest.
_DATE_FORMATS: dict[str, dict[str, tuple[str | None, int, Any]]] = {
    "SPSS": {"[AEJS]?DATE|QYR|MOYR|WKYR|YMDHMS": ("1582-10-14", 1, "s"), "[DM]?TIME": (None, 1, "s")},
    "Stata": {
        "%-?t?d": ("1960", 1, "D"),
        "%-?t[cC]": ("1960", 1, "ms"),
        **{f"%-?t{letter}": ("1960", months, "M") for letter, months in (("m", 1), ("q", 3), ("h", 6))},
    },
    "SAS": {
        "DATETIME|DATEAMPM|[EB]8601D[TZ]|IS8601DT": ("1960", 1, "s"),
        "DATE|DDMMYY|MMDDYY|YYMM|MMYY|MONYY|YYQ|WEEKDAT|WORDDAT|[EB]8601DA|IS8601DA": ("1960", 1, "D"),
        "TIME|HHMM|TOD|[EB]8601TM|IS8601TM": (None, 1, "s"),
    },
}


def read_statistical(
    stream: BinaryIO, kind: str, wanted: Sequence[str], encoding: str | None, choose: Chooser
) -> Table:
    """`kind` is the ending of pyreadstat's reader. Stata's and SAS's special missing values arrive as blanks."""
    keywords: dict[str, Any] = {"user_missing": True} if kind == "sav" else {}
    if encoding and kind != "por":
        keywords["encoding"] = encoding
        with suppress(LookupError):
            keywords["encoding"] = codecs.lookup(encoding).name  # iconv knows 'iso8859-1', but not 'latin-1'

    def read(**more: Any) -> tuple[pd.DataFrame, Any]:
        stream.seek(0)
        return getattr(pyreadstat, f"read_{kind}")(stream, disable_datetime_conversion=True, **keywords, **more)

    try:
        claimed = read(metadataonly=True)[1]  # the reader reserves memory for as many rows as the file claims to have
        frame, meta = read(usecols=choose(claimed.column_names, claimed.number_rows or 0))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        raise InputError(
            f"The file cannot be read as {_PROGRAMS[kind]} data ({error}). "
            "Save it again from that program; if its text is in an old code page, give --encoding."
        ) from None
    ranges = {name: [(each["lo"], each["hi"]) for each in spans] for name, spans in meta.missing_ranges.items()}
    if kind == "por":
        ranges = _likely_user_missing(frame, meta.variable_value_labels)
    formats = {name: form for name, form in meta.original_variable_types.items() if form}
    dates = _dates(frame, formats, _PROGRAMS[kind], ranges)
    stored = {name: frame[name] for name in dates}
    spss = SpssVariables(stored, formats, meta.variable_measure, meta.variable_display_width)
    table = Table(
        frame.assign(**dates),
        labels={name: label for name, label in meta.column_names_to_labels.items() if label},
        value_labels=meta.variable_value_labels,
        missing_ranges=ranges,
        spss=spss if _PROGRAMS[kind] == "SPSS" else None,
    )
    return without_user_missing(table, wanted)


def _likely_user_missing(frame: pd.DataFrame, labels: Mapping[str, Mapping[Any, str]]) -> dict[str, list[Any]]:
    """A portable file's user-missing values arrive as blanks, so they are the labelled codes that no column holds."""
    held = {(code, own[code]) for name, own in labels.items() for code in frame[name].unique() if code in own}
    return {
        name: unheld
        for name, own in labels.items()
        if frame[name].hasnans and (unheld := [(pair[0], pair[0]) for pair in own.items() if pair not in held])
    }


def _dates(
    frame: pd.DataFrame, formats: Mapping[str, str], program: str, ranges: Mapping[str, Sequence[tuple[Any, Any]]]
) -> dict[str, pd.Series]:
    """The columns of dates and times. User-missing codes stay numbers, and so do durations past a day."""
    found = {}
    for name, form in formats.items():
        meaning = next((each for start, each in _DATE_FORMATS[program].items() if re.match(start, form)), None)
        if meaning is None or frame[name].dtype.kind not in "iuf":
            continue
        (epoch, factor, unit), stored = meaning, frame[name]
        is_code = np.any(
            [np.zeros(len(frame), bool), *(stored.between(*span) for span in ranges.get(name, ()))], axis=0
        )
        numbers = stored.mask(is_code).to_numpy(float) * factor
        if unit == "s":
            numbers, unit = numbers * 1000, "ms"
        times = pd.Series(
            (np.datetime64(epoch or "1970", unit) + numbers.round().astype(f"m8[{unit}]")).astype("M8[ms]")
        )
        if not times.dropna().between(*(("1583", "9999") if epoch else ("1970", "1970-01-01 23:59:59.999"))).all():
            continue
        times = times.dt.time if not epoch else times if (times.dt.normalize() < times).any() else times.dt.date
        found[name] = times.astype(object).mask(is_code, stored) if is_code.any() else times
    return found
