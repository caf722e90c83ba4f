"""Tables that already have typed columns: pandas, anything that Narwhals knows (Polars, Arrow), and Parquet files."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from scalegauge.data.cells import written
from scalegauge.data.header import TOP_ROWS, Header, find_header, unique_names
from scalegauge.data.table import Table
from scalegauge.errors import InputError

R_INTEGER_NA = -(2**31)  # reticulate hands it over as a number
Chooser = Callable[[list[str], int], list[str] | None]  # from the names and the rows to the columns to read, or all


def adopt(data: Any, wanted: Sequence[str] = ()) -> Table:
    """The same cells under plain names. Nothing is copied, and the user's own table is left as it is."""
    frame = _as_pandas(data)
    index = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = pd.DataFrame(frame, copy=False)  # without the attrs, which pandas deep-copies for each column taken
    frame = frame.reset_index(index) if index else frame
    frame.index = pd.RangeIndex(len(frame))
    given = frame.columns.tolist()
    header = Header(0, [_flat(name) if isinstance(name, tuple) else name for name in given], [], 1, ())
    table = _named(frame, given, header)
    if _may_start_with_labels(table):
        cells = frame.head(TOP_ROWS).to_numpy().tolist()
        top = [["" if pd.isna(cell) is True else written(cell) for cell in row] for row in cells]
        found = find_header([[re.sub(r"^Unnamed: \d+$", "", written(name)) for name in header.names], *top], wanted, 1)
        if found.first_data_row > 1:
            table = _named(frame.iloc[found.first_data_row - 1 :].reset_index(drop=True), [], found)
    for name, dtype in table.dtypes.items():
        if dtype == np.int32 and (is_blank := table.frame[name] == R_INTEGER_NA).any():
            table.frame[name] = table.frame[name].mask(is_blank)
            table = replace(table)  # whose types are read anew
    return table


def _named(frame: pd.DataFrame, given: list[Any], header: Header) -> Table:
    names, repeated = unique_names(header.names)
    if names != given:
        frame.columns = pd.Index(names)
    labels = {name: label for name, label in zip(names, header.labels, strict=False) if label}
    return Table(frame, header.notes, labels, repeated=tuple(repeated))


def _may_start_with_labels(table: Table) -> bool:
    """Nothing but text in the first row: this is how pandas reads an export with rows of labels."""
    typed = [place for place, kind in enumerate(table.kinds.values()) if kind != "O"]
    return len(table) > 1 and len(typed) < len(table.kinds) and all(pd.isna(table.frame.iat[0, at]) for at in typed)


def read_parquet(stream: BinaryIO, choose: Chooser) -> Table:
    """The chosen columns of a Parquet file."""
    import pyarrow as pa
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(stream)
        columns = choose(file.schema_arrow.names, file.metadata.num_rows)
        return adopt(_from_arrow(file.read(columns, use_pandas_metadata=True)))
    except MemoryError:  # Arrow's is an ArrowException too, but the file is not at fault
        raise
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The file cannot be read as Parquet ({error}). Save it again.") from None


def _flat(levels: tuple[object, ...]) -> str:
    return "_".join(filter(None, map(written, levels)))


def _as_pandas(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping | list) or (isinstance(data, np.ndarray) and data.ndim == 2):
        try:
            return pd.DataFrame(data)
        except UnicodeEncodeError:  # pandas' own type for text cannot hold broken Unicode
            return pd.DataFrame(data, dtype=object)
        except (ValueError, TypeError) as error:
            raise InputError(f"These columns do not make a table ({error}). Give each the same length.") from None
    import narwhals.stable.v2 as nw

    other = nw.from_native(data, pass_through=True)
    if isinstance(other, nw.LazyFrame):
        other = other.collect()
    if not isinstance(other, nw.DataFrame):
        raise InputError(f"The data are a {type(data).__name__}. Give a path, or a pandas, Polars or Arrow table.")
    return _from_arrow(other.to_arrow())


def _from_arrow(table: Any) -> pd.DataFrame:
    import pyarrow as pa

    # Older releases of Arrow cannot hand over the unsigned codes of Polars' categories.
    fields = [
        field.with_type(pa.dictionary(pa.int32(), pa.large_string(), field.type.ordered))
        if pa.types.is_dictionary(field.type) and pa.types.is_unsigned_integer(field.type.index_type)
        else field
        for field in table.schema
    ]
    # Whole numbers with blanks would otherwise become floats, and long ids would lose their last digits.
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype(), pa.bool_(): pd.BooleanDtype()}
    return table.cast(pa.schema(fields, table.schema.metadata)).to_pandas(types_mapper=nullable.get)
