"""Files with one answer a row: which item each row holds, and which rows belong together."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scalegauge.arrays import Ints
from scalegauge.data import limits
from scalegauge.data.cells import written
from scalegauge.data.groups import Groups, crossed_codes
from scalegauge.data.names import NameIndex
from scalegauge.data.table import Table
from scalegauge.errors import InputError
from scalegauge.options import Names, as_list
from scalegauge.words import count, listing


def item_of_rows(table: Table, column: str, patterns: Sequence[str]) -> tuple[list[str], Ints, tuple[str, ...]]:
    """The chosen items, each row's item (-1 for none of them), and a note on rows that name no item."""
    named = table.groups(column)
    if not len(named.labels):
        raise InputError(f"Column '{column}' is blank in every row. Give the item column first in --long.")
    if not patterns:
        limits.at_most(limits.ITEMS, len(named.labels), f"items in '{column}'", "Give the item column first in --long.")
    known = [written(label) for label in named.labels]
    items = NameIndex(known, f"item in '{column}' named").select(patterns) if patterns else known
    limits.at_most(limits.ITEMS, len(items), "items", "Check what --items matches.")
    place = {item: index for index, item in enumerate(items)}
    unnamed = int((named.codes < 0).sum())
    notes = (f"Left out {count(unnamed, 'row')} in which '{column}' names no item.",) if unnamed else ()
    return items, np.array([*(place.get(name, -1) for name in known), -1])[named.codes], notes


def row_of_answers(
    table: Table, items: Sequence[str], item: Ints, row: Ints, long: Sequence[str], keys: Names
) -> tuple[Ints, tuple[str, ...]]:
    """For each row of the table, its row in wide form (-1 if a key is blank), given the answers' items and rows.

    Where `keys` do not tell the rows apart, the one other column that does so with the fewest rows joins them.
    """
    names = [table.name(key) for key in as_list(keys)]
    known = [table.groups(name) for name in names] or [Groups(np.zeros(len(table), np.intp), np.zeros(1))]
    position = crossed_codes(known)
    notes: tuple[str, ...] = ()
    if (repeat := _first_repeat(position[row], item, len(items))) is not None:
        spare = [name for name in table.columns.names if name not in (*names, *map(table.name, long))][:50]
        tried = {name: crossed_codes([*known, table.groups(name)]) for name in spare}
        # A column such as a response time also tells all answers apart, but leaves one answer in each row.
        fit = [name for name, codes in tried.items() if _gathers(codes[row], item, len(items))]
        if not fit:
            raise _repeated(table, names, items[item[repeat]], int(row[repeat]))
        best = min(fit, key=lambda name: tried[name].max())
        names, position = [*names, best], tried[best]
        notes = (f"Answers with the same {listing(names)} were taken to belong together.",)
    if lost := int((position[row] < 0).sum()):
        notes += (f"Left out {count(lost, 'answer')} with a blank {listing(names, last='or')}.",)
    return position, notes


def _first_repeat(position: Ints, item: Ints, items: int) -> int | None:
    again = pd.Index(position.astype(np.int64) * items + item).duplicated() & (position >= 0)
    return int(again.argmax()) if again.any() else None


def _gathers(position: Ints, item: Ints, items: int) -> bool:
    placed = np.count_nonzero(position >= 0)
    return bool(
        placed > 0.9 * len(position) and placed > 1.5 * position.max() and _first_repeat(position, item, items) is None
    )


def _repeated(table: Table, keys: Sequence[str], item: str, row: int) -> InputError:
    whose = listing((f"{key} {written(table.frame[key].iloc[row])}" for key in keys), quote=False)
    return InputError(
        f"Item '{item}' is answered more than once{f' for {whose}' if keys else ''} (again in data row "
        f"{table.row_numbers[row]:,}), and no column shows which answers belong together.\n"
        "Add a column that identifies the respondent or the occasion, or remove the repeated rows."
    )
