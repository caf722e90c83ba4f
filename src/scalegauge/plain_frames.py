"""Data frames of plain numbers and text, without the inference that takes a twentieth of a small analysis."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

FROM_PANDAS_3 = not pd.__version__.startswith("2.")
_TEXT = pd.Index([""]).dtype


def frame_of(columns: dict[str, Any]) -> pd.DataFrame:
    """As `pd.DataFrame(columns, copy=False)`."""
    if not (FROM_PANDAS_3 and all(map(_is_plain, columns.values())) and len({*map(len, columns.values())}) == 1):
        return pd.DataFrame(columns, copy=False)
    from pandas.api.internals import create_dataframe_from_blocks

    blocks = [pd.array(own, _TEXT) if isinstance(own, list) else own[None] for own in columns.values()]
    rows, places = pd.RangeIndex(blocks[0].shape[-1]), np.arange(len(blocks))[:, None]
    return create_dataframe_from_blocks([*zip(blocks, places, strict=True)], rows, _index(*columns).view())


def _is_plain(column: Any) -> bool:
    if type(column) is np.ndarray:
        return column.ndim == 1 and column.dtype.kind in "biuf"
    return isinstance(column, list) and {*map(type, column)} == {str}


@lru_cache(maxsize=64)
def _index(*names: str) -> pd.Index:
    return pd.Index(names)
