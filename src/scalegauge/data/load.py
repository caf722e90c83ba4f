"""The one reader."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from scalegauge.data.table import Table
from scalegauge.options import Data, FileOptions


def load(data: Data, wanted: Iterable[Any] = (), **file: Unpack[FileOptions]) -> Table:
    """Read a file, or adopt a data frame. `wanted` holds the names and patterns that the options mention."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        return Table(pd.read_csv(data), paths=(Path(data),))
    return Table(data.reset_index(drop=True))
