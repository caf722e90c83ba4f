"""CSV and TSV files, as spreadsheets and survey tools save them."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from scalegauge.data import limits
from scalegauge.data.header import TOP_ROWS, Header, Rows, find_header, header_row
from scalegauge.data.readers.grid import grid_table
from scalegauge.data.spelling import Text, text_column
from scalegauge.data.table import Table
from scalegauge.errors import InputError
from scalegauge.options import FileOptions
from scalegauge.words import count

_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}  # the likelier first
_SPELT_OUT = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_LINE = re.compile(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+")
_QUOTED = re.compile(r'"[^"]*"')


def read_text(raw: bytes, wanted: Sequence[str], file: FileOptions) -> Table:
    """The table in the bytes of a text file."""
    lines = raw.count(b"\n") if len(raw) > min(limits.ROWS, limits.CELLS) else 0  # a smaller file is within both
    if lines > limits.ROWS + TOP_ROWS:
        limits.at_most(limits.ROWS, lines, "lines", "Analyse a sample of them.")
    text, notes = _decoded(raw, file.get("encoding"))
    given = file.get("header_row")
    depth = TOP_ROWS + max(given or 0, 0)
    separator = _given_separator(file.get("separator")) or _separator(text, wanted, given, depth)
    text = _without_padding(text, depth) if separator == " " else text
    rows, ends = _top_rows(text, separator, depth)
    header = _with_row_names(find_header(rows, wanted, given), rows)
    if "\0" in "".join(header.names[:2]).rstrip("\0"):
        raise _not_text()
    if separator != "," and len(header.names) > 1 and not file.get("separator"):
        notes += (f"The columns are separated by {_SEPARATORS[separator]} (--separator).",)
    limits.at_most(limits.COLUMNS, len(header.names), "columns", "Keep only the columns that the analysis needs.")
    if len(raw) > limits.CELLS:
        limits.check_shape(lines - header.first_data_row, len(header.names))
    body = text[[0, *ends][header.first_data_row] :].encode(errors="replace")
    del text
    columns, ragged = _columns(body, separator, header, rows)
    table = grid_table(header, columns, wanted, file.get("decimal"), separator)
    return replace(table, notes=notes + table.notes + ragged)


def _not_text() -> InputError:
    return InputError(
        "The file is not text in UTF-8, UTF-16 or Windows-1252, nor an Excel, SPSS, Stata, SAS or Parquet file.\n"
        "Name its encoding with --encoding (such as utf-16-le, cp1251 or shift_jis), or save it as 'CSV UTF-8'."
    )


def _decoded(raw: bytes, encoding: str | None) -> tuple[str, tuple[str, ...]]:
    if encoding:
        try:
            return raw.decode(encoding).removeprefix("\ufeff"), ()
        except (LookupError, UnicodeError) as error:
            raise InputError(f"The file cannot be read with --encoding {encoding} ({error}). Name another.") from None
    # Detectors that weigh all code pages garble most Western files, whose few accents are too little to go by.
    found = UnicodeDammit(raw, user_encodings=["utf-8", "Windows-1252"])
    if found.unicode_markup is None or found.contains_replacement_characters:
        raise _not_text()
    name = str(found.original_encoding).capitalize()
    note = f"The file is not UTF-8, and was read as {name} (--encoding)."
    return found.unicode_markup, () if name.startswith("Utf") else (note,)


def _given_separator(given: str | None) -> str | None:
    separator = _SPELT_OUT.get(given.lower(), given) if given else None
    if separator and (len(separator) > 1 or not separator.isascii() or separator in '"\r\n\0'):
        raise InputError(f"--separator is one character, or tab, comma, semicolon or space; not '{given}'.")
    return separator


def _separator(text: str, wanted: Sequence[str], given: int | None, depth: int) -> str:
    """Sniff the line of names: titles, decimal commas and short rows would mislead the sniffer."""
    lines = [line[0][:100_000].strip("\r\n") for line in islice(_LINE.finditer(text), depth)] or [""]
    cells = [re.split(r"[\t;,|]", line.replace('"', "")) for line in lines]
    place = min(max(given, 1), len(lines)) - 1 if given else header_row(cells, wanted)
    names, *body = _QUOTED.sub("x", "\n".join(lines[place:])).split("\n")
    body = [line for line in body if line.strip()] or [names]
    sniffer = csv.Sniffer()
    sniffer.preferred = [mark for mark in _SEPARATORS if 2 * sum(mark in line.strip(" ") for line in body) > len(body)]
    try:
        return sniffer.sniff(re.sub("['\"]", "", names.strip(" ")), "".join(sniffer.preferred)).delimiter
    except csv.Error:
        return ";"  # one column, in which a comma is a decimal mark


def _without_padding(text: str, depth: int) -> str:
    """Columns that are lined up with runs of spaces, as Mplus writes them, with one space between them."""
    top = [_QUOTED.sub("x", line[0]).strip("\r\n") for line in islice(_LINE.finditer(text), depth) if line[0].strip()]
    if len({len(line.split()) for line in top}) > 1 and len({line.count(" ") for line in top}) == 1:
        return text  # two spaces stand for an empty cell
    return re.sub(r'("[^"]*")|^ +| +(?=[ \r\n]|\Z)', r"\1", text, flags=re.MULTILINE)


def _top_rows(text: str, separator: str, depth: int) -> tuple[list[list[str]], list[int]]:
    """The first rows as cells, and where each ends in the text."""
    lines = list(islice(_LINE.finditer(text), 50 * depth))  # a quoted cell may hold line breaks
    reader = csv.reader((line[0] for line in lines), delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in islice(reader, depth):
            rows.append(row)
            ends.append(lines[reader.line_num - 1].end())
    except csv.Error:
        raise InputError(
            f"Row {len(rows) + 1} of the file has a cell of more than {csv.field_size_limit():,} characters. "
            'Look for a quotation mark (") that is never closed, or give --separator.'
        ) from None
    return rows, ends


def _open_quote(row: int) -> InputError:
    return InputError(
        f'Row {row:,} of the file opens a quotation mark (") that is never closed. Close it, or remove it.'
    )


def _with_row_names(header: Header, rows: Rows) -> Header:
    """R's write.table starts each row with a name, for which the header has no cell."""
    data = [row for row in rows[header.first_data_row :] if row]
    longer = len(data) > 1 and all(len(row) == len(header.names) + 1 for row in data)
    if not longer or not any(row[-1].strip() for row in data) or len({row[0] for row in data}) < len(data):
        return header
    note = "Each row has one cell more than the header, so its first cell was read as the row's name."
    return replace(header, names=["", *header.names], notes=(*header.notes, note))


