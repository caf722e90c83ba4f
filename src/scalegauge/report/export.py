"""Tables and scores as data files."""

import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from scalegauge.contents import Contents
from scalegauge.files import FilePath, whole_file, whole_folder
from scalegauge.report.scores import beside, scores_of
from scalegauge.report.targets import inputs_of, scores_ending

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


def table_files(result: Contents) -> dict[str, pd.DataFrame]:
    """Each table under the name of its file. Those of a study's analyses begin with the analysis's number."""
    named = [(section.name, section.frame) for section in result.sections]
    for number, part in enumerate(result.parts, 1):
        named += [(f"{number}-{part.title[:40]}-{section.name}", section.frame) for section in part.sections]
    return {re.sub(r"\W+", "-", name).strip("-") + ".csv": frame for name, frame in named}


def write_tables(result: Contents, folder: FilePath) -> None:
    """One CSV file for each table: all of them, or none."""
    with whole_folder(folder, inputs_of(result)) as draft_of:
        for name, frame in table_files(result).items():
            write_csv(frame, draft_of(name))


def write_scores(result: Contents, path: FilePath) -> None:
    """The data's own rows with the scores beside them, in the format that the ending names."""
    ending = scores_ending(path)
    source, added = scores_of(result)
    frame = beside(source, added)
    with whole_file(path, inputs_of(result)) as draft:
        if ending == ".csv":
            write_csv(frame, draft)
        elif ending == ".xlsx":
            from scalegauge.report.excel import write_sheet

            write_sheet(frame, draft)
        else:
            from scalegauge.report.spss import write_sav

            write_sav(frame, source, draft)
