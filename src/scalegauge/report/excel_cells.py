"""A table's rows as the cells of an Excel sheet, each in its own type. What Excel would change is written as text."""

import datetime
import math
from typing import Any

import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

from scalegauge.errors import InputError
from scalegauge.progress import steps

ROWS_AT_ONCE = 5000
LONGEST_TEXT = 32_767
FIRST_MONTH = (1900, 3)  # Excel has a 29 February 1900, and nothing before that year
_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def write_rows(book: Workbook, sheet: Worksheet, frame: pd.DataFrame, first: int) -> None:
    formats = {kind: book.add_format({"num_format": form}) for kind, form in _FORMATS.items()}

    def write(row: int, place: int, cell: Any) -> None:
        kind = next((kind for kind in _FORMATS if isinstance(cell, kind)), None)
        if isinstance(cell, bool):
            sheet.write_boolean(row, place, cell)
        elif isinstance(cell, int | float) and abs(cell) < (1e15 if isinstance(cell, int) else math.inf):  # 15 digits
            sheet.write_number(row, place, cell)
        elif kind and not (isinstance(cell, datetime.date) and (cell.year, cell.month) < FIRST_MONTH):
            is_day = kind is datetime.datetime and cell.time() == datetime.time()
            sheet.write_datetime(row, place, cell, formats[datetime.date if is_day else kind])
        elif len(text := str(cell)) <= LONGEST_TEXT:
            write_text(sheet, row, place, text)
        else:
            raise InputError(
                f"Column '{frame.columns[place]}' holds text of {len(text):,} characters, and a cell in Excel holds "
                f"{LONGEST_TEXT:,}. Save it as .csv."
            )

    writers = [sheet.write_number if _is_plain(column) else write for _, column in frame.items()]
    with steps("Writing the workbook", -(-len(frame) // ROWS_AT_ONCE)) as advance:
        for start in range(0, len(frame), ROWS_AT_ONCE):
            part = frame.iloc[start : start + ROWS_AT_ONCE]
            columns = [column.astype(object).where(column.notna(), None).tolist() for _, column in part.items()]
            for row, cells in enumerate(zip(*columns, strict=True), first + start):
                for place, cell in enumerate(cells):
                    if cell is not None:
                        writers[place](row, place, cell)
            advance()


def _is_plain(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" and not (column.astype(float).abs() >= 1e15).any()


def write_text(sheet: Worksheet, row: int, place: int, text: str, *style: Any) -> int:
    """Never as a formula or a link, nor as the XML that XlsxWriter takes <r>...</r> for."""
    if text.startswith("<r>") and text.endswith("</r>"):
        return sheet.write_rich_string(row, place, text[0], text[1], text[2:], *filter(None, style))
    return sheet.write_string(row, place, text, *style)
