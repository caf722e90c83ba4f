"""A file or standard input, sent to the reader of its format."""

import io
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

from scalegauge.data import limits
from scalegauge.data.names import NameIndex
from scalegauge.data.readers.frames import Chooser, read_parquet
from scalegauge.data.table import Table
from scalegauge.errors import InputError
from scalegauge.options import FileOptions
from scalegauge.words import did_you_mean, nearest

# Downloads are often misnamed, so a file's first bytes count before its ending.
_SIGNATURES = {
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"$FL2": "sav",
    b"$FL3": "sav",
    b"<stata_dta>": "dta",
    b"HEADER RECORD*******LIB": "xport",
    bytes(12) + b"\xc2\xea\x81\x60": "sas7bdat",
    b"PAR1\x15": "parquet",
}
_ENDINGS = {
    ".sav": "sav",
    ".por": "por",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
    ".parquet": "parquet",
    **dict.fromkeys((".rds", ".rda", ".rdata"), "r"),
}
_NOT_READ = {".pkl", ".pickle", ".json", ".pdf", ".doc", ".docx", ".numbers", ".omv", ".jasp"}
_READ_BY_COLUMN = ("parquet", "sav", "dta", "sas7bdat", "xport")


def read_file(name: str, wanted: Sequence[str], file: FileOptions) -> tuple[Table, str]:
    """The table, and the name of its format."""
    # Standard input may be redirected from a file, which must not be overwritten either.
    path = Path("/dev/stdin") if name == "-" else Path(os.path.expanduser(name))  # noqa: PTH111
    ending = path.suffix.lower()
    if ending in _NOT_READ:
        raise InputError(f"'{name}' is a {ending} file, which is not read. Save the data as CSV, Excel or SPSS.")
    with _standard_input() if name == "-" else _opened(path) as stream:
        start = stream.read(64)
        stream.seek(0)
        if not start:
            raise InputError(f"{'Standard input' if name == '-' else repr(name)} is empty. Export the data again.")
        kind = next((kind for own, kind in _SIGNATURES.items() if start.startswith(own)), _ENDINGS.get(ending, "text"))
        choice = _Choice(wanted if kind in _READ_BY_COLUMN and not isinstance(stream, io.BytesIO) else ())
        table = _read(stream, kind, wanted, file, choice)
    if choice.is_partial:
        table = replace(table, origin=partial(_read_whole, path.absolute(), path.stat().st_mtime_ns, file))
    return replace(table, paths=(path.absolute(),)), kind


def _read(stream: BinaryIO, kind: str, wanted: Sequence[str], file: FileOptions, choose: Chooser) -> Table:
    if kind == "parquet":
        return read_parquet(stream, choose)
    if kind in ("text", "workbook", "r"):
        reader = getattr(import_module(f"scalegauge.data.readers.{kind}"), f"read_{kind}")
        return reader(_up_to_limit(stream), wanted, file)
    from scalegauge.data.readers.statistical import read_statistical

    return read_statistical(stream, kind, wanted, file.get("encoding"), choose)


@dataclass
class _Choice:
    """Of a large file only the wanted columns are read, with the first few, where ids stand, and any near misses."""

    wanted: Sequence[str]
    is_partial: bool = False

    def __call__(self, names: list[str], rows: int) -> list[str] | None:
        chosen = set(names)
        if self.wanted and rows * len(names) > limits.READ_WHOLE:
            index = NameIndex(names)
            near = [nearest(each.replace("*", ""), names) for each in self.wanted if not index.matching(each)]
            chosen = {*names[:10], *index.matching_any(self.wanted)}.union(*near)
        limits.check_shape(rows, len(chosen))
        self.is_partial = len(chosen) < len(set(names))
        return [name for name in names if name in chosen] if self.is_partial else None


def _read_whole(path: Path, changed_at: int, file: FileOptions) -> Table:
    if not path.is_file() or path.stat().st_mtime_ns != changed_at:
        raise InputError(f"'{path}' has changed since the analysis, so the scores may not fit its rows. Run it again.")
    return read_file(str(path), (), file)[0]


def _standard_input() -> BinaryIO:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("'-' reads the data from standard input, but nothing is piped in. Give a file's name.")
    return io.BytesIO(_up_to_limit(sys.stdin.buffer))


def _opened(path: Path) -> BinaryIO:
    import pyarrow as pa

    try:
        with path.open("rb") as stream:
            is_packed = stream.peek(2).startswith(b"\x1f\x8b")
            if path.is_file() and not is_packed:
                return path.open("rb")
            return io.BytesIO(_up_to_limit(pa.CompressedInputStream(stream, "gzip") if is_packed else stream))
    except FileNotFoundError:
        beside = [each.name for each in path.parent.glob(f"{path.name[:1] if path.name[:1].isalnum() else ''}*.*")]
        hint = did_you_mean(path.name, beside) if beside else "Check its name and its folder."
        raise InputError(f"There is no file '{path}'. {hint}") from None
    except (OSError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read '{path}': {reason}. Give the path of a data file.") from None


def _up_to_limit(stream: Any) -> bytes:
    fix, blocks, size = "Keep only the needed columns.", [], 0
    if isinstance(stream, io.BufferedReader):
        limits.at_most(limits.FILE_BYTES, os.fstat(stream.fileno()).st_size, "bytes in the file", fix)
    while block := stream.read(2**24):
        blocks.append(block)
        size += len(block)
        limits.at_most(limits.FILE_BYTES, size, "bytes or more in the data", fix)
    return b"".join(blocks)
