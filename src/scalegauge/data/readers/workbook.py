"""Excel and OpenDocument workbooks."""

import datetime
import io
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from scalegauge.data import limits
from scalegauge.data.header import TOP_ROWS, find_header, header_row, matches
from scalegauge.data.names import NameIndex
from scalegauge.data.readers.grid import grid_table
from scalegauge.data.spelling import text_column
from scalegauge.data.table import Table
from scalegauge.errors import InputError
from scalegauge.options import FileOptions
from scalegauge.words import listing


def read_workbook(raw: bytes, wanted: Sequence[str], file: FileOptions) -> Table:
    """The table on the named sheet, or else on the first sheet that holds the wanted columns."""
    try:
        if raw.startswith(b"PK"):
            unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(raw)).infolist())
            limits.at_most(limits.FILE_BYTES, unpacked, "bytes in the unpacked workbook", "Save the sheet as CSV.")
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        name, notes = _sheet(book, wanted, file.get("sheet"))
        cells = _cells(book, name)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The file cannot be read as a workbook ({error}). "
            "Unpack an archive, remove a password, clear cells far from the table, or save the sheet as CSV."
        ) from None
    given = file.get("header_row")
    top = [list(map(_text, row)) for row in cells[: TOP_ROWS + max(given or 0, 0)]]
    header = find_header(top, wanted, given)
    body = list(zip_longest(*cells[header.first_data_row :], fillvalue="")) or [()] * len(header.names)
    # Cells that are stored as numbers must not be read by a decimal mark meant for text.
    stored = {place for place, column in enumerate(body) if any(type(cell) is float and cell % 1 for cell in column)}
    columns = [text_column(list(map(_text, column))) for column in body]
    table = grid_table(header, columns, wanted, file.get("decimal"), pointed=stored)
    return replace(table, notes=notes + table.notes)


def _cells(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    """A sheet's rows. A cell that is merged downward, as a class's name beside its pupils, stands in each row."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    cells: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    while cells and cells[-1].count("") + cells[-1].count(" ") == len(cells[-1]):  # a stray space far below
        cells.pop()
    for (top, left), (bottom, right) in merged:
        for row in cells[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = cells[top][left : left + 1]
    return cells


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, CellError):
        return cell.value
    return cell.isoformat(" ") if isinstance(cell, datetime.datetime) else str(cell)


def _sheet(book: CalamineWorkbook, wanted: Sequence[str], given: str | None) -> tuple[str, tuple[str, ...]]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if given is not None:
        return NameIndex([sheet.name for sheet in sheets], "sheet").one(given), ()
    names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if not names:
        raise InputError("The workbook shows no sheet of cells. Name a hidden one with --sheet.")
    if len(names) == 1:
        return names[0], ()
    found = {name: _holds(book, name, wanted) for name in names}
    best, *others = [name for name in names if found[name] == max(found.values())]
    also = f"; {listing(others)} could also be meant" if others else ""
    return best, (f"The data are from the sheet '{best}'{also} (--sheet).",)


def _holds(book: CalamineWorkbook, name: str, wanted: Sequence[str]) -> tuple[int, bool]:
    """How many of the wanted columns a sheet holds, and whether it looks like a table at all."""
    rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=TOP_ROWS)
    top = [list(map(_text, row)) for row in rows]
    if not top:
        return 0, False
    row = top[header_row(top, wanted)]
    return matches(row, wanted)[0], sum(map(bool, row)) > 1 and len(top) > 5
