"""A result as JSON."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import orjson
import pandas as pd

from scalegauge.contents import Contents
from scalegauge.data.cells import sound_text

ROWS_AT_ONCE = 20_000


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return None if value is pd.NA or value is pd.NaT else str(value)


def _dumps(value: Any) -> bytes:
    # orjson writes NaN and infinity as null, and floats at full precision.
    return orjson.dumps(value, default=_plain, option=orjson.OPT_NON_STR_KEYS)


def _sound(value: Any) -> Any:
    """A file's name or a flag's value need not be UTF-8, and JSON must be."""
    if isinstance(value, Mapping):
        return {_sound(key): _sound(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_sound, value))
    return sound_text(value) if isinstance(value, str) else value


def _rows(frame: pd.DataFrame) -> Iterator[bytes]:
    names = [str(name) for name in frame.columns]
    for start in range(0, len(frame), ROWS_AT_ONCE):
        columns = [column.tolist() for _, column in frame.iloc[start : start + ROWS_AT_ONCE].items()]
        rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        yield b"," * (start > 0) + _dumps(rows)[1:-1]


def json_pieces(result: Contents) -> Iterator[bytes]:
    """The JSON text in UTF-8, in pieces, so that a million rows need little memory."""
    yield b'{"tables":{'
    for position, section in enumerate(result.sections):
        yield b"," * (position > 0) + _dumps(section.name) + b":["
        yield from _rows(section.frame)
        yield b"]"
    yield b'},"notes":' + _dumps(_sound(result.notes)) + b',"provenance":' + _dumps(_sound(result.provenance))
    if result.parts:
        yield b',"parts":['
        for position, part in enumerate(result.parts):
            yield b"," * (position > 0)
            yield from json_pieces(part)
        yield b"]"
    yield b"}"


def to_json(result: Contents) -> str:
    """The tables, notes and provenance as one JSON object."""
    return b"".join(json_pieces(result)).decode()
