"""The one reader: a path, standard input or a table in memory becomes a `Table`."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from scalegauge.arrays import Ints
from scalegauge.data import limits
from scalegauge.data.cells import Codes, written
from scalegauge.data.declared_codes import with_declared_codes
from scalegauge.data.margins import summary_rows
from scalegauge.data.readers.file import read_file
from scalegauge.data.readers.frames import adopt
from scalegauge.data.spelling import amounts
from scalegauge.data.table import Table
from scalegauge.data.where import conditions_of, with_conditions
from scalegauge.errors import InputError
from scalegauge.options import Data, FileOptions, as_list
from scalegauge.words import count, flag, listing

_OPTIONS_OF_FORMAT = {
    "text": {"separator", "encoding", "header_row"},
    "workbook": {"sheet", "header_row"},
    "r": {"sheet", "encoding"},
    "parquet": set(),
    "table": set(),
}


def load(
    data: Data,
    wanted: Iterable[Any] = (),
    missing_codes: Codes = None,
    saved_codes: Codes = None,
    subpopulation: bool = False,
    **file: Unpack[FileOptions],
) -> Table:
    """Read a file, or adopt a table.

    Args:
        wanted: For each option that names columns, its name, pattern or list of them (or None), the answers' first.
            They show which sheet and row hold the header, and which columns to read, check and write notes on.
        saved_codes: The missing codes that a calibration remembers.
        subpopulation: Keep the rows that fail `where`, and mark the others as `selected`.
    """
    if isinstance(data, Table):
        return data
    options = [[re.sub(r"\{\w+\}", "*", written(name)) for name in as_list(option)] for option in as_list(wanted)]
    conditions = conditions_of(file.get("where"))
    patterns = list(dict.fromkeys(pattern for option in options for pattern in option))
    named = [*patterns, *(each.column for each in conditions)]
    if isinstance(data, str | os.PathLike):
        table, kind = read_file(os.fspath(data), named, file)
    else:
        table, kind = adopt(data, named), "table"
    limits.at_most(limits.ROWS, len(table), "rows", "Analyse a sample of them.")
    used = {"where", *_OPTIONS_OF_FORMAT.get(kind, {"encoding"}), *["decimal"] * (kind in ("text", "workbook"))}
    table = _with_true_repeats(table)
    columns = table.columns.matching_any(patterns)
    answers = table.columns.matching_any(options[0] if options else ())
    if typed := amounts({name: table.frame[name] for name in columns if table.kinds[name] == "O"}, file.get("decimal")):
        table, used = table.with_columns(typed), {*used, "decimal"}
    table = _without_summaries(_without_empty_rows(table, options), answers)
    if not len(table):
        raise InputError("The data have no rows under their column names. Check the export, or give --header-row.")
    table = with_conditions(table, conditions, subpopulation)
    table = with_declared_codes(table, columns, answers, missing_codes, saved_codes)
    idle = [key for key, value in file.items() if value is not None and key not in used]
    notes = [f"{flag(key)} does not apply to these data, and was not used." for key in idle]
    return table.noting(*notes, *table.spelling_notes(columns))


def _with_true_repeats(table: Table) -> Table:
    """Columns that share a name are a fault only if they differ; a join often leaves an exact copy."""
    if not table.repeated:
        return table
    frame = table.frame
    copies = [names for names in table.repeated if all(frame[name].equals(frame[names[0]]) for name in names)]
    extra = [name for names in copies for name in names[1:]]
    differing = tuple(names for names in table.repeated if names not in copies)
    notes = [
        f"The column '{names[0]}' occurs {len(names)} times with the same values; one was kept." for names in copies
    ]
    return replace(table, frame=frame.drop(columns=extra), repeated=differing).noting(*notes)


def _without_summaries(table: Table, answers: Sequence[str]) -> Table:
    found = summary_rows(table, [name for name in answers if table.kinds[name] in "iuf"])
    if not found:
        return table
    rows = listing((f"{table.row_numbers[row]:,} (their {kind})" for row, kind in found.items()), quote=False)
    return table.without_margins(np.array(list(found))).noting(
        f"Left out data row {rows}, which is no respondent but sums up the other rows."
    )


def _without_empty_rows(table: Table, options: Sequence[Sequence[str]]) -> Table:
    """An empty row is a gap in the sheet, unless the sheet holds nothing but answers: then it is a person."""
    empty = _empty_rows(table)
    if not len(empty) or table.is_partial:
        return table
    for option in options:
        if len(table.columns.matching_any(option)) == table.frame.shape[1]:
            return table if len(empty) < len(table) else table.take(empty[:0])
    return table.without_margins(empty).noting(f"Left out {count(len(empty), 'empty row')}.")


def _empty_rows(table: Table) -> Ints:
    source, rows = table.origin if isinstance(table.origin, Table) else table, np.arange(len(table))
    if np.int64 in source.dtypes.values():  # which cannot be blank
        return rows[:0]
    frame = source.frame
    numbers = [name for name, kind in table.kinds.items() if kind != "O"]
    for name in sorted(numbers, key=lambda name: table.kinds[name] != "i"):  # one or two nearly always settle it
        if not len(rows := rows[pd.isna(frame[name].values[rows])]):
            return rows
    rest, empty = frame.iloc[rows], np.ones(len(rows), bool)
    for name in table.kinds.keys() - numbers:
        empty &= (rest[name].isna() | rest[name].isin(["", " "])).to_numpy()
    return rows[empty]
