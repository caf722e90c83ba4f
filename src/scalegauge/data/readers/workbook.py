"""Excel and OpenDocument workbooks."""

import datetime
import io
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotLoaded,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from scalegauge.data import limits
from scalegauge.data.header import TOP_ROWS, find_header, header_row, matches
from scalegauge.data.names import NameIndex
from scalegauge.data.readers.grid import grid_table
from scalegauge.data.spelling import Text, text_column
from scalegauge.data.table import Table
from scalegauge.errors import InputError
from scalegauge.options import FileOptions
from scalegauge.words import listing


def read_workbook(raw: bytes, wanted: Sequence[str], file: FileOptions) -> Table:
    """The table on the named sheet, or else on the first sheet that holds the wanted columns."""
    try:
        members = zipfile.ZipFile(io.BytesIO(raw)).infolist() if raw.startswith(b"PK") else []
        unpacked = sum(member.file_size for member in members) or len(raw)
        limits.at_most(limits.FILE_BYTES, unpacked, "bytes in the unpacked workbook", "Save the sheet as CSV.")
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        sheet, notes = _chosen_sheet(book, wanted, file.get("sheet"))
        _refuse_stray_cell(sheet, unpacked)
        cells = _cells(sheet)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The file cannot be read as a workbook ({error}). "
            "Unpack an archive, remove a password, clear cells far from the table, or save the sheet as CSV."
        ) from None
    given = file.get("header_row")
    top = [list(map(_text, row)) for row in cells[: TOP_ROWS + max(given or 0, 0)]]
    header = find_header(top, wanted, given)
    body = list(zip(*cells[header.first_data_row :], strict=True)) or [()] * len(header.names)
    del cells, sheet
    columns = [_column(column) for column in body]
    # Cells that are stored as numbers must not be read by a decimal mark meant for text.
    pointed = {place for place, (_, has_fractions) in enumerate(columns) if has_fractions}
    stored = {
        place: [cell.value if isinstance(cell, CellError) else cell for cell in column]
        for place, column in enumerate(body)
        if not {float, NoneType}.issuperset(map(type, column))
    }
    table = grid_table(header, [text for text, _ in columns], wanted, file.get("decimal"), "", pointed, stored)
    return replace(table, notes=notes + table.notes)


def _refuse_stray_cell(sheet: CalamineSheet, file_bytes: int) -> None:
    """A sheet with more cells than its file has bytes is all but empty, yet each cell would take memory."""
    rows, columns = (last + 1 for last in sheet.end or (0, 0))
    if rows * columns > max(limits.EMPTY_CELLS, file_bytes):
        raise InputError(
            f"The sheet '{sheet.name}' reaches row {rows:,} and column {columns:,}, but is nearly empty. "
            "Clear the cells that lie far from the table, or copy the table to a new sheet."
        )


def _cells(sheet: CalamineSheet) -> list[list[Any]]:
    """A sheet's rows. A cell that is merged downward, as a class's name beside its pupils, stands in each row."""
    cells: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    while cells and sum(map(cells[-1].count, (None, "", " "))) == len(cells[-1]):  # a stray space far below
        cells.pop()
    with suppress(MergedCellsNotLoaded, MergedCellsNotSupported):  # OpenDocument
        for (top, left), (bottom, right) in sheet.merged_cell_ranges:
            for row in cells[top + 1 : bottom + 1] if left == right else ():
                row[left : left + 1] = cells[top][left : left + 1]
    return cells


def _column(cells: Sequence[Any]) -> tuple[Text, bool]:
    """A column as text, and whether any of its cells is stored as a number with decimals."""
    kinds = set(map(type, cells)) - {NoneType}
    if kinds == {str}:
        return text_column(cells).fill_null(""), False
    numbers = np.array(cells if kinds == {float} else [cell for cell in cells if type(cell) is float], float)
    has_fractions = bool((np.floor(numbers) < numbers).any())
    if kinds == {float} and not (np.abs(numbers) >= 1e10).any():  # Arrow would give long ids an exponent
        return pa.chunked_array([pa.array(numbers, from_pandas=True).cast(pa.string()).fill_null("")]), has_fractions
    return text_column(list(map(_text, cells))), has_fractions


def _text(cell: object) -> str:
    if cell is None:
        return ""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, CellError):
        return cell.value
    return cell.isoformat(" ") if isinstance(cell, datetime.datetime) else str(cell)


def _loaded(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _chosen_sheet(
    book: CalamineWorkbook, wanted: Sequence[str], given: str | None
) -> tuple[CalamineSheet, tuple[str, ...]]:
    known = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if given is not None:
        return _loaded(book, NameIndex([sheet.name for sheet in known], "sheet").one(given)), ()
    sheets = {sheet.name: _loaded(book, sheet.name) for sheet in known if sheet.visible == SheetVisibleEnum.Visible}
    if not sheets:
        raise InputError("The workbook shows no sheet of cells. Name a hidden one with --sheet.")
    found = {name: _holds(sheet, wanted) for name, sheet in sheets.items()}
    best, *others = [name for name in sheets if found[name] == max(found.values())]
    also = f"; {listing(others)} could also be meant" if others else ""
    return sheets[best], (f"The data are from the sheet '{best}'{also} (--sheet).",) * (len(sheets) > 1)


def _holds(sheet: CalamineSheet, wanted: Sequence[str]) -> tuple[int, bool]:
    """How many of the wanted columns a sheet holds, and whether it looks like a table at all."""
    rows = sheet.to_python(nrows=TOP_ROWS)
    top = [list(map(_text, row)) for row in rows]
    if not top:
        return 0, False
    row = top[header_row(top, wanted)]
    return matches(row, wanted)[0], sum(map(bool, row)) > 1 and len(top) > 5
