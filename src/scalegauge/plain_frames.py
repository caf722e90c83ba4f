"""Data frames of plain numbers and text, without the inference that takes a twentieth of a small analysis."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

FROM_PANDAS_3 = not pd.__version__.startswith("2.")


def frame_of(columns: dict[str, Any]) -> pd.DataFrame:
    """As `pd.DataFrame(columns, copy=False)`."""
    text = pd.api.types.pandas_dtype(str)
    infers_text = FROM_PANDAS_3 and isinstance(text, pd.StringDtype)  # users of reticulate turn that off
    if not (infers_text and all(map(_is_plain, columns.values())) and len({*map(len, columns.values())}) == 1):
        return pd.DataFrame(columns, copy=False)
    from pandas.api.internals import create_dataframe_from_blocks

    blocks = [_block(own, text) for own in columns.values()]
    rows, places = pd.RangeIndex(blocks[0].shape[-1]), np.arange(len(blocks))[:, None]
    return create_dataframe_from_blocks([*zip(blocks, places, strict=True)], rows, _index(*columns).view())


def _is_plain(column: Any) -> bool:
    if type(column) is np.ndarray:
        return column.ndim == 1 and column.dtype.kind in "biufU" and len(column) > 0
    return isinstance(column, pd.Categorical) or (isinstance(column, list) and {*map(type, column)} == {str})


def _block(column: Any, text: Any) -> Any:
    if isinstance(column, list) or column.dtype.kind == "U":
        return pd.array(column if isinstance(column, list) else column.tolist(), text)
    return column[None] if isinstance(column, np.ndarray) else column


@lru_cache(maxsize=64)
def _index(*names: str) -> pd.Index:
    return pd.Index(names)