def _columns(body: bytes, separator: str, header: Header, top: Rows) -> tuple[list[Text], tuple[str, ...]]:
    """The text of every column. Rows of another length than the header's are read one by one."""
    width = max(len(header.names), 1)
    lengths = {len(row) for row in top[header.first_data_row :] if row}
    names = [str(place) for place in range(width + (lengths == {width + 1}))]  # a separator may end each row
    if not body.strip():
        return [text_column([])] * width, ()
    odd: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number - 1] = row.text
        return "skip"

    try:
        parsed = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            # Rows are numbered only when one thread reads them.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=width > 1,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"The file cannot be read as a table ({error}). Look for a stray quotation mark.") from None
    columns, notes = _with_odd_rows(parsed.columns, odd, separator, header) if odd else (parsed.columns, ())
    if len(columns[0]) and "\n" in columns[-1][-1].as_py() and not body[-99:].rstrip().endswith(b'"'):
        raise _open_quote(header.first_data_row + len(columns[0]))
    if len(columns) > width and any(cell.strip() for cell in columns[width].unique().to_pylist()):
        raise _too_long(header.first_data_row + 1, width + 1, width)
    return columns[:width], notes


def _with_odd_rows(
    columns: list[Text], odd: dict[int, str], separator: str, header: Header
) -> tuple[list[Text], tuple[str, ...]]:
    """Put the short rows back in their places, filled with blanks."""
    width, rows, short = len(header.names), {}, []
    for place, line in odd.items():
        number = header.first_data_row + place + 1
        try:
            cells = next(csv.reader(io.StringIO(line), delimiter=separator, skipinitialspace=True, strict=True), [])
        except csv.Error:
            raise _open_quote(number) from None
        if any(cell.strip() for cell in cells[width:]):
            raise _too_long(number, len(cells), width)
        if any(cell.strip() for cell in cells):
            rows[place] = [*cells, *[""] * len(columns)]
            short += [number] * (1 < len(cells) < width)
    regular = np.delete(np.arange(len(columns[0]) + len(odd)), list(odd))
    order = np.argsort(np.concatenate([regular, list(rows)]))
    extra = [text_column([row[place] for row in rows.values()]) for place in range(len(columns))]
    joined = [pa.chunked_array(a.chunks + b.chunks).take(order) for a, b in zip(columns, extra, strict=True)]
    if not short:
        return joined, ()
    return joined, (
        f"{count(len(short), 'row')} had fewer cells than the header (the first is row {short[0]:,}). "
        "The missing cells were taken to be the last ones, and blank.",
    )


def _too_long(row: int, cells: int, width: int) -> InputError:
    return InputError(
        f"Row {row:,} of the file has {cells} cells, but the header has {width}.\n"
        "Put quotation marks round any cell that holds the separator, or give --separator or --header-row."
    )
