"""What text files and workbooks share: a header and columns of text become a table."""

from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from scalegauge.data.header import Header, unique_names
from scalegauge.data.margins import data_rows
from scalegauge.data.names import NameIndex
from scalegauge.data.spelling import Text, typed_columns
from scalegauge.data.table import Table


def grid_table(
    header: Header,
    columns: Sequence[Text],
    wanted: Sequence[str],
    decimal: str | None,
    separator: str = "",
    pointed: Collection[int] = (),
    stored: Mapping[int, Sequence[object]] | None = None,
) -> Table:
    """The table under `header`. A column with neither a name nor a value is not part of it.

    The `pointed` columns were stored as numbers, so their decimal mark is a point. The `stored` ones hold
    dates, flags or text, which are handed back as they are.
    """
    cells = _padded(header.names, len(columns))
    keep, notes = data_rows(cells, columns)
    names, repeated = unique_names(cells)
    texts = {name: text if keep.all() else text.filter(keep) for name, text in zip(names, columns, strict=True)}
    asked = set(NameIndex(names).matching_any(wanted))
    typed, spelling = typed_columns(texts, asked, decimal, separator, {names[place] for place in pointed})
    kept = {name: typed[name] for name, cell in zip(names, cells, strict=True) if cell.strip() or typed[name].count()}
    labels = zip(names, map(str.strip, header.labels), strict=False)
    own = {
        names[place]: pd.Series(values, dtype=object)[keep].reset_index(drop=True)
        for place, values in (stored or {}).items()
    }
    table = Table(
        pd.DataFrame({name: own.get(name, column) for name, column in kept.items()}, copy=False),
        header.notes + notes + spelling,
        {name: label for name, label in labels if label and label != name},
        repeated=tuple(repeated),
    )
    return table.with_columns(kept if own else {})


def _padded(cells: Sequence[str], width: int) -> list[str]:
    return [*cells, *[""] * width][:width]
