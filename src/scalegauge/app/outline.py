"""What the page knows of a file. The data themselves stay in the worker."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from scalegauge.data import load
from scalegauge.data.cells import written
from scalegauge.errors import InputError

PREVIEW_ROWS, PREVIEW_COLUMNS = 8, 60
SEARCHED_ROWS, SEARCHED_COLUMNS, MOST_VALUES = 50_000, 1000, 200


@dataclass(frozen=True)
class Outline:
    columns: list[str] = field(default_factory=list)
    n_rows: int = 0
    top: list[list[str]] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    values: dict[str, list[str]] = field(default_factory=dict)  # of the columns that have few
    notes: list[str] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)
    problem: str = ""


def outline_of(path: Path, file: dict[str, Any]) -> Outline:
    from python_calamine import CalamineError, CalamineWorkbook

    sheets = []
    with suppress(CalamineError):
        sheets = CalamineWorkbook.from_path(path).sheet_names
    try:
        table = load(path, **file)
    except InputError as error:
        return Outline(sheets=sheets, problem=str(error))
    top = table.frame.iloc[:PREVIEW_ROWS, :PREVIEW_COLUMNS].astype(object).to_numpy().tolist()
    searched, values = table.take(pd.RangeIndex(min(len(table), SEARCHED_ROWS)).to_numpy()), {}
    for name in table.columns.names[:SEARCHED_COLUMNS]:
        with suppress(InputError, TypeError):  # of lists, and of columns that share a name
            if searched.frame[name].nunique() <= MOST_VALUES:
                values[name] = [written(label) for label in searched.groups(name).labels]
    cells = [["" if pd.isna(cell) is True else written(cell)[:40] for cell in row] for row in top]
    return Outline(table.columns.names, len(table), cells, dict(table.labels), values, list(table.notes), sheets)
