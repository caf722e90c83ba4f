"""Tables and scores as data files."""

import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from scalegauge.errors import InputError
from scalegauge.files import FilePath, whole_file
from scalegauge.results import Result

_FORMULA = r"\s*[=+\-@]"
_SIGNED_NUMBER = r"\s*[+\-][\d.,]*(?:[eE][+\-]?\d+)?\s*"


def _inert(texts: pd.Series) -> pd.Series:
    """A spreadsheet runs a cell that starts like a formula; a leading apostrophe keeps it text."""
    risky = texts.str.match(_FORMULA, na=False)
    if not risky.any():
        return texts
    return texts.mask(risky & ~texts.str.fullmatch(_SIGNED_NUMBER, na=False), "'" + texts)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """UTF-8 text at full precision."""
    names = _inert(pd.Series(frame.columns, dtype="string[pyarrow]"))
    columns = [
        column if pd.api.types.is_numeric_dtype(column) else _inert(column.astype("string[pyarrow]"))
        for _, column in frame.items()
    ]
    texts = [column for column in (names, *columns) if column.dtype == "string"]
    with path.open("wb") as file:
        if any(column.str.contains(r"[^\x00-\x7f]").any() for column in texts):
            file.write(b"\xef\xbb\xbf")  # without this mark Excel garbles accents
        pyarrow.csv.write_csv(pa.table([pa.array(column) for column in columns], names=list(names)), file)


def _table_files(result: Result) -> dict[str, pd.DataFrame]:
    named = [(section.name, section.frame) for section in result.sections]
    for number, part in enumerate(result.parts, 1):
        named += [(f"{number}-{part.title[:40]}-{section.name}", section.frame) for section in part.sections]
    return {re.sub(r"[^\w]+", "-", name).strip("-") + ".csv": frame for name, frame in named}


def checked_folder(folder: FilePath) -> Path:
    """The folder for tables, which need not exist yet."""
    target = Path(folder).expanduser()
    if target.exists() and not target.is_dir():
        raise InputError(f"'{folder}' is a file. --tables takes the name of a folder.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write '{folder}': the folder '{target.parent}' does not exist. Create it first.")
    return target


def write_tables(result: Result, folder: FilePath, keep: Iterable[Path] = ()) -> None:
    """One CSV file for each table. No file takes its place until all are written."""
    target = checked_folder(folder)
    with ExitStack() as drafts:
        target.mkdir(exist_ok=True)
        for name, frame in _table_files(result).items():
            write_csv(frame, drafts.enter_context(whole_file(target / name, (*result.inputs, *keep))))


def write_scores(result: Result, path: FilePath) -> None:
    """The data's own rows with the scores beside them."""
    scores = result.row_scores
    if scores is None:
        raise InputError("This analysis gives no score for each row.")
    added = result.tables[scores.section][list(scores.columns)].reset_index(drop=True).reindex(scores.position)
    with whole_file(path, result.inputs) as draft:
        write_csv(pd.concat([scores.source.frame, added.reset_index(drop=True)], axis=1), draft)
