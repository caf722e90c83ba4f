"""A table's rows as the cells of an Excel sheet, each in its own type. What Excel would change is written as text."""

import datetime
import math
from collections.abc import Iterable
from typing import Any

import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

from scalegauge.errors import InputError

LONGEST_TEXT = 32_767
LARGEST_WHOLE = 1e15  # Excel holds 15 digits
FIRST_MONTH = (1900, 3)  # Excel has a 29 February 1900, and nothing before that year
CLOCK_TYPES = (datetime.time, datetime.timedelta)
_FORMATS = {
    **dict.fromkeys((datetime.datetime, pd.Timestamp), "yyyy-mm-dd hh:mm:ss"),
    **dict.fromkeys((datetime.timedelta, pd.Timedelta), "[h]:mm:ss"),
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
}


def _held(cell: Any, column: object) -> Any:
    if isinstance(cell, int | float) and abs(cell) < (LARGEST_WHOLE if isinstance(cell, int) else math.inf):
        return cell
    if isinstance(cell, datetime.date) and (cell.year, cell.month) >= FIRST_MONTH:
        return cell.date() if isinstance(cell, datetime.datetime) and cell.time() == datetime.time() else cell
    if isinstance(cell, CLOCK_TYPES):
        return cell
    if len(text := str(cell)) > LONGEST_TEXT:
        raise InputError(
            f"Column '{column}' holds text of {len(text):,} characters, and a cell in Excel holds "
            f"{LONGEST_TEXT:,}. Save it as .csv."
        )
    return text


def held_cells(column: pd.Series) -> pd.Series:
    """The column in values that Excel holds unchanged."""
    if column.dtype.kind in "biuf" and not (column.astype(float).abs() >= LARGEST_WHOLE).any():
        return column
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    held = [None if is_blank else _held(cell, column.name) for cell, is_blank in cells]
    return pd.Series(held, column.index, object, column.name)


def write_rows(book: Workbook, sheet: Worksheet, columns: Iterable[pd.Series], first: int) -> None:
    """The `columns` are of `held_cells`."""
    formats = {kind: book.add_format({"num_format": form}) for kind, form in _FORMATS.items()}
    lists = [column.astype(object).where(column.notna(), None).tolist() for column in columns]
    for row, cells in enumerate(zip(*lists, strict=True), first):
        for place, cell in enumerate(cells):
            sheet.write(row, place, cell, formats.get(type(cell)))


def write_text(sheet: Worksheet, row: int, place: int, text: str, *style: Any) -> int:
    """Never as a formula or a link, nor as the XML that XlsxWriter takes <r>...</r> for."""
    if text.startswith("<r>") and text.endswith("</r>"):
        return sheet.write_rich_string(row, place, text[0], text[1], text[2:], *filter(None, style))
    return sheet.write_string(row, place, text, *style)
