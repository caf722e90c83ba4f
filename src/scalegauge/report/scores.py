"""Scores, lined up with the rows of the user's own data."""

import datetime
import re
from collections.abc import Iterable
from itertools import count

import numpy as np
import pandas as pd

from scalegauge.arrays import Ints
from scalegauge.contents import Contents, RowScores
from scalegauge.data import Table
from scalegauge.data.cells import sound_text
from scalegauge.errors import InputError
from scalegauge.report.targets import DIFFERENT_ROWS, NO_SCORES

_TYPED = (int, float, datetime.date, datetime.time, datetime.timedelta)  # cells that a workbook holds as they are


def free_names(wished: Iterable[str], taken: Iterable[str]) -> list[str]:
    """Each name as it is, or with _2, _3 ... if it is taken. SPSS and Excel ignore case, so we do too."""
    used, names = {name.casefold() for name in taken}, []
    for name in wished:
        candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
        names.append(next(each for each in candidates if each.casefold() not in used))
        used.add(names[-1].casefold())
    return names


def _lined_up(result: Contents, scores: RowScores, rows: Ints) -> pd.DataFrame:
    """A line for each of these rows of the original data."""
    frame = next(section.frame for section in result.sections if section.name == scores.section)[list(scores.columns)]
    # Nullable types, so that a row without a score leaves counts whole and flags true or false.
    nullable = {
        name: "boolean" if kind.kind == "b" else "Int64" for name, kind in frame.dtypes.items() if kind.kind in "biu"
    }
    position = np.full(len(scores.source.original), -1)
    position[scores.source.row_numbers - 1] = scores.position
    return frame.astype(nullable).reset_index(drop=True).reindex(position[rows]).reset_index(drop=True)


def _plain(column: pd.Series) -> pd.Series:
    """One of the user's columns in a type that every format can hold."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = _plain(pd.Series(column.cat.categories, name=column.name)).convert_dtypes()
        return categories.reindex(column.cat.codes).set_axis(column.index)
    if isinstance(column.dtype, pd.SparseDtype):
        return _plain(column.sparse.to_dense())
    if column.dtype.kind in "biufmM" or getattr(column.dtype, "storage", "").startswith("pyarrow"):
        return column
    kind = pd.api.types.infer_dtype(column)
    if kind in ("boolean", "integer", "floating", "mixed-integer-float"):
        return column.convert_dtypes()
    if kind in ("date", "time", "datetime", "timedelta", "mixed", "mixed-integer"):
        return column.map(lambda cell: cell if isinstance(cell, _TYPED) else sound_text(str(cell)), na_action="ignore")
    return column.astype(object).map(lambda cell: sound_text(str(cell)), na_action="ignore").astype("string[pyarrow]")


def beside(source: Table, scores: pd.DataFrame) -> pd.DataFrame:
    """The user's columns as their file had them, then the scores."""
    return pd.concat([*(_plain(column) for _, column in source.frame.items()), scores], axis=1)


def scores_of(result: Contents) -> tuple[Table, pd.DataFrame]:
    """The user's rows, and a line of scores for each. A study's columns begin with their analysis's title."""
    scored = [(each, each.row_scores) for each in (result, *result.parts) if each.row_scores is not None]
    if not scored:
        raise InputError(NO_SCORES)
    first = scored[0][1].source
    source = first.original
    if not all(scores.source is first or scores.source.original.frame.equals(source.frame) for _, scores in scored):
        raise InputError(DIFFERENT_ROWS)
    rows = np.delete(np.arange(len(source)), list(first.margins))
    prefixes = [re.sub(r"\W+", "_", each.title.lower())[:30].strip("_") + "_" for each, _ in scored]
    frames = [
        _lined_up(each, scores, rows).add_prefix(prefix * (len(scored) > 1))
        for prefix, (each, scores) in zip(prefixes, scored, strict=True)
    ]
    added = pd.concat(frames, axis=1)
    names = free_names(added.columns, map(str, source.frame.columns))
    return source.take(rows) if first.margins else source, added.set_axis(names, axis=1)
