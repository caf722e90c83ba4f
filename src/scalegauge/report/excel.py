"""A report, or a table of scores, as an Excel workbook. Numbers stay numbers, and text is never a formula."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from io import BytesIO
from pathlib import Path

import pandas as pd
import xlsxturbo
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.worksheet import Worksheet

from scalegauge.contents import Contents, Section
from scalegauge.errors import InputError
from scalegauge.report.blocks import Block, Bullets, Figure, Heading, Paragraph, Reference
from scalegauge.report.cells import columns_of, printable
from scalegauge.report.document import sections_of
from scalegauge.report.excel_cells import CLOCK_TYPES, held_cells, write_rows, write_text
from scalegauge.report.headings import heading
from scalegauge.report.tables import column_heading, users_words

MOST_ROWS = 20_000  # of a table in a report; a million would be slow to open
SHEET_ROWS, SHEET_COLUMNS = 1_048_576, 16_384
TEXT_WIDTH = 120  # characters
DATE_WIDTH = 19
SCREEN_DPI = 96
ROW_PIXELS = 20


@contextmanager
def _workbook(path: Path) -> Iterator[Workbook]:
    """Rows go to disk as they are written, so each sheet is written from the top down."""
    try:
        with Workbook(path, {"constant_memory": True, "remove_timezone": True, "use_zip64": True}) as book:
            yield book
    except FileCreateError as error:
        raise error.args[0] from None


def _sheet(book: Workbook, name: str) -> Worksheet:
    sheet = book.add_worksheet(re.sub(r"[^\w ]+", " ", name)[:31].strip())
    sheet.fit_to_pages(1, 0)
    sheet.add_write_handler(str, write_text)
    return sheet


def write_sheet(frame: pd.DataFrame, path: Path) -> None:
    """A workbook of one plain table."""
    if len(frame) >= SHEET_ROWS or frame.shape[1] > SHEET_COLUMNS:
        raise InputError(
            f"An Excel sheet holds {SHEET_ROWS - 1:,} rows and {SHEET_COLUMNS:,} columns, and these scores have "
            f"{len(frame):,} and {frame.shape[1]:,}. Save them as .csv or .sav."
        )
    columns = [held_cells(column) for _, column in frame.items()]
    kinds = [set(map(type, column)) if column.dtype == object else set() for column in columns]
    dated = [place for place, own in enumerate(kinds) if any(issubclass(kind, date) for kind in own)]
    if not any(issubclass(kind, CLOCK_TYPES) for own in kinds for kind in own):
        _write_quickly(pd.concat(columns, axis=1).rename(columns=str), dated, path)
        return
    with _workbook(path) as book:
        sheet = _sheet(book, "Scores")
        sheet.write_row(0, 0, [str(name) for name in frame.columns], book.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        for place in dated:
            sheet.set_column(place, place, DATE_WIDTH)
        write_rows(book, sheet, columns, 1)


def _write_quickly(frame: pd.DataFrame, dated: list[int], path: Path) -> None:
    """Over ten times as fast as XlsxWriter, but it would turn times of day and durations into text."""
    content = BytesIO()
    try:
        xlsxturbo.df_to_xlsx(
            frame,
            content,
            "Scores",
            freeze_panes=True,
            column_widths=dict.fromkeys(dated, DATE_WIDTH),
            header_format={"bold": True},
            constant_memory=True,
            compression_level=2,
        )
    except BaseException as error:
        if type(error).__name__ == "PanicException":  # how it tells of a full disk; the class cannot be imported
            raise OSError("the rows could not be stored in the temporary folder") from error
        raise
    path.write_bytes(content.getbuffer())


def _number_format(cells: tuple[str, ...]) -> str:
    """The decimals that the other formats print, where the column has one number of them."""
    places = {len(match[1] or "") for text in cells if (match := re.fullmatch(r"-?[\d,]*(?:\.(\d+))?", text))}
    return ("#,##0." + "0" * places.pop()).rstrip(".") if len(places) == 1 else "General"


def _table_sheet(book: Workbook, sheet: Worksheet, section: Section, result: Contents) -> None:
    own, frame = users_words(result), section.frame.head(MOST_ROWS)
    if "name" in frame:
        frame = frame.assign(name=[column_heading(str(each), own) for each in frame["name"]])
    sheet.write(0, 0, printable(f"{result.title}: {section.caption}"), book.add_format({"bold": True}))
    if len(frame) < len(section.frame):
        sheet.write(1, 0, f"The first {MOST_ROWS:,} of {len(section.frame):,} rows. --tables FOLDER saves them all.")
    for position, column in enumerate(columns_of(frame.head(200))):
        title = column_heading(column.name, own)
        width = min(60, max(9, *map(len, (title, *column.cells)))) + 2
        style = {"num_format": _number_format(column.cells)} if column.numeric else {"align": "left", "indent": 1}
        sheet.set_column(position, position, width, book.add_format(style))
        side = {"align": "right"} if column.numeric else style
        sheet.write(2, position, title, book.add_format({"bold": True, "top": 1, "bottom": 1} | side))
    sheet.freeze_panes(3, 1)
    write_rows(book, sheet, [held_cells(column) for _, column in frame.items()], 3)


def _texts(block: Block) -> tuple[str, ...]:
    match block:
        case Paragraph(text):
            return (text,)
        case Bullets(texts):
            return texts
        case Reference(before, italic, after):
            return (before + italic + after,)
    return ()


def _text_sheet(book: Workbook, blocks: list[Block]) -> None:
    sheet, row = _sheet(book, "Report"), 0
    waiting: list[Heading] = []
    sheet.hide_gridlines(2)
    sheet.set_column(0, 0, TEXT_WIDTH)
    wrapped, bold = book.add_format({"text_wrap": True, "valign": "top"}), book.add_format({"bold": True})
    for block in blocks:
        if isinstance(block, Heading):  # written only if text follows; tables and figures have their own sheets
            waiting = [*(each for each in waiting if each.level < block.level), block]
        for text in _texts(block):
            for each in waiting:
                sheet.write(row + (row > 0), 0, each.text, bold)
                row += 1 + (row > 0)
            sheet.set_row(row, min(409, 15 * (len(text) // TEXT_WIDTH + 1) + 4))
            sheet.write(row, 0, text, wrapped)
            row, waiting = row + 1, []


def _figure_sheet(book: Workbook, figures: list[Figure]) -> None:
    sheet, row = _sheet(book, "Figures"), 0
    sheet.hide_gridlines(2)
    for figure in figures:
        plot = figure.plot
        sheet.write(row, 0, f"Figure {figure.number}. {plot.title}", book.add_format({"bold": True}))
        sheet.write(row + 1, 0, plot.note)
        image = {"image_data": BytesIO(plot.picture("png")), "description": plot.title}
        sheet.insert_image(row + 2, 0, figure.file_name("png"), image)
        row += int(plot.inches[1] * SCREEN_DPI / ROW_PIXELS) + 5


def write_workbook(result: Contents, blocks: list[Block], path: Path) -> None:
    """The text on the first sheet, then a sheet for each table at full precision, then the figures."""
    tables = [(each, part) for part in (result, *result.parts) for each in sections_of(part, "main", "detail", "rows")]
    with _workbook(path) as book:
        _text_sheet(book, blocks)
        for number, (section, part) in enumerate(tables, 1):
            sheet = _sheet(book, f"{number} {heading(section.name)}")
            _table_sheet(book, sheet, section, part)
        if figures := [block for block in blocks if isinstance(block, Figure)]:
            _figure_sheet(book, figures)
