"""A table as an SPSS file, with the labels that the user's file had."""

import re
from collections.abc import Mapping
from datetime import datetime
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat

from scalegauge.data import Table
from scalegauge.data.table import SpssVariables
from scalegauge.errors import InputError
from scalegauge.report.scores import free_names

RESERVED = {"all", "and", "by", "eq", "ge", "gt", "le", "lt", "ne", "not", "or", "to", "with"}
NAME_BYTES = 64
LABEL_BYTES = 255


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")


def _variable_name(column: str) -> str:
    name = re.sub(r"[^\w.@#$]+", "_", column).rstrip(".")
    if not name[:1].isalpha() or name.lower() in RESERVED:
        name = "v_" + name.lstrip("_")
    return name if len(name.encode()) <= NAME_BYTES else _cut(name, NAME_BYTES - 6).rstrip(".")


def _variable(column: pd.Series) -> pd.Series:
    if pd.api.types.is_datetime64_any_dtype(column):
        return column.dt.tz_localize(None)
    long_ids = pd.api.types.is_integer_dtype(column) and column.astype(float).abs().max() >= 2**53  # floats round them
    if pd.api.types.is_numeric_dtype(column) and not long_ids:
        return column.astype(float)
    if (kind := pd.api.types.infer_dtype(column)) in ("date", "time", "datetime"):
        has_clock = kind == "datetime" or column.map(type).eq(datetime).any()
        return column.astype("datetime64[ms]") if has_clock else column
    return column.astype("string").fillna("").astype(object)


def _value_labels(labels: Mapping[Any, str], variable: pd.Series) -> dict[Any, str]:
    """Those of the variable's own type. Stata also labels .a to .z, which are blanks by now."""
    kind: Any = {"floating": Real, "string": str}.get(pd.api.types.infer_dtype(variable), ())
    return {code: label for code, label in labels.items() if isinstance(code, kind)}


def _whole_number_formats(variables: pd.DataFrame) -> dict[str, str]:
    """No decimals, and room for a long id, which SPSS would show as 1E+011."""
    numbers = variables.select_dtypes(float).items()
    largest = {name: values.abs().max() for name, values in numbers if not (values % 1 > 0).any()}
    return {name: f"F{min(40, max(8, len(f'-{size:.0f}')))}.0" for name, size in largest.items()}


def write_sav(frame: pd.DataFrame, source: Table, path: Path) -> None:
    """A column whose name SPSS does not allow gets the nearest that it does, and its own name as its label."""
    columns = [str(column) for column in frame.columns]
    changed = [column for column in columns if _variable_name(column) != column]
    wished = [column for column in columns if column not in changed] + changed
    new_name = dict(zip(wished, free_names(map(_variable_name, wished), ()), strict=True))
    stored = source.spss or SpssVariables({}, {}, {}, {})
    frame = frame.assign(**{name: own.to_numpy()[source.row_numbers - 1] for name, own in stored.dates.items()})
    variables = pd.DataFrame({new_name[str(column)]: _variable(values) for column, values in frame.items()})
    labels = {column: column for column in columns if new_name[column] != column} | dict(source.labels)
    codes = {
        new_name[column]: _value_labels(source.value_labels[column], variables[new_name[column]])
        for column in columns
        if column in source.value_labels
    }

    def renamed(settings: Mapping[str, Any]) -> dict[str, Any]:
        return {new_name[column]: each for column, each in settings.items() if column in new_name}

    try:
        pyreadstat.write_sav(
            variables,
            path,
            column_labels=[_cut(labels.get(column, ""), LABEL_BYTES) or None for column in columns],
            variable_value_labels=codes,
            missing_ranges={
                new_name[column]: [low if low == high else {"lo": low, "hi": high} for low, high in ranges]
                for column, ranges in source.missing_ranges.items()
            },
            variable_format=_whole_number_formats(variables) | renamed(stored.formats),
            variable_measure=renamed({name: own for name, own in stored.measures.items() if own != "unknown"}),
            variable_display_width=renamed(stored.widths),
            row_compress=True,
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"Cannot write the scores for SPSS: {error}. Nothing was written there. Try .csv.") from error
