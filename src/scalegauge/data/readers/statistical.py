"""SPSS, Stata and SAS files, with their labels and user-missing codes."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import pyreadstat

from scalegauge.data import limits
from scalegauge.data.names import NameIndex
from scalegauge.data.table import Table
from scalegauge.errors import InputError
from scalegauge.words import count, listing

_PROGRAMS = {"sav": "SPSS", "por": "SPSS", "dta": "Stata", "sas7bdat": "SAS", "xport": "SAS"}


def read_statistical(raw: bytes, kind: str, wanted: Sequence[str], encoding: str | None) -> Table:
    """`kind` is the ending of pyreadstat's reader. Stata's and SAS's special missing values arrive as blanks."""
    keywords: dict[str, Any] = {"user_missing": True} if kind == "sav" else {}
    if encoding and kind != "por":
        keywords["encoding"] = encoding
    read = getattr(pyreadstat, f"read_{kind}")
    try:
        # The reader reserves memory for as many rows as the file claims to have.
        claimed = read(io.BytesIO(raw), metadataonly=True, **keywords)[1].number_rows or 0
        limits.at_most(limits.ROWS, claimed, "rows", "Analyse a sample of them.")
        frame, meta = read(io.BytesIO(raw), **keywords)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        raise InputError(
            f"The file cannot be read as {_PROGRAMS[kind]} data ({error}). "
            "Save it again from that program; if its text is in an old code page, give --encoding."
        ) from None
    ranges = {name: [(each["lo"], each["hi"]) for each in spans] for name, spans in meta.missing_ranges.items()}
    blanked, missing = _without_user_missing(frame, ranges)
    index = NameIndex(frame.columns)
    asked = [name for name in dict.fromkeys(n for each in wanted for n in index.matching(each)) if missing.get(name)]
    total = sum(missing[name] for name in asked)
    note = f"The file declares {count(total, 'value')} in {listing(asked)} as missing, so they count as blank."
    return Table(
        blanked,
        (note,) if asked else (),
        {name: label for name, label in meta.column_names_to_labels.items() if label},
        value_labels=meta.variable_value_labels,
        missing_ranges=ranges,
        unblanked=frame if ranges else None,
    )


def _without_user_missing(
    frame: pd.DataFrame, ranges: Mapping[str, Sequence[tuple[Any, Any]]]
) -> tuple[pd.DataFrame, dict[str, int]]:
    blanked, counts = frame.copy(deep=False), {}
    for name, spans in ranges.items():
        column = frame[name]
        declared = column.isin([low for low, _ in spans])
        if column.dtype.kind in "iuf":
            for low, high in spans:
                declared |= column.between(low, high)
        blanked[name], counts[name] = column.mask(declared), int(declared.sum())
    return blanked, counts
